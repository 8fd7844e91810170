/* Reads each job's own keys, then all steps, which may name any job. */
#include "base/buffer.h"
#include "base/clock.h"
#include "base/text.h"
#include "jobs/spec/parts.h"
#include "project/share.h"

#include <string.h>
#include <strings.h>

#define NAME_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-."

enum {
    MOST_JOBS = 1000,
    MOST_NAME_BYTES = 64,
    MOST_NESTED_JOBS = 16,
    MOST_RETRIES = 100,
    MOST_RETAINED = 1000000,
    DEFAULT_RETAINED_RUNS = 30,
};

bool job_name_is_safe(const char *name) {
    const size_t bytes = strspn(name, NAME_LETTERS);
    return bytes && bytes <= MOST_NAME_BYTES && !name[bytes] && *name != '.' && *name != '-';
}

status spec_fail_at(const node *n, const char *key, error *err) {
    err->code = INVALID;
    return fail_within(err, "%s:%zu: %s", n->file, n->line, key);
}

status spec_read_text(const char **out, arena *a, const node *map, const char *key, error *err) {
    const node *value = node_get(map, key);
    if (!value)
        return OK;
    TRY(node_expect(value, NODE_TEXT, key, err));
    *out = text_trim(a, value->text);
    return **out ? OK : node_fail(err, value, "%s is empty; give it a value", key);
}

status spec_read_option(void *field, arena *a, const option_spec *option, const node *value,
                        error *err) {
    if (!value)
        return OK;
    TRY(node_expect(value, NODE_TEXT, project_key(a, option), err));
    option_slot slot = {.option = option, .field = field, .place = node_place(a, value)};
    return settings_set(&(settings){.arena = a}, &slot, FROM_PROJECT, value->text, err);
}

status spec_read_timeout(int64_t *out_us, arena *a, const node *map, error *err) {
    const option_spec option = {.name = "timeout", .kind = OPT_DURATION};
    return spec_read_option(out_us, a, &option, node_get(map, option.name), err);
}

static status read_count(int64_t *out, arena *a, const node *map, const char *key, int64_t least,
                         int64_t most, error *err) {
    const option_spec option = {.name = key, .kind = OPT_COUNT, .least = least, .most = most};
    return spec_read_option(out, a, &option, node_get(map, key), err);
}

static status read_limits(job_spec *job, arena *a, const node *map, error *err) {
    for (const option_spec *option = machine_options; option->name; option++)
        TRY(spec_read_option(option->kind == OPT_SIZE ? &job->memory_bytes : &job->threads, a,
                             option, node_get(map, project_key(a, option)), err));
    TRY(read_count(&job->retries, a, map, "retries", 0, MOST_RETRIES, err));
    const option_spec delay = {.name = "retry-delay", .kind = OPT_DURATION};
    job->retry_delay_us = SECOND_US;
    TRY(spec_read_option(&job->retry_delay_us, a, &delay, node_get(map, "retry_delay"), err));
    return spec_read_timeout(&job->timeout_us, a, map, err);
}

static status read_lake(job_spec *job, const spec_reader *r, const node *map, error *err) {
    TRY(spec_read_text(&job->lake, r->arena, map, "lake", err));
    const node *lakes = r->project->lakes;
    if (!job->lake || node_get(lakes, job->lake))
        return OK;
    suggestion close = {.typed = job->lake};
    for (size_t i = 0; lakes && i < lakes->entries.count; i++)
        suggestion_offer(&close, lakes->entries.items[i].key->text);
    /* The value is not quoted, as it may be an address with a password. */
    return node_fail(err, node_get(map, "lake"), "no lake under `lakes` has this name; %s",
                     close.best ? arena_printf(r->arena, "did you mean %s?", close.best)
                                : "add it there, and give only its name here");
}

static status read_schedule(job_spec *job, arena *a, const node *map, error *err) {
    TRY(spec_read_text(&job->schedule, a, map, "schedule", err));
    if (job->schedule && cron_parse(&job->cron, a, job->schedule, err) != OK)
        return spec_fail_at(node_get(map, "schedule"), "schedule", err);
    job->timezone_name = "UTC";
    TRY(spec_read_text(&job->timezone_name, a, map, "timezone", err));
    const node *zone = node_get(map, "timezone");
    if (time_zone_open(&job->timezone, a, job->timezone_name, err) != OK)
        return spec_fail_at(zone ? zone : map, "timezone", err);
    return OK;
}

