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

static status write_copy(arena *a, int from, const store_pair *pair, error *err) {
    const char *target = local_path(pair->target);
    const char *partial = arena_printf(a, "%s.%s.partial", path_folder(a, target), crypto_uuid(a));
    const int to = open(partial, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (to < 0)
        return fail_errno(err, "cannot write %s", pair->target);
    status result = copy_content(to, from, pair, err);
    if (result == OK && (fsync(to) != 0 || rename(partial, target) != 0))
        result = fail_errno(err, "cannot write %s", pair->target);
    close(to);
    if (result != OK)
        unlink(partial);
    return result;
}

static status copy_all(store_driver *d, arena *a, const store_pair *pairs, size_t count,
                       error *err) {
    store_file *copies = NEW_ARRAY(a, store_file, count);
    for (size_t i = 0; i < count; i++) {
        copies[i].path = pairs[i].target;
        TRY(d->stage(d, a, &copies[i], err));
        const int from = open(local_path(pairs[i].source), O_RDONLY | O_CLOEXEC);
        if (from < 0)
            return fail_errno(err, "cannot read %s", pairs[i].source);
        const status result = write_copy(a, from, &pairs[i], err);
        close(from);
        TRY(result);
    }
    return d->publish(d, copies, count, err);
}

status local_copy(store_driver *d, const store_pair *pairs, size_t count, error *err) {
    arena a = {0};
    const status result = copy_all(d, &a, pairs, count, err);
    arena_free(&a);
    return result;
}
