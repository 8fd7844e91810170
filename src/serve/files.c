/* Sends the files of a run. Steps wrote them, so none may act in the dashboard's name. */
#include "serve/routes.h"

#include "base/path.h"
#include "base/text.h"
#include "base/units.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* A regular file below the run's folder, reached through no link and no dots; or -1. */
static int open_inside(int64_t *bytes, arena *a, const run_record *run, const char *path) {
    int file = open(run->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    char *rest = arena_strdup(a, path);
    for (const char *name; file >= 0 && (name = strsep(&rest, "/"));) {
        const int folder = file;
        file = path_is_dots(name)
                   ? -1
                   : openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
        close(folder);
    }
    struct stat info;
    if (file >= 0 && fstat(file, &info) == 0 && S_ISREG(info.st_mode) &&
        fcntl(file, F_SETFL, 0) == 0) {
        *bytes = info.st_size;
        return file;
    }
    if (file >= 0)
        close(file);
    return -1;
}

static const char *type_of(const char *path) {
    static const char *const types[][2] = {
        {".html", HTTP_HTML},   {".json", HTTP_JSON},      {".png", "image/png"},
        {".jpg", "image/jpeg"}, {".svg", "image/svg+xml"},
    };
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (text_ends_with(path, types[i][0]))
            return types[i][1];
    return HTTP_TEXT;
}

status send_run_file(call *c, error *err) {
    exchange *x = c->x;
    x->file = open_inside(&x->file_bytes, c->arena, &c->run, c->file);
    if (x->file < 0)
        return fail(err, NOT_FOUND, "run %" PRId64 " of %s has no such file", c->run.number,
                    c->run.job);
    x->type = type_of(c->file);
    /* A notebook needs its scripts. The sandbox gives them an origin that the server refuses. */
    if (text_equal(x->type, HTTP_HTML))
        x->policy = "sandbox allow-scripts; frame-ancestors 'none'";
    return OK;
}

status send_log(call *c, error *err) {
    exchange *x = c->x;
    const char *offset = http_query(x, "offset");
    if (offset)
        TRY(parse_count(&x->file_offset, offset, err));
    x->file = open_inside(&x->file_bytes, c->arena, &c->run, RUN_LOG);
    x->file_offset = MIN(x->file_offset, x->file_bytes);
    x->file_bytes -= x->file_offset;
    return OK;
}