static status read_retain(job_spec *job, arena *a, const node *map, error *err) {
    static const char *const keys[] = {"runs", "output", "snapshots", NULL};
    TRY(node_check_keys(map, keys, "retain", err));
    job->retain_runs = DEFAULT_RETAINED_RUNS;
    TRY(read_count(&job->retain_runs, a, map, "runs", 1, MOST_RETAINED, err));
    TRY(read_count(&job->retain_snapshots, a, map, "snapshots", 0, MOST_RETAINED, err));
    if (job->retain_snapshots && !job->lake)
        return node_fail(err, node_get(map, "snapshots"),
                         "only a job with a lake has snapshots to retain; give it `lake: NAME`");
    const char *output = "light";
    TRY(spec_read_text(&output, a, map, "output", err));
    job->full_output = strcasecmp(output, "full") == 0;
    if (!job->full_output && strcasecmp(output, "light") != 0)
        return node_fail(err, node_get(map, "output"), "output must be light or full");
    return OK;
}

/* Unlike any other key's, an empty value can hide no mistake. */
static status read_description(job_spec *job, arena *a, const node *value, error *err) {
    if (!value || value->kind == NODE_NULL)
        return OK;
    TRY(node_expect(value, NODE_TEXT, "description", err));
    job->description = text_trim(a, value->text);
    return OK;
}

static status check_name(const job_list *earlier, const node *key, error *err) {
    if (!job_name_is_safe(key->text))
        return node_fail(err, key,
                         "a job's name becomes that of a folder; use up to %d letters, digits and "
                         "_ - . and start with a letter or digit",
                         MOST_NAME_BYTES);
    for (size_t i = 0; i < earlier->count; i++)
        if (strcasecmp(earlier->items[i].name, key->text) == 0)
            return node_fail(err, key,
                             "%s and %s differ only in case, so some disks would give them one "
                             "folder; rename one",
                             earlier->items[i].name, key->text);
    return OK;
}

static status read_job(job_spec *job, const spec_reader *r, const node_entry *entry, error *err) {
    static const char *const keys[] = {"description",  "lake",       "schedule",    "timezone",
                                       "timeout",      "retries",    "retry_delay", "threads",
                                       "memory_limit", "params",     "retain",      "steps",
                                       "always",       "on_failure", NULL};
    arena *a = r->arena;
    const node *map = entry->value;
    *job = (job_spec){.name = entry->key->text, .place = node_place(a, entry->key)};
    TRY(check_name(r->jobs, entry->key, err));
    TRY(node_check_keys(map, keys, "a job", err));
    TRY(read_description(job, a, node_get(map, "description"), err));
    TRY(read_lake(job, r, map, err));
    TRY(read_schedule(job, a, map, err));
    TRY(read_limits(job, a, map, err));
    TRY(read_retain(job, a, node_get(map, "retain"), err));
    return spec_read_params(&job->params, a, node_get(map, "params"), err);
}

static status read_phases(job_spec *job, const spec_reader *r, const node_entry *entry,
                          error *err) {
    TRY(spec_read_steps(job, r, PHASE_STEPS, node_get(entry->value, "steps"), err));
    if (!job->steps.count)
        return node_fail(err, entry->key, "%s has no steps; list some, like `steps: [{sql: FILE}]`",
                         job->name);
    TRY(spec_read_steps(job, r, PHASE_ON_FAILURE, node_get(entry->value, "on_failure"), err));
    return spec_read_steps(job, r, PHASE_ALWAYS, node_get(entry->value, "always"), err);
}

/* A walk from jobs to their children. */
typedef struct family {
    arena *arena;
    const job_list *jobs;
    size_t *levels; /* of each job with its descendants; 0 until they are all walked */
    const job_spec *path[MOST_NESTED_JOBS];
} family;

