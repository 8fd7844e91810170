/* Reads a list of steps. The settings of a command become its flags, by the command's own table. */
#include "jobs/spec_parts.h"

#include "base/text.h"
#include "base/utf8.h"
#include "project/settings.h"

#include <string.h>
#include <strings.h>

enum {
    MOST_STEPS = 1000,
    MOST_NAME_BYTES = 60, /* of a name that is made from a command line */
};

static const struct action {
    const char *key;
    action_kind kind;
} actions[] = {
    {"sql", ACTION_SQL},        {"check", ACTION_CHECK},   {"notebook", ACTION_NOTEBOOK},
    {"run", ACTION_SHELL},      {"job", ACTION_JOB},       {"maintain", ACTION_COMMAND},
    {"backup", ACTION_COMMAND}, {"drill", ACTION_COMMAND},
};

static const char *const phase_keys[] = {
    [PHASE_STEPS] = "steps", [PHASE_ALWAYS] = "always", [PHASE_ON_FAILURE] = "on_failure"};

/* Those that the job decides, or that shape only the output, are left out. */
static option_list step_options(arena *a, const option_set *set) {
    option_list rows = {0};
    for (size_t i = 0; i < MOST_OPTION_GROUPS; i++) {
        const option_spec *group = set->groups[i];
        if (group == lake_options || group == project_options || group == attach_options)
            continue;
        for (; group && group->name; group++)
            if (!group->positional)
                LIST_ADD(a, &rows, group);
    }
    return rows;
}

static status add_flag(step_spec *step, arena *a, const option_spec *option, const node *value,
                       error *err) {
    void *field = NEW(a, text_list); /* the largest kind of field */
    TRY(spec_read_option(field, a, option, value, err));
    /* A step must not be able to turn a dry run of its job into a real one. */
    if (!text_equal(option->name, "dry-run") || *(const bool *)field)
        LIST_ADD(a, &step->flags, arena_printf(a, "--%s=%s", option->name, value->text));
    return OK;
}

static status add_flags(step_spec *step, arena *a, const option_spec *option, const node *value,
                        error *err) {
    if (value->kind != NODE_LIST || (option->kind != OPT_LIST && option->kind != OPT_STEPS))
        return add_flag(step, a, option, value, err);
    if (!value->entries.count) /* it would read as "none" and act as "all" */
        return node_fail(err, value, "the list is empty; add to it, or leave the key out");
    for (size_t i = 0; i < value->entries.count; i++)
        TRY(add_flag(step, a, option, value->entries.items[i].value, err));
    return OK;
}

static status read_when(step_spec *step, arena *a, const node *map, error *err) {
    const char *when = "always";
    TRY(spec_read_text(&when, a, map, "when", err));
    step->when_needed = strcasecmp(when, "needed") == 0;
    if (!step->when_needed && strcasecmp(when, "always") != 0)
        return node_fail(err, node_get(map, "when"), "when must be needed or always");
    return OK;
}

static status read_command(step_spec *step, const spec_reader *r, const job_spec *job,
                           const node_entry *action, error *err) {
    arena *a = r->arena;
    const node *map = action->value;
    const bool maintains = text_equal(step->key, "maintain");
    const option_list rows = step_options(a, r->options_of(step->key));
    text_list keys = {0};
    for (size_t i = 0; i < rows.count; i++)
        LIST_ADD(a, &keys, project_key(a, rows.items[i]));
    if (maintains)
        LIST_ADD(a, &keys, "when");
    LIST_ADD(a, &keys, NULL);
    TRY(node_check_keys(map, keys.items, step->key, err));
    for (size_t i = 0; i < rows.count; i++)
        if (node_get(map, keys.items[i]))
            TRY(add_flags(step, a, rows.items[i], node_get(map, keys.items[i]), err));
    if (!job->lake)
        return node_fail(err, action->key, "%s works on a lake; give the job `lake: NAME`%s",
                         step->key,
                         text_equal(step->key, "check") ? ", or name a SQL file to check" : "");
    const bool needs_repo = text_equal(step->key, "backup") || text_equal(step->key, "drill");
    if (needs_repo && !node_get(map, "repo") &&
        !node_get(node_get(r->project->lakes, job->lake), "repo"))
        return node_fail(err, action->key, "%s needs a repository; give the lake %s `repo: PATH`",
                         step->key, job->lake);
    return read_when(step, a, map, err);
}

