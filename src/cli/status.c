/* dredge status */
#include "cli/command.h"

#include "base/units.h"
#include "report/html.h"
#include "report/relay.h"
#include "report/status_report.h"

typedef struct status_flags {
    bool no_listing, prometheus;
    int64_t max_bytes;
    const char *html;
} status_flags;

static const option_spec status_options[] = {
    {.name = "html",
     .value_name = "FILE",
     .kind = OPT_TEXT,
     OWN_FIELD(status_flags, html),
     .help = "Also write the report as one self-contained page."},
    {.name = "prometheus",
     .kind = OPT_SWITCH,
     OWN_FIELD(status_flags, prometheus),
     .help = "Print the figures in Prometheus's text format."},
    {.name = "max-bytes",
     .value_name = "SIZE",
     .kind = OPT_SIZE,
     OWN_FIELD(status_flags, max_bytes),
     .most = INT64_MAX,
     .help = "Exit with 3 if more than this is stored."},
    {.name = "no-listing",
     .kind = OPT_SWITCH,
     OWN_FIELD(status_flags, no_listing),
     .help = "Read only the catalog. Queued, orphaned and foreign bytes are then unknown."},
    {0},
};

/* Maintenance's settings, to reckon with. As no step runs, no window is refused as too short. */
static const option_spec assumed_options[] = {
    {.name = "expire-older-than",
     .value_name = "AGE",
     .kind = OPT_WINDOW,
     .field = offsetof(settings, expire_us),
     .variable = "EXPIRE_OLDER_THAN",
     .catalog_key = "expire_older_than",
     .fallback = "7 days",
     .steps = 1U << STEP_EXPIRE,
     .help = "Reckon with this window for time travel."},
    {.name = "cleanup-older-than",
     .value_name = "AGE",
     .kind = OPT_WINDOW,
     .field = offsetof(settings, cleanup_us),
     .variable = "CLEANUP_OLDER_THAN",
     .catalog_key = "delete_older_than",
     .fallback = "7 days",
     .steps = 1U << STEP_CLEANUP,
     .help = "Reckon with this wait in the deletion queue."},
    {.name = "target-file-size",
     .value_name = "SIZE",
     .kind = OPT_SIZE,
     .field = offsetof(settings, target_file_bytes),
     .variable = "TARGET_FILE_SIZE",
     .least = 1000,
     .most = INT64_C(1) << 40,
     .help = "Count mergeable files for this size. Default: as in maintain."},
    {.name = "rewrite-delete-threshold",
     .value_name = "SHARE",
     .kind = OPT_FRACTION,
     .field = offsetof(settings, rewrite_threshold),
     .variable = "REWRITE_DELETE_THRESHOLD",
     .help = "Count files to rewrite for this share of deleted rows. Default: as in maintain."},
    {0},
};

/* Takes what the project sets for maintenance, and lets the catalog's windows be read. */
static status assume_maintenance(settings *s, error *err) {
    s->steps = ~0U;
    s->no_writers = true;
    const node *section = node_get(s->lake_entry, "maintain");
    for (const option_spec *option = assumed_options; option->name; option++) {
        option_slot *slot = settings_slot(s, (char *)s + option->field);
        const node *value = node_get(section, project_key(s->arena, option));
        if (!value || slot->source > FROM_PROJECT)
            continue;
        const char *text;
        TRY(node_expand(&text, s->arena, value, err));
        slot->place = node_place(s->arena, value);
        TRY(settings_set(s, slot, FROM_PROJECT, text, err));
    }
    return OK;
}

/* The lake is closed on return, so that a slow reader of the report holds no lock. */
static status measure(lake_status *out, arena *a, settings *s, console *c, error *err) {
    const status_flags *flags = s->own;
    arena lake_memory = {0};
    lake *l;
    status outcome = command_open_lake(&l, &lake_memory, s, LAKE_READ, err);
    if (outcome == OK) {
        const status_settings chosen = {
            .listing = !flags->no_listing,
            .metadata_schema = s->metadata_schema,
            .expire_us = s->expire_us,
            .cleanup_us = s->cleanup_us,
            .target_file_bytes =
                settings_given(s, &s->target_file_bytes) ? s->target_file_bytes : NONE,
            .rewrite_threshold =
                settings_given(s, &s->rewrite_threshold) ? s->rewrite_threshold : (double)NONE,
        };
        console_activity(c, "status");
        outcome = inspect_status(out, a, l, &chosen, relay_open(a, c), err);
        console_activity(c, NULL);
    }
    arena_free(&lake_memory);
    return outcome;
}

static status answer(json_t *document, arena *a, settings *s, console *c, error *err) {
    const status_flags *flags = s->own;
    if (flags->prometheus && s->json)
        return fail(err, INVALID, "--prometheus and --json both take standard output; give one");
    if (flags->html)
        TRY(html_check_target(flags->html, err));
    TRY(assume_maintenance(s, err));
    lake_status found;
    TRY(measure(&found, a, s, c, err));
    if (s->json)
        json_object_update_new(document, status_json(&found));
    else if (flags->prometheus)
        fputs(status_prometheus(a, &found, 1), console_config_of(c)->results.file);
    else
        status_print(c, &found);
    if (settings_given(s, &flags->max_bytes) && found.total_bytes > flags->max_bytes)
        console_notice(c, NOTICE_PROBLEM, NULL,
                       arena_printf(a,
                                    "%s is stored, which is %s above --max-bytes; run `dredge "
                                    "maintain`, or shorten its windows",
                                    format_size(a, found.total_bytes),
                                    format_size(a, found.total_bytes - flags->max_bytes)));
    return flags->html ? html_save(flags->html, status_html(a, &found), err) : OK;
}

const command status_command = {
    .name = "status",
    .options = {{lake_options, status_options, assumed_options, attach_options},
                sizeof(status_flags)},
    .summary = "Show where the bytes are, what slows reads, and what to do",
    .description = "Changes nothing. Every stored byte is in one of five states:\n"
                   "\n"
                   "  live      The current data\n"
                   "  history   Kept for time travel, until its snapshots expire\n"
                   "  queued    Expired, and waiting for cleanup\n"
                   "  orphaned  Named like the lake's files, but unknown to the catalog\n"
                   "  foreign   In the data path, but not the lake's\n",
    .closing = "Examples:\n"
               "  dredge status lake.ducklake --html report.html\n"
               "  dredge status postgres:dbname=lake --max-bytes 500GB --quiet\n",
    .answer = answer,
};
