/* Copies files, and gets them onto the disk. */
#ifndef DREDGE_OS_DISK_H
#define DREDGE_OS_DISK_H

#include "base/arena.h"

#ifdef __APPLE__ /* which has other names for these fields of struct stat */
#define st_mtim st_mtimespec
#define st_ctim st_ctimespec
#endif

/* open(2), for a descriptor that closes with the arena and that no child inherits. */
int disk_open(arena *a, const char *path, int flags, unsigned mode);
/* Keeps a new pipe or socket from children, which not every system can do as it makes one. */
bool disk_set_up_descriptor(int fd, bool blocks);

typedef struct disk_identity {
    uint64_t inode;
    int64_t born_s; /* 0 if it is not known */
} disk_identity;

status disk_identify(disk_identity *out, const char *path, error *err);

/* Copies a file to a new name, and does not sync it. The copy shares blocks with its source where
 * the file system can, but is never a hard link, which damage to one would damage too. */
status disk_copy(const char *target, const char *source, error *err);
/* Appends up to `bytes` from the offset `at` of one open file to another, within the kernel.
 * Returns how many; 0 if the file systems decline, or if there is a fault. */
int64_t disk_copy_range(int to, int from, int64_t at, int64_t bytes);

typedef enum replace_flags {
    REPLACE_DURABLE = 1, /* synced, so that it is whole after a loss of power too */
    REPLACE_PRIVATE = 2, /* for this user alone */
} replace_flags;

/* Readers see the old text or the new, never a part. One writer at a time, as "PATH.new" is its
 * draft. */
status disk_replace(const char *path, const char *text, unsigned flags, error *err);

/* Gives `target` the owner, group and mode of `source`. */
status disk_copy_access(const char *target, const char *source, error *err);
/* Gives a file the content of `draft`, which is used up, and keeps its inode. The path names one
 * whole content or the other at every moment, also after a crash. Both files stay open until `held`
 * is freed, since closing them drops the locks that this process has on them. */
status disk_overwrite(arena *held, const char *path, const char *draft, error *err);
void disk_remove_draft(const char *draft); /* with whatever a crash has left of disk_overwrite */

/* Adds the folders below `folder`, which ends in a slash, that have `sign` in their names and hold
 * nothing but such folders: the inner ones first. Follows no link. */
status disk_find_empty_folders(text_list *out, arena *a, const char *folder, char sign, error *err);
status disk_remove_folder(const char *path, error *err); /* unless it is gone, or not empty */

/* Syncs a file, or a folder if the path ends in a slash. */
status disk_sync(const char *path, error *err);
status disk_sync_name(const char *path, error *err); /* the folder that holds it */
/* A hint that these bytes are final; 0 bytes are all from `at` on. The sync reports any failure. */
void disk_start_writing(int fd, int64_t at, int64_t bytes);

/* One sync of a whole file system costs far less than one for each of many files. Returns a
 * descriptor for that, which closes with the arena, or -1 unless there are many and all lie on one
 * file system whose sync is known to wait. */
int disk_open_shared(arena *a, const text_list *paths);
status disk_sync_shared(int disk, const char *path, error *err); /* `path` is for the message */

#endif