static const char *default_name(arena *a, const step_spec *step) {
    if (!step->target)
        return step->key;
    const size_t bytes =
        utf8_fitting_bytes(step->target, MIN(strcspn(step->target, "\r\n"), MOST_NAME_BYTES));
    return arena_printf(a, "%s %.*s%s", step->key, (int)bytes, step->target,
                        step->target[bytes] ? STEP_NAME_CUT : "");
}

/* Sets the step's key and kind, and finds the entry that has them. */
static status find_action(const node_entry **out, step_spec *step, const node *map, error *err) {
    const char *keys[COUNT_OF(actions) + 4] = {"name", "timeout", "params"};
    for (size_t i = 0; i < COUNT_OF(actions); i++)
        keys[3 + i] = actions[i].key;
    TRY(node_check_keys(map, keys, "a step", err));
    *out = NULL;
    for (size_t i = 0; i < map->entries.count; i++) {
        const node_entry *entry = &map->entries.items[i];
        for (size_t k = 0; k < COUNT_OF(actions); k++) {
            if (!text_equal(entry->key->text, actions[k].key))
                continue;
            if (*out)
                return node_fail(err, entry->key,
                                 "this step has both %s and %s; start each step with a dash",
                                 step->key, actions[k].key);
            *out = entry;
            step->key = actions[k].key;
            step->kind = actions[k].kind;
        }
    }
    if (!*out)
        return node_fail(err, map,
                         "this step does nothing; give it one of sql, check, notebook, run, job, "
                         "maintain, backup and drill");
    if (step->kind == ACTION_CHECK && (*out)->value->kind != NODE_TEXT)
        step->kind = ACTION_COMMAND;
    return OK;
}

/* `- maintain` stands for `- maintain:`. */
static const node *as_map(arena *a, const node *item) {
    if (item->kind != NODE_TEXT)
        return item;
    node *map = NEW(a, node), *nothing = NEW(a, node);
    *map = *nothing = (node){.file = item->file, .line = item->line};
    map->kind = NODE_MAP;
    LIST_ADD(a, &map->entries, (node_entry){item, nothing});
    return map;
}

static status read_child(step_spec *step, const spec_reader *r, const node *map, error *err) {
    const job_spec *child;
    if (jobs_find(&child, r->jobs, step->target, err) != OK)
        return fail_within(err, "%s", step->place);
    return spec_read_child_params(&step->params, r->arena, child, node_get(map, "params"), err);
}

static status read_step(step_spec *step, const spec_reader *r, const job_spec *job, const node *map,
                        error *err) {
    arena *a = r->arena;
    const node_entry *action;
    TRY(find_action(&action, step, map, err));
    step->place = node_place(a, action->key);
    if (step->kind == ACTION_COMMAND)
        TRY(read_command(step, r, job, action, err));
    else
        TRY(spec_read_text(&step->target, a, map, step->key, err));
    if (step->kind == ACTION_JOB)
        TRY(read_child(step, r, map, err));
    else if (node_get(map, "params"))
        return node_fail(err, node_get(map, "params"),
                         "only a `job` step takes params; move these up to the job");
    step->name = default_name(a, step);
    TRY(spec_read_text(&step->name, a, map, "name", err));
    return spec_read_timeout(&step->timeout_us, a, map, err);
}

status spec_read_steps(job_spec *job, const spec_reader *r, job_phase phase, const node *list,
                       error *err) {
    if (list && list->kind != NODE_LIST && list->kind != NODE_NULL)
        return node_fail(err, list, "%s must be a list; start each step with a dash and a space",
                         phase_keys[phase]);
    for (size_t i = 0; list && i < list->entries.count; i++) {
        const node *item = list->entries.items[i].value;
        if (job->steps.count == MOST_STEPS)
            return node_fail(err, item, "a job can have %d steps; move some to a child job",
                             MOST_STEPS);
        step_spec step = {.phase = phase};
        TRY(read_step(&step, r, job, as_map(r->arena, item), err));
        LIST_ADD(r->arena, &job->steps, step);
    }
    return OK;
}
