/* dredge status */
#include "cli/command.h"

#include "base/units.h"
#include "report/console.h"
#include "report/html.h"
#include "report/setting.h"
#include "report/status/views.h"
#include "report/status/words.h"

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

/* The lake is closed on return, so that a slow reader of the report holds no lock. */
static status measure(lake_status *out, arena *a, settings *s, console *c, error *err) {
    const status_flags *flags = s->own;
    SCRATCH(lake_memory);
    lake *l;
    status outcome = policy_open_lake(&l, lake_memory, s, LAKE_READ, err);
    if (outcome == OK) {
        status_settings chosen = settings_for_status(s);
        chosen.listing = !flags->no_listing;
        console_activity(c, "status");
        outcome = inspect_status(out, a, l, &chosen, relay_open(a, c), err);
        console_activity(c, NULL);
    }
    return outcome;
}

static status answer(json_t *document, arena *a, settings *s, console *c, error *err) {
    const status_flags *flags = s->own;
    if (flags->prometheus && s->json)
        return fail(err, INVALID, "--prometheus and --json both take standard output; give one");
    if (flags->html)
        TRY(html_check_target(flags->html, err));
    lake_status found;
    TRY(measure(&found, a, s, c, err));
    if (s->verbose)
        setting_list_log(&s->in_force, c);
    if (s->json)
        json_object_update_new(document, status_json(&found));
    else if (flags->prometheus)
        fputs(status_prometheus(a, &found), console_config_of(c)->results.file);
    else
        status_print(c, &found);
    if (found.missing_files > 0)
        console_notice(c, NOTICE_DAMAGE, NULL, status_missing_words(a, &found));
    if (settings_given(s, &flags->max_bytes) && found.total_bytes > flags->max_bytes)
        console_notice(c, NOTICE_OVER_BUDGET, NULL,
                       arena_printf(a,
                                    "%s is stored, which is %s above --max-bytes; run `dredge "
                                    "maintain`, or shorten its windows",
                                    format_size(a, found.total_bytes),
                                    format_size(a, found.total_bytes - flags->max_bytes)));
    return flags->html ? html_save(flags->html, status_html(a, &found), err) : OK;
}

const command status_command = {
    .name = "status",
    .options = {{lake_options, status_options, attach_options},
                sizeof(status_flags),
                .assumes_maintenance = true},
    .summary = "Show where the bytes are, what slows reads, and what to do",
    .description = "Changes nothing. Every stored byte is in one of five states:\n"
                   "\n"
                   "  live      The current data\n"
                   "  history   Kept for time travel, until its snapshots expire\n"
                   "  queued    Expired, and waiting for cleanup\n"
                   "  orphaned  Named like the lake's files, but unknown to the catalog\n"
                   "  foreign   In the data path, but not the lake's\n"
                   "\n"
                   "Exits with 3 if the storage lacks a file that the catalog names.\n",
    .closing = "Examples:\n"
               "  dredge status lake.ducklake --html report.html\n"
               "  dredge status postgres:dbname=lake --max-bytes 500GB --quiet\n",
    .answer = answer,
};