static status check_child(const family *f, size_t depth, const step_spec *step,
                          const job_spec *child, error *err) {
    buffer circle = {.arena = f->arena};
    for (size_t i = 0; i <= depth; i++)
        if (circle.bytes || f->path[i] == child)
            buffer_printf(&circle, "%s runs ", f->path[i]->name);
    if (circle.bytes)
        return fail(err, INVALID, "%s: %s%s, which would never end; remove one of these steps",
                    step->place, buffer_text(&circle), child->name);
    if (depth + 1 + MAX(f->levels[child - f->jobs->items], 1) > MOST_NESTED_JOBS)
        return fail(err, INVALID, "%s: jobs are nested more than %d deep; list them side by side",
                    step->place, MOST_NESTED_JOBS);
    return OK;
}

static status walk(family *f, const job_spec *job, size_t depth, error *err) {
    if (f->levels[job - f->jobs->items])
        return OK;
    f->path[depth] = job;
    size_t below = 0;
    for (size_t i = 0; i < job->steps.count; i++) {
        const step_spec *step = &job->steps.items[i];
        if (step->kind != ACTION_JOB)
            continue;
        const job_spec *child;
        TRY(jobs_find(&child, f->jobs, step->target, err));
        TRY(check_child(f, depth, step, child, err));
        TRY(walk(f, child, depth + 1, err));
        below = MAX(below, f->levels[child - f->jobs->items]);
    }
    f->levels[job - f->jobs->items] = below + 1;
    return OK;
}

status jobs_read(job_list *out, arena *a, const project *p, options_finder options_of, error *err) {
    *out = (job_list){0};
    TRY(node_expect(p->jobs, NODE_MAP, "jobs", err));
    const size_t count = p->jobs ? p->jobs->entries.count : 0;
    if (count > MOST_JOBS)
        return node_fail(err, p->jobs, "there are more than %d jobs; split the project", MOST_JOBS);
    const spec_reader r = {a, p, options_of, out};
    for (size_t i = 0; i < count; i++) {
        job_spec job;
        TRY(read_job(&job, &r, &p->jobs->entries.items[i], err));
        LIST_ADD(a, out, job);
    }
    for (size_t i = 0; i < count; i++)
        TRY(read_phases(&out->items[i], &r, &p->jobs->entries.items[i], err));
    family f = {.arena = a, .jobs = out, .levels = NEW_ARRAY(a, size_t, count)};
    for (size_t i = 0; i < count; i++)
        TRY(walk(&f, &out->items[i], 0, err));
    return OK;
}

status jobs_find(const job_spec **out, const job_list *jobs, const char *name, error *err) {
    suggestion close = {.typed = name};
    for (size_t i = 0; i < jobs->count; i++) {
        *out = &jobs->items[i];
        if (text_equal((*out)->name, name))
            return OK;
    }
    for (size_t i = 0; i < jobs->count; i++)
        suggestion_offer(&close, jobs->items[i].name);
    if (close.best)
        return fail(err, INVALID, "the project has no job \"%.100s\"; did you mean %s?", name,
                    close.best);
    return fail(err, INVALID, "the project has no job \"%.100s\"; %s", name,
                jobs->count ? "`dredge runs` lists its jobs" : "add it under `jobs`");
}

/* Reads a list of steps. The settings of a command are checked by the command's own table. */

enum {
    MOST_STEPS = 1000,
    MOST_MADE_NAME_BYTES = 60, /* of a name that is made from a command line */
};

static const struct action {
    const char *key;
    action_kind kind;
    bool needs_repo;
} actions[] = {
    {"sql", ACTION_SQL, false},           {"check", ACTION_CHECK, false},
    {"notebook", ACTION_NOTEBOOK, false}, {"run", ACTION_SHELL, false},
    {"job", ACTION_JOB, false},           {"maintain", ACTION_COMMAND, false},
    {"backup", ACTION_COMMAND, true},     {"backups", ACTION_COMMAND, true},
    {"drill", ACTION_COMMAND, true},      {"erase", ACTION_COMMAND, false},
    {"copy", ACTION_COMMAND, false},      {"publish", ACTION_COMMAND, false},
};

static const char *const phase_keys[] = {
    [PHASE_STEPS] = "steps", [PHASE_ALWAYS] = "always", [PHASE_ON_FAILURE] = "on_failure"};

