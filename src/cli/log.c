/* dredge log */
#include "cli/command.h"

#include "base/clock.h"
#include "base/units.h"
#include "edit/log.h"
#include "report/log_report.h"

#include <inttypes.h>

typedef struct log_flags {
    const char *table, *since;
    int64_t before, limit;
    bool catalog_only;
} log_flags;

static const option_spec log_options[] = {
    {.name = "table",
     .value_name = "NAME",
     .kind = OPT_TEXT,
     OWN_FIELD(log_flags, table),
     .help = "Only the changes of the tables that have or had this name."},
    {.name = "since",
     .value_name = "TIME",
     .kind = OPT_TEXT,
     OWN_FIELD(log_flags, since),
     .help = "Only commits from this time on, such as 2026-01-31T12:00+01, or this recent, such as "
             "2h. UTC unless it has an offset."},
    {.name = "before",
     .value_name = "N",
     .kind = OPT_COUNT,
     OWN_FIELD(log_flags, before),
     .help = "Only snapshots below this one."},
    {.name = "limit",
     .value_name = "N",
     .kind = OPT_COUNT,
     OWN_FIELD(log_flags, limit),
     .fallback = "100",
     .least = 1,
     .most = MOST_LOG_COMMITS,
     .help = "List the newest N at most."},
    {.name = "catalog-only",
     .kind = OPT_SWITCH,
     OWN_FIELD(log_flags, catalog_only),
     .help = "Read no file, and leave the counts unknown that need one."},
    {0},
};

static status parse_since(int64_t *since_us, const char *text, error *err) {
    int64_t ago_us;
    if (parse_time(since_us, text, err) == OK)
        return OK;
    if (parse_duration(&ago_us, text, err) != OK)
        return fail(err, INVALID,
                    "--since: \"%.100s\" is neither a time, like 2026-01-31T12:00+01, nor a "
                    "duration, like 2h",
                    text);
    const int64_t now_us = clock_now_us();
    *since_us = now_us - MIN(ago_us, now_us);
    return OK;
}

/* Closes the lake before anything is printed, so that a pager holds no lock. */
static status read_log(commit_list *out, arena *a, settings *s, error *err) {
    const log_flags *flags = s->own;
    log_request request = {.table = flags->table,
                           .since_us = NONE,
                           .before = settings_given(s, &flags->before) ? flags->before : NONE,
                           .limit = flags->limit,
                           .catalog_only = flags->catalog_only,
                           .memory_bytes = s->memory_bytes};
    if (flags->since)
        TRY(parse_since(&request.since_us, flags->since, err));
    SCRATCH(open);
    lake *l;
    TRY(policy_open_lake(&l, open, s, LAKE_READ, err));
    return log_read(out, a, l, &request, s->observer, err);
}

static void write_document(console *c, const settings *s, const commit_list *commits,
                           const error *failure) {
    json_stream json = console_begin_document(c, failure);
    if (s->lake_label)
        json_stream_put(&json, "lake", json_text(s->lake_label));
    if (!failure) {
        json_stream_open(&json, "snapshots", '[');
        for (size_t i = 0; i < commits->count; i++)
            json_stream_put(&json, NULL, log_commit_json(&commits->items[i]));
        json_stream_close(&json, ']');
        json_stream_put(&json, "more", json_boolean(commits->more));
    }
    json_stream_close(&json, '}');
}

static void show(console *c, arena *a, const commit_list *commits) {
    for (size_t i = 0; i < commits->count; i++)
        log_commit_show(c, &commits->items[i]);
    if (!commits->count)
        console_result(c, STYLE_PLAIN, "No retained snapshot matches.", "", "");
    else if (commits->more)
        console_result(c, STYLE_PLAIN, "",
                       arena_printf(a,
                                    "There are more: raise --limit, or give --before %" PRId64 ".",
                                    commits->items[commits->count - 1].id),
                       "");
}

static status run(settings *s, console *c, bool refused, error *err) {
    SCRATCH(a);
    commit_list commits = {0};
    const status outcome = refused ? error_code(err) : read_log(&commits, a, s, err);
    if (console_config_of(c)->json)
        write_document(c, s, &commits, outcome == OK ? NULL : err);
    else if (outcome == OK)
        show(c, a, &commits);
    return outcome;
}

const command log_command = {
    .name = "log",
    .options = {{lake_options, log_options, machine_options, attach_options}, sizeof(log_flags)},
    .summary = "List who changed what, and when",
    .description =
        "Lists the retained snapshots, newest first, with the rows that each inserted,\n"
        "deleted and updated. Tables have the names that they had then. Changes nothing.\n",
    .closing = "Examples:\n"
               "  dredge log lake.ducklake --since 2h\n"
               "  dredge log lake.ducklake --table orders --limit 10\n",
    .run = run,
};
