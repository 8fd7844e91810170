/* dredge doctor */
#include "cli/command.h"

#include "inspect/doctor.h"
#include "report/hold.h"

typedef struct doctor_settings {
    bool add_indexes;
} doctor_settings;

static const option_spec doctor_options[] = {
    {.name = "add-indexes",
     .kind = OPT_SWITCH,
     OWN_FIELD(doctor_settings, add_indexes),
     .help = "Build the indexes that a large PostgreSQL catalog lacks, beside writers."},
    {0},
};

static const struct {
    const char *word, *mark;
    text_style style;
} verdicts[] = {
    [TRIAL_PASSED] = {"passed", "ok    ", STYLE_GOOD},
    [TRIAL_WARNING] = {"warning", "warn  ", STYLE_WARNING},
    [TRIAL_FAILED] = {"failed", "FAIL  ", STYLE_BAD},
    [TRIAL_SKIPPED] = {"skipped", "-     ", STYLE_FAINT},
};

static status open_at(lake **out, arena *a, const char *address, void *context, error *err) {
    settings *s = context;
    const doctor_settings *own = s->own;
    s->lake = address;
    return policy_open_lake(out, a, s, own->add_indexes ? LAKE_WRITE : LAKE_READ, err);
}

static void show_trial(json_t *list, arena *a, console *c, const trial *t) {
    json_array_append_new(list, json_pack("{sssssoso}", "name", t->name, "status",
                                          verdicts[t->verdict].word, "detail", json_text(t->detail),
                                          "remedy", json_text(t->remedy)));
    console_result(c, verdicts[t->verdict].style, verdicts[t->verdict].mark,
                   arena_printf(a, "%-12s %s", t->name, t->detail), "");
    if (t->remedy)
        console_result(c, STYLE_PLAIN, "", arena_printf(a, "%19s%s", "", t->remedy), "");
}

static status answer(json_t *document, arena *a, settings *s, console *c, error *err) {
    (void)err;
    const doctor_settings *own = s->own;
    const diagnosis d = doctor_examine(a, s->lake, own->add_indexes, open_at, s);
    console_result(c, STYLE_STRONG, arena_printf(a, "Mode: %s. ", d.mode), d.ability, "");
    if (d.own_compute_address)
        console_result(
            c, STYLE_PLAIN, "",
            arena_printf(a, "If the bucket is your own, the safer native engine works at %s",
                         d.own_compute_address),
            "");
    json_t *checks = json_array();
    int failed = 0;
    for (size_t i = 0; i < d.trials.count; i++) {
        show_trial(checks, a, c, &d.trials.items[i]);
        failed += d.trials.items[i].verdict == TRIAL_FAILED;
    }
    json_object_set_new(document, "mode", json_text(d.mode));
    json_object_set_new(document, "engine", json_text(d.engine));
    json_object_set_new(document, "own_compute_address", json_text(d.own_compute_address));
    json_object_set_new(document, "hold", hold_json(&d.hold));
    json_object_set_new(document, "checks", checks);
    if (failed)
        console_notice(c, NOTICE_PROBLEM, NULL,
                       arena_printf(a, "%d of %zu checks failed", failed, d.trials.count));
    return OK;
}

const command doctor_command = {
    .name = "doctor",
    .options = {{lake_options, doctor_options, attach_options}, sizeof(doctor_settings)},
    .summary = "Try the catalog, credentials, region, permissions and latency",
    .description =
        "Says which mode a lake is in and what dredge can do there, with a remedy for\n"
        "each failure. To try writing and deleting, it puts one small object in the data\n"
        "path and removes it.\n",
    .closing = "Examples:\n"
               "  dredge doctor postgres:dbname=lake\n"
               "  dredge doctor md:my_lake\n",
    .answer = answer,
};
