/* The value of every option for one command, and where each came from. Every error is INVALID,
 * names the source and quotes the value as it was typed. */
#ifndef DREDGE_PROJECT_SETTINGS_H
#define DREDGE_PROJECT_SETTINGS_H

#include "maintain/maintain.h"
#include "project/options.h"
#include "report/setting.h"

/* Weakest first. */
typedef enum setting_source {
    FROM_DEFAULT,
    FROM_MACHINE,
    FROM_CATALOG,
    FROM_ENVIRONMENT,
    FROM_FLAG,
} setting_source;

typedef struct settings {
    arena *arena;
    command_mask command;
    setting_source sources[OPTION_COUNT];
    const char *typed[OPTION_COUNT];

    const char *lake, *metadata_schema, *data_path;
    unsigned steps;
    text_list tables;
    int64_t expire_us, cleanup_us, orphan_us, target_file_bytes;
    double rewrite_threshold;
    int64_t threads, memory_bytes;
    bool dry_run, no_writers, force_orphans;
    bool json, verbose, quiet, help, version;
} settings;

/* Reads the arguments after the command's name, then the environment, then the defaults. After an
 * error the flags that shape the output are still set. */
status settings_read(settings *out, arena *a, command_mask command, int count,
                     const char *const *arguments, error *err);
/* Lets the lake's own options replace the defaults. */
status settings_read_catalog(settings *s, const lake *l, error *err);
/* Parses a value into its field. The caller sees to it that no stronger source has set it. */
status settings_set(settings *s, option_id id, setting_source source, const char *text, error *err);

/* "--threads", "DRY_RUN" or "the catalog option delete_older_than". */
const char *settings_origin(const settings *s, option_id id);
bool settings_in_use(const settings *s, option_id id); /* by this command and its steps */
setting_list settings_describe(const settings *s);
maintain_settings settings_for_maintain(const settings *s);

#endif
