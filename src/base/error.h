/* Statuses and their messages. A function that can fail returns a status and fills the caller's
 * error; there is no hidden last error. */
#ifndef DREDGE_BASE_ERROR_H
#define DREDGE_BASE_ERROR_H

#ifdef __clang__
#define MUST_USE __attribute__((warn_unused_result))
#else
#define MUST_USE
#endif
#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

typedef enum MUST_USE status {
    OK = 0,
    FAILED,      /* anything without a better code */
    INVALID,     /* a bad flag, setting or project file */
    NOT_FOUND,   /* looked, and it is not there; never "could not look" */
    CORRUPT,     /* stored data contradicts itself or the catalog */
    UNSUPPORTED, /* well formed, but beyond what dredge can do safely */
    CONFLICT,    /* lost a race or met a lock; nothing changed, and a retry may work */
    LOCKED,      /* another dredge holds the lake */
    DENIED,      /* permission or policy refused it */
    NO_SPACE,    /* a disk or quota is full */
    INTERRUPTED, /* a signal asked the program to stop */
    IN_DOUBT,    /* a write may or may not have taken effect */
} status;

/* What a caller may need to know beyond the status. It is set where the failure arises, and
 * outlasts `fail_within`. Nobody searches a message for words. */
typedef enum error_cause {
    CAUSE_OTHER,
    CAUSE_LAKE_FORMAT, /* a version of DuckLake that dredge does not know */
    CAUSE_BAD_KEYS,    /* a service does not accept the credentials at all */
    CAUSE_BUCKET_LOCK,
    CAUSE_CATALOG_IN_USE,
    CAUSE_NOT_COMMITTED, /* the database refused a commit, and saved none of it */
    CAUSE_WRONG_PASSPHRASE,
    CAUSE_NO_CIPHER,
    CAUSE_NEEDS_HTTPFS, /* DuckDB lacks that extension */
    CAUSE_NEEDS_AZURE,
    CAUSE_NEGATIVE_INTERVAL, /* which Parquet cannot hold */
    CAUSE_UNKNOWN_COLUMN,    /* in a condition */
} error_cause;

typedef struct error {
    status code;
    error_cause cause;
    char message[2048]; /* names the thing, the cause and the next move; never a secret */
} error;

void error_set(error *err, status code, const char *format, ...) PRINTF_LIKE(3);
void error_set_errno(error *err, const char *format, ...) PRINTF_LIKE(2);
void error_prefix(error *err, const char *format, ...) PRINTF_LIKE(2);

/* Lets the compiler and the analyser see that a failure is never OK. */
static inline status error_code(const error *err) {
    return err->code == OK ? FAILED : err->code;
}

/* Each of these fills `err` and yields its status, for `return fail(...)`. */
#define fail(err, code, ...) (error_set((err), (code), __VA_ARGS__), error_code(err))
#define fail_because(err, code, why, ...)                                                          \
    (error_set((err), (code), __VA_ARGS__), (err)->cause = (why), error_code(err))
/* Appends ": <strerror>" and derives the status from errno. */
#define fail_errno(err, ...) (error_set_errno((err), __VA_ARGS__), error_code(err))
/* Puts "<context>: " before the message of an error that is already set. */
#define fail_within(err, ...) (error_prefix((err), __VA_ARGS__), error_code(err))

#define TRY(call)                                                                                  \
    do {                                                                                           \
        const status try_status = (call);                                                          \
        if (try_status != OK)                                                                      \
            return try_status;                                                                     \
    } while (0)

#endif
