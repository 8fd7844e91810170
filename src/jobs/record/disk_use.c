/* Adds up the sizes of files. No link is followed, and a walk gives up rather than delay a run. */
#include "jobs/job_run.h"

#include "base/text.h"
#include "sql/address.h"

#include <fts.h>
#include <sys/stat.h>

enum {
    MOST_ENTRIES = 100000
};

typedef LIST(struct stat) exclusions;

static bool is_excluded(const FTSENT *entry, const exclusions *left_out) {
    for (size_t i = 0; i < left_out->count; i++)
        if (entry->fts_statp->st_ino == left_out->items[i].st_ino &&
            entry->fts_statp->st_dev == left_out->items[i].st_dev)
            return true;
    return false;
}

static FTS *open_walk(const char *folder) {
    return fts_open((char *const[]){(char *)folder, NULL},
                    FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
}

bool disk_has_lake_files(const char *folder) {
    FTS *walk = open_walk(folder);
    if (!walk)
        return false;
    bool found = false;
    for (const FTSENT *entry; !found && (entry = fts_read(walk));)
        found = entry->fts_info == FTS_F && text_starts_with(entry->fts_name, "ducklake-") &&
                text_ends_with(entry->fts_name, ".parquet");
    fts_close(walk);
    return found;
}

static int64_t add_up(const char *folder, const exclusions *left_out) {
    FTS *walk = open_walk(folder);
    if (!walk)
        return NONE;
    int64_t bytes = 0, entries = 0;
    for (FTSENT *entry; entries <= MOST_ENTRIES && (entry = fts_read(walk)); entries++) {
        if (entry->fts_info == FTS_D && is_excluded(entry, left_out))
            fts_set(walk, entry, FTS_SKIP);
        else if (entry->fts_info == FTS_F && !is_excluded(entry, left_out))
            bytes += entry->fts_statp->st_size;
    }
    fts_close(walk);
    return entries > MOST_ENTRIES ? NONE : bytes;
}

int64_t disk_use_of_folder(const char *folder) {
    return add_up(folder, &(exclusions){0});
}

static void exclude(exclusions *left_out, arena *a, const char *path) {
    struct stat info;
    if (path && stat(path, &info) == 0)
        LIST_ADD(a, left_out, info);
}

static void exclude_lake(exclusions *left_out, arena *a, const project *p, const node *entry) {
    static const char *const folders[] = {"data_path", "repo"};
    static const char *const companions[] = {"", ".wal", ".files", "-wal", "-shm", "-journal"};
    const char *text, *label;
    error unusable; /* that is reported where the lake is used */
    for (size_t i = 0; i < COUNT_OF(folders); i++)
        if (node_expand(&text, a, node_get(entry, folders[i]), &unusable) == OK)
            exclude(left_out, a, project_path(a, p, text));
    sql_config catalog = {0};
    if (node_expand(&text, a, node_get(entry, "catalog"), &unusable) != OK ||
        sql_parse_address(&catalog, &label, a, project_catalog(a, p, text), &unusable) != OK)
        return;
    for (size_t i = 0; i < COUNT_OF(companions) && sql_is_file(&catalog); i++)
        exclude(left_out, a, arena_printf(a, "%s%s", catalog.target, companions[i]));
}

int64_t disk_use_of_project(const job_run *r) {
    const project *p = r->project;
    SCRATCH(a);
    exclusions left_out = {0};
    exclude(&left_out, a, ".git");
    exclude(&left_out, a, ".venv");
    exclude(&left_out, a, r->lake.data_path);
    for (size_t i = 0; p->lakes && i < p->lakes->entries.count; i++)
        exclude_lake(&left_out, a, p, p->lakes->entries.items[i].value);
    return add_up(p->folder, &left_out);
}
