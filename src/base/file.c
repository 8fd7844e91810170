/* Reads and writes small text files, and hashes files of any size. */
#include "base/file.h"

#include "base/buffer.h"
#include "base/crypto.h"
#include "base/stop.h"
#include "base/text.h"
#include "base/units.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    READ_BYTES = 128 << 10 /* stays in the processor's cache between the read and the hash */
};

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

status file_write_text(const char *path, const char *text, error *err) {
    FILE *file = fopen(path, "we");
    if (!file)
        return fail_errno(err, "cannot write %s", path);
    const bool written = fputs(text, file) >= 0;
    return fclose(file) == 0 && written ? OK : fail_errno(err, "cannot write %s", path);
}

status file_make_folders(const char *path, error *err) {
    SCRATCH(a);
    for (const char *slash = path; *slash && (slash = strchr(slash + 1, '/'));) {
        const char *folder = arena_strndup(a, path, (size_t)(slash - path));
        if (mkdir(folder, 0777) != 0 && errno != EEXIST)
            return fail_errno(err, "cannot make the folder %s", folder);
    }
    return OK;
}

const char *file_expand_home(arena *a, const char *path) {
    const char *home = getenv("HOME");
    return home && text_starts_with(path, "~/") ? arena_printf(a, "%s%s", home, path + 1) : path;
}

static status hash_stream(int64_t *total_bytes, digest *hash, int fd, const char *path,
                          error *err) {
    uint8_t block[READ_BYTES];
    for (ssize_t bytes; (bytes = read(fd, block, sizeof block)) != 0;) {
        TRY(stop_check(err));
        if (bytes < 0 && errno == EINTR)
            continue;
        if (bytes < 0)
            return fail_errno(err, "cannot read %s", path);
        digest_add(hash, block, (size_t)bytes);
        *total_bytes += bytes;
    }
    return OK;
}

status file_sha256(const char **sha256, int64_t *bytes, arena *a, const char *path, error *err) {
    *bytes = 0;
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return fail_errno(err, "cannot read %s", path);
    digest *hash = digest_begin(DIGEST_SHA256);
    if (!hash)
        abort(); /* out of memory */
    const status result = hash_stream(bytes, hash, fd, path, err);
    uint8_t sum[MOST_DIGEST_BYTES];
    const size_t sum_bytes = digest_end(hash, sum);
    if (result == OK)
        *sha256 = hex_encode(a, sum, sum_bytes);
    close(fd);
    return result;
}