/* Those that the job decides, or that shape only the output, are left out. */
static option_list step_options(arena *a, const option_set *set) {
    option_list rows = {0};
    for (size_t i = 0; i < MOST_OPTION_GROUPS; i++) {
        const option_spec *group = set->groups[i];
        for (; group && group != attach_options && group->name; group++)
            if (!group->positional && !text_equal(group->name, "project"))
                LIST_ADD(a, &rows, group);
    }
    return rows;
}

static status add_value(step_spec *step, arena *a, const option_spec *option, const node *value,
                        error *err) {
    void *field = NEW(a, text_list); /* the largest kind of field */
    TRY(spec_read_option(field, a, option, value, err));
    /* A step must not be able to turn a dry run of its job into a real one. */
    if (!text_equal(option->name, "dry-run") || *(const bool *)field)
        LIST_ADD(a, &step->values, (option_value){option->name, value->text, node_place(a, value)});
    return OK;
}

static status add_values(step_spec *step, arena *a, const option_spec *option, const node *value,
                         error *err) {
    if (value->kind != NODE_LIST || (option->kind != OPT_LIST && option->kind != OPT_STEPS))
        return add_value(step, a, option, value, err);
    if (!value->entries.count) /* it would read as "none" and act as "all" */
        return node_fail(err, value, "the list is empty; add to it, or leave the key out");
    for (size_t i = 0; i < value->entries.count; i++)
        TRY(add_value(step, a, option, value->entries.items[i].value, err));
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

/* `publish: NAME` stands for `publish: {share: NAME}`. The share has its own lakes. */
static status read_share(step_spec *step, const spec_reader *r, const node_entry *action,
                         error *err) {
    const node *name =
        action->value->kind == NODE_MAP ? node_get(action->value, "share") : action->value;
    if (!name || name->kind != NODE_TEXT)
        return node_fail(err, action->key, "name one of `shares`, as in `publish: partner`");
    const node *share;
    if (share_find(&share, r->project, name->text, err) != OK)
        return fail_within(err, "%s", step->place);
    step->target = name->text;
    step->without_lake = true;
    LIST_ADD(r->arena, &step->values, (option_value){"share", name->text, step->place});
    return OK;
}

static status read_command(step_spec *step, const spec_reader *r, const job_spec *job,
                           const node_entry *action, error *err) {
    arena *a = r->arena;
    const bool maintains = text_equal(step->key, "maintain");
    const bool publishes = text_equal(step->key, "publish");
    const node *map = publishes && action->value->kind != NODE_MAP ? NULL : action->value;
    const option_list rows = step_options(a, r->options_of(step->key));
    text_list keys = {0};
    for (size_t i = 0; i < rows.count; i++)
        LIST_ADD(a, &keys, project_key(a, rows.items[i]));
    if (maintains)
        LIST_ADD(a, &keys, "when");
    if (publishes)
        LIST_ADD(a, &keys, "share");
    LIST_ADD(a, &keys, NULL);
    TRY(node_check_keys(map, keys.items, step->key, err));
    for (size_t i = 0; i < rows.count; i++)
        if (node_get(map, keys.items[i]))
            TRY(add_values(step, a, rows.items[i], node_get(map, keys.items[i]), err));
    if (publishes)
        return read_share(step, r, action, err);
    if (!job->lake)
        return node_fail(err, action->key, "%s works on a lake; give the job `lake: NAME`%s",
                         step->key,
                         text_equal(step->key, "check") ? ", or name a SQL file to check" : "");
    if (text_equal(step->key, "backups") && !node_get(map, "keep_last") &&
        !node_get(map, "keep_within"))
        return node_fail(err, action->key,
                         "backups prunes the repository; give it keep_last or keep_within, or "
                         "write `backup` to take one");
    if (text_equal(step->key, "erase"))
        step->condition = node_get(map, "where");
    return read_when(step, a, map, err);
}

static const char *default_name(arena *a, const step_spec *step) {
    if (!step->target)
        return step->key;
    const size_t bytes =
        utf8_fitting_bytes(step->target, MIN(strcspn(step->target, "\r\n"), MOST_MADE_NAME_BYTES));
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
            step->needs_repo = actions[k].needs_repo;
        }
    }
    if (!*out)
        return node_fail(err, map,
                         "this step does nothing; give it one of sql, check, notebook, run, job, "
                         "maintain, backup, backups, drill, erase, copy and publish");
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
