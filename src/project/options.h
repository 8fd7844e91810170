/* Options come in groups, and a command lists the groups that it takes. Arguments, variables,
 * catalog options, help and the list of settings in force all come from those rows. */
#ifndef DREDGE_PROJECT_OPTIONS_H
#define DREDGE_PROJECT_OPTIONS_H

#include "base/arena.h"

/* In the order in which they run. */
typedef enum maintain_step {
    STEP_FLUSH,
    STEP_AGE,
    STEP_EXPIRE,
    STEP_MERGE,
    STEP_REWRITE,
    STEP_CLUSTER,
    STEP_CLEANUP,
    STEP_ORPHANS,
    STEP_COUNT,
} maintain_step;

const char *maintain_step_name(maintain_step step);

/* How a value is written, and the type of its field. */
typedef enum option_kind {
    OPT_TEXT,     /* const char * */
    OPT_LIST,     /* text_list; each use of the flag adds an item */
    OPT_SWITCH,   /* bool */
    OPT_WINDOW,   /* int64_t microseconds; a short one needs --no-writers */
    OPT_DURATION, /* int64_t microseconds, above 0; 0 when not given */
    OPT_SIZE,     /* int64_t bytes */
    OPT_COUNT,    /* int64_t */
    OPT_FRACTION, /* double */
    OPT_TTL,      /* row_ttl; typed as "AGE on COLUMN" */
    OPT_STEPS,    /* unsigned, with bit 1 << step; each use of the flag adds to it */
} option_kind;

typedef enum option_display {
    SHOW_NEVER,  /* it only shapes the output, or may hold a secret */
    SHOW_IF_SET, /* in text; JSON has it always */
    SHOW_ALWAYS,
} option_display;

/* Whether a lake can store the option in its policy, and for what. */
typedef enum rule_scope {
    NOT_A_RULE,
    RULE_OF_LAKE,
    RULE_OF_TABLES, /* for the lake, or for the tables that match a pattern */
    RULE_OF_ROWS,   /* only for tables, by their present names; it has no flag and no slot */
} rule_scope;

typedef struct option_spec {
    const char *name;       /* of the flag, without its dashes */
    const char *value_name; /* for help and completion; NULL for a switch */
    char letter;            /* of its short flag, or 0 */
    option_kind kind;
    bool positional; /* given by its position, in the order of the rows, and not as a flag */
    bool required;
    bool own;                /* its field is in the command's own struct; see OWN_FIELD */
    size_t field;            /* its offset there, or else in `settings` */
    const char *variable;    /* or NULL */
    const char *catalog_key; /* the DuckLake option that gives it, or NULL */
    const char *fallback;    /* the default, as it would be typed, or NULL */
    int64_t least, most;     /* for a size or a count that the user gives */
    unsigned steps;          /* if not 0, only these steps use it */
    bool as_in_maintain;     /* a project sets it as it does the option of that name of maintain */
    rule_scope rule;
    option_display display;
    const char *help;
    const char *assumed_help; /* if a command that `assumes_maintenance` takes this row too */
} option_spec;

/* In a row, for a value that only one group of commands has: `settings.own` points at a `type`. */
#define OWN_FIELD(type, member) .own = true, .field = offsetof(type, member)

/* The row of each command that has a dry run. It needs settings.h. */
#define DRY_RUN_OPTION(text)                                                                       \
    {                                                                                              \
        .name = "dry-run", .kind = OPT_SWITCH, .field = offsetof(settings, dry_run),               \
        .variable = "DRY_RUN", .display = SHOW_IF_SET, .help = (text)                              \
    }

enum {
    MOST_OPTION_GROUPS = 8
};

/* What one command takes. Each group is an array that ends with {0}. */
typedef struct option_set {
    const option_spec *groups[MOST_OPTION_GROUPS];
    size_t own_bytes;         /* the size of the struct behind OWN_FIELD, or 0 */
    bool assumes_maintenance; /* it reckons with the settings of maintain, and runs no step */
} option_set;

typedef LIST(const option_spec *) option_list;

/* The rows of its groups in order, those that it assumes, and then `output_options`. */
option_list option_set_rows(arena *a, const option_set *set);

option_list rule_options(arena *a);              /* the rows that are rules */
const option_spec *rule_option(const char *key); /* by its key or its flag's name; or NULL */

extern const option_spec lake_options[];      /* LAKE, --project, --wait */
extern const option_spec wait_options[];      /* --wait, for a command without a LAKE */
extern const option_spec project_options[];   /* --project, for a command without a LAKE */
extern const option_spec repo_lake_options[]; /* [LAKE] as a name for its repository, --project */
extern const option_spec engine_options[];    /* --engine */
extern const option_spec attach_options[];    /* --metadata-schema, --data-path, --duckdb */
extern const option_spec duckdb_options[];    /* --duckdb, for a command that attaches no lake */
extern const option_spec repo_options[];      /* --repo, --passphrase-file */
extern const option_spec machine_options[];   /* --threads, --memory-limit */
extern const option_spec output_options[];    /* --json, -v, -q and so on; every command has them */
extern const option_spec maintain_options[];
extern const option_spec row_options[]; /* row_ttl and cluster, which no command takes */

/* For the `groups` of a set: all that `maintain` takes. */
#define MAINTAIN_GROUPS                                                                            \
    lake_options, maintain_options, repo_options, machine_options, attach_options, engine_options

#endif
