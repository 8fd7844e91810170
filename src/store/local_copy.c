/* Copies local files. A copy shares blocks with its source where the file system can, but is never
 * a hard link, which damage to one would damage too. It gets its name only when it is whole. */
#include "store/local.h"

#include "base/crypto.h"
#include "base/stop.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <unistd.h>

enum {
    STRIDE_BYTES = 64 << 20 /* between looks for a request to stop */
};

static status copy_content(int to, int from, const store_pair *pair, error *err) {
    if (ioctl(to, FICLONE, from) == 0)
        return OK;
    for (;;) {
        TRY(stop_check(err));
        ssize_t bytes = copy_file_range(from, NULL, to, NULL, STRIDE_BYTES, 0);
        if (bytes <= 0) /* it does not work between all file systems */
            bytes = sendfile(to, from, NULL, STRIDE_BYTES);
        if (bytes == 0)
            return OK;
        if (bytes < 0 && errno != EINTR)
            return fail_errno(err, "cannot copy %s to %s", pair->source, pair->target);
    }
}

/* Leaves the copy under a temporary name, on its way to the disk. */
static status write_partial(store_file *partial, store_driver *d, arena *a, const store_pair *pair,
                            error *err) {
    const char *folder = path_folder(a, local_path(pair->target));
    partial->path = arena_printf(a, "%s.%s.partial", folder, crypto_uuid(a));
    TRY(d->stage(d, a, partial, err));
    const int from = open(local_path(pair->source), O_RDONLY | O_CLOEXEC);
    if (from < 0)
        return fail_errno(err, "cannot read %s", pair->source);
    const int to = open(partial->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    status result = to < 0 ? fail_errno(err, "cannot write %s", pair->target)
                           : copy_content(to, from, pair, err);
    close(from);
    if (to >= 0 && close(to) != 0 && result == OK)
        result = fail_errno(err, "cannot write %s", pair->target);
    return result;
}

/* All are synced together, so that they share the disk's waits. */
static status copy_all(store_file *partials, store_driver *d, arena *a, const store_pair *pairs,
                       size_t count, error *err) {
    for (size_t i = 0; i < count; i++) {
        TRY(write_partial(&partials[i], d, a, &pairs[i], err));
        d->staged(d, &partials[i]);
    }
    text_list contents = {0}, names = {0};
    for (size_t i = 0; i < count; i++) {
        LIST_ADD(a, &contents, partials[i].path);
        LIST_ADD(a, &names, pairs[i].target);
    }
    TRY(local_sync_files(a, &contents, err));
    for (size_t i = 0; i < count; i++) {
        if (rename(partials[i].path, local_path(pairs[i].target)) != 0)
            return fail_errno(err, "cannot write %s", pairs[i].target);
        partials[i].path = NULL;
    }
    return local_sync_names(d, a, &names, err);
}

status local_copy(store_driver *d, const store_pair *pairs, size_t count, error *err) {
    arena a = {0};
    store_file *partials = NEW_ARRAY(&a, store_file, count);
    const status result = copy_all(partials, d, &a, pairs, count, err);
    for (size_t i = 0; i < count; i++)
        if (partials[i].path)
            unlink(partials[i].path);
    arena_free(&a);
    return result;
}
