/* Finds damage in a lake, and mends what can be mended without losing data. */
#ifndef DREDGE_INSPECT_CHECK_H
#define DREDGE_INSPECT_CHECK_H

#include "base/hash_set.h"
#include "base/observer.h"
#include "lake/lake.h"

typedef struct finding {
    const char *code;         /* stable, such as "missing-file" */
    bool is_error;            /* otherwise a warning */
    const char *table, *path; /* either may be NULL */
    const char *message, *consequence, *remedy;
    bool repairable;
} finding;

typedef struct check_result {
    LIST(finding) findings; /* the first hundred of each code */
    int64_t errors, warnings, omitted;
    int64_t files_seen, files_read, bytes_read;
    bool catalog_is_corrupt;         /* as a database, so nothing else was checked */
    hash_set missing_paths;          /* hash_text of the path of every missing-file */
    hash_set damaged_paths;          /* likewise, of the files that may not be readable */
    hash_set paths_with_bad_deletes; /* likewise, of data files */
} check_result;

typedef struct check_settings {
    bool listing;  /* whether to look at the storage at all */
    bool deep;     /* whether to read the data */
    double sample; /* the share of the files that a deep check reads, up to 1 */
    int threads;
    int64_t memory_bytes;
} check_settings;

/* Changes nothing. Damage is a finding; an error means that the check could not be made. */
status inspect_check(check_result *out, arena *a, lake *l, const check_settings *settings,
                     observer *o, error *err);

/* What the parts of a check share. */
typedef struct checker checker;
struct checker {
    lake *lake;
    const check_settings *settings;
    observer *observer;
    check_result *result;
    /* Thread-safe. The code chooses severity, consequence and remedy. Copies its text. */
    void (*found)(checker *self, const char *code, const char *table, const char *path,
                  const char *message);
};

/* Whether the inlined rows decode. */
status check_inlined(checker *c, error *err);
/* Each object's presence and size, and if deep its content. */
status check_objects(checker *c, error *err);

#endif
