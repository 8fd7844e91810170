/* The one table of options. Arguments, variables, catalog options, help and the list of settings
 * in force all come from it, so a new option is one field of `settings` and one row. */
#ifndef DREDGE_PROJECT_OPTIONS_H
#define DREDGE_PROJECT_OPTIONS_H

#include "base/arena.h"

typedef enum command_mask {
    CMD_MAINTAIN = 1 << 0,
    CMD_ALL = CMD_MAINTAIN,
} command_mask;

typedef enum option_id {
    OPTION_LAKE,
    OPTION_STEPS,
    OPTION_TABLE,
    OPTION_DRY_RUN,
    OPTION_EXPIRE_OLDER_THAN,
    OPTION_CLEANUP_OLDER_THAN,
    OPTION_ORPHAN_OLDER_THAN,
    OPTION_TARGET_FILE_SIZE,
    OPTION_REWRITE_DELETE_THRESHOLD,
    OPTION_NO_WRITERS,
    OPTION_FORCE_ORPHANS,
    OPTION_THREADS,
    OPTION_MEMORY_LIMIT,
    OPTION_METADATA_SCHEMA,
    OPTION_DATA_PATH,
    OPTION_JSON,
    OPTION_VERBOSE,
    OPTION_QUIET,
    OPTION_HELP,
    OPTION_VERSION,
    OPTION_COUNT,
} option_id;

/* How a value is written, and the type of its field. */
typedef enum option_kind {
    OPT_TEXT,     /* const char * */
    OPT_LIST,     /* text_list; each use of the flag adds an item */
    OPT_SWITCH,   /* bool */
    OPT_WINDOW,   /* int64_t microseconds; a short one needs --no-writers */
    OPT_SIZE,     /* int64_t bytes */
    OPT_COUNT,    /* int64_t */
    OPT_FRACTION, /* double */
    OPT_STEPS,    /* unsigned, with bit 1 << step; each use of the flag adds to it */
} option_kind;

typedef enum option_display {
    SHOW_NEVER,  /* it only shapes the output, or may hold a secret */
    SHOW_IF_SET, /* in text; JSON has it always */
    SHOW_ALWAYS,
} option_display;

typedef struct option_spec {
    const char *name;       /* of the flag, without its dashes */
    const char *value_name; /* for help; NULL for a switch */
    char letter;            /* of its short flag, or 0 */
    option_kind kind;
    unsigned commands;       /* those that take it as a flag */
    unsigned positional;     /* those that take it by its position, in the table's order */
    unsigned required;       /* those that cannot do without it */
    size_t field;            /* its offset in `settings` */
    const char *variable;    /* or NULL */
    const char *catalog_key; /* the DuckLake option that gives it, or NULL */
    const char *fallback;    /* the default, as it would be typed, or NULL */
    int64_t least, most;     /* for a size or a count that the user gives */
    unsigned steps;          /* if not 0, only these steps use it */
    option_display display;
    const char *help;
} option_spec;

extern const option_spec option_table[OPTION_COUNT];

#endif
