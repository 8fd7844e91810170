/* Reads small text files. */
#include "base/file.h"

#include "base/buffer.h"
#include "base/text.h"
#include "base/units.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

status file_read_text(char **text, arena *a, const char *path, size_t most_bytes, error *err) {
    FILE *file = fopen(path, "rbe");
    if (!file)
        return fail_errno(err, "cannot read %s", path);
    buffer content = {.arena = a};
    char chunk[4096];
    while (content.bytes <= most_bytes && !feof(file) && !ferror(file))
        buffer_append(&content, chunk, fread(chunk, 1, sizeof chunk, file));
    const status result = ferror(file) ? fail_errno(err, "cannot read %s", path) : OK;
    fclose(file);
    TRY(result);
    const char *all = buffer_text(&content);
    if (content.bytes > most_bytes)
        return fail(err, INVALID, "%s is larger than the limit of %s", path,
                    format_size(a, (int64_t)most_bytes));
    if (strlen(all) != content.bytes)
        return fail(err, INVALID, "%s is not plain text; save it as UTF-8", path);
    *text = arena_strdup(
        a, all + (text_starts_with(all, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0));
    return OK;
}

const char *file_expand_home(arena *a, const char *path) {
    const char *home = getenv("HOME");
    return home && text_starts_with(path, "~/") ? arena_printf(a, "%s%s", home, path + 1) : path;
}
