/* Decides which source gives each setting, and checks the rules that span several. */
#include "project/settings.h"

#include "base/clock.h"
#include "base/machine.h"
#include "base/text.h"
#include "project/arguments.h"
#include "sql/duckdb_extras.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define SHORTEST_SAFE_WINDOW_US HOUR_US

static bool is_given(const option_slot *slot) {
    return slot->source > FROM_CATALOG;
}

option_slot *settings_slot(const settings *s, const void *field) {
    for (option_slot *slot = s->slots; slot < s->slots_end; slot++)
        if (slot->field == field)
            return slot;
    return NULL;
}

bool settings_given(const settings *s, const void *field) {
    const option_slot *slot = settings_slot(s, field);
    return slot && is_given(slot);
}

bool settings_in_use(const settings *s, const option_slot *slot) {
    const option_spec *option = slot->option;
    const bool is_stored = slot->source > FROM_PROJECT && option->kind != OPT_WINDOW;
    return !option->steps || (option->steps & s->steps) || is_stored;
}

/* NULL for text that is missing or blank. */
static const char *present(arena *a, const char *text) {
    text = text ? text_trim(a, text) : "";
    return *text ? text : NULL;
}

static status read_variable(settings *s, option_slot *slot, error *err) {
    const option_spec *option = slot->option;
    const char *text = option->variable ? present(s->arena, getenv(option->variable)) : NULL;
    return text ? settings_set(s, slot, FROM_ENVIRONMENT, text, err) : OK;
}

static status read_default(settings *s, option_slot *slot, error *err) {
    const option_spec *option = slot->option;
    if (option->required && !option->positional)
        return fail(err, INVALID, "--%s %s is missing; see --help", option->name,
                    option->value_name);
    if (option->required)
        return fail(err, INVALID, "%s is missing; give it as an argument%s%s, or see --help",
                    option->value_name, option->variable ? " or in " : "",
                    option->variable ? option->variable : "");
    return option->fallback ? settings_set(s, slot, FROM_DEFAULT, option->fallback, err) : OK;
}

static void fit(settings *s, int64_t *field, int64_t value) {
    option_slot *slot = settings_slot(s, field);
    if (!slot) {
        *field = value;
    } else if (!is_given(slot)) {
        *field = MIN(MAX(value, slot->option->least), slot->option->most);
        slot->source = FROM_MACHINE;
    }
}

/* MotherDuck's maintenance recipe names its database without the "md:". */
static void complete_motherduck_name(settings *s) {
    struct stat info;
    const option_slot *slot = settings_slot(s, (const void *)&s->lake);
    if (slot && slot->source == FROM_ENVIRONMENT && !s->lake_name && !strpbrk(s->lake, ":/.") &&
        (stat(s->lake, &info) == 0 ? S_ISDIR(info.st_mode) : errno == ENOENT))
        s->lake = arena_printf(s->arena, "md:%s", s->lake);
}

static status check_windows(const settings *s, error *err) {
    for (option_slot *slot = s->slots; slot < s->slots_end && !s->no_writers; slot++) {
        const option_spec *option = slot->option;
        if (option->kind == OPT_WINDOW && settings_in_use(s, slot) &&
            *(const int64_t *)slot->field < SHORTEST_SAFE_WINDOW_US)
            return fail(err, INVALID,
                        "%s: \"%.200s\" is under one hour, which endangers open transactions; "
                        "give a longer --%s, or --no-writers if nothing else uses the lake",
                        settings_origin(s, slot), slot->typed, option->name);
    }
    return OK;
}

static status check_duckdb(const settings *s, error *err) {
    if (!s->duckdb || sql_duckdb_is_release(s->duckdb))
        return OK;
    return fail(err, INVALID,
                "%s: dredge does not carry DuckDB \"%.100s\"; give " SQL_DUCKDB_OLDER
                " or " SQL_DUCKDB_NEWER,
                settings_origin(s, settings_slot(s, (const void *)&s->duckdb)), s->duckdb);
}

static void make_slots(settings *s, const option_set *options) {
    const option_list rows = option_set_rows(s->arena, options);
    s->own = options->own_bytes ? arena_alloc(s->arena, 1, options->own_bytes) : NULL;
    s->slots = s->slots_end = NEW_ARRAY(s->arena, option_slot, rows.count);
    for (size_t i = 0; i < rows.count; i++) {
        const option_spec *option = rows.items[i];
        char *base = option->own ? s->own : (void *)s;
        *s->slots_end++ = (option_slot){.option = option, .field = base + option->field};
    }
}

status settings_read(settings *out, arena *a, const option_set *options, int count,
                     const char *const *arguments, error *err) {
    *out = (settings){.arena = a};
    if (options->assumes_maintenance) { /* as no step runs, no window is too short */
        out->steps = ~0U;
        out->no_writers = true;
    }
    make_slots(out, options);
    TRY(arguments_read(out, count, arguments, err));
    if (out->verbose && out->quiet)
        return fail(err, INVALID, "--verbose and --quiet contradict each other; give one of them");
    for (option_slot *slot = out->slots; slot < out->slots_end; slot++)
        if (!is_given(slot))
            TRY(read_variable(out, slot, err));
    TRY(settings_read_project(out, err));
    for (option_slot *slot = out->slots; slot < out->slots_end; slot++)
        if (!is_given(slot))
            TRY(read_default(out, slot, err));
    const machine_limits machine = machine_measure();
    fit(out, &out->threads, machine.cpus);
    fit(out, &out->memory_bytes, machine.memory_bytes / 2);
    complete_motherduck_name(out);
    TRY(check_duckdb(out, err));
    return check_windows(out, err);
}

status settings_read_catalog(settings *s, const lake *l, error *err) {
    for (option_slot *slot = s->slots; slot < s->slots_end; slot++) {
        const option_spec *option = slot->option;
        if (!option->catalog_key || is_given(slot) || !settings_in_use(s, slot))
            continue;
        const char *text = present(s->arena, lake_get_option(l, NULL, option->catalog_key));
        if (text && settings_set(s, slot, FROM_CATALOG, text, err) != OK)
            return fail(err, INVALID, "%s, by the lake's set_option or in --%s", err->message,
                        option->name);
    }
    return check_windows(s, err);
}

static setting_source source_of(const settings *s, const void *field) {
    const option_slot *slot = settings_slot(s, field);
    return slot ? slot->source : FROM_DEFAULT;
}

static table_policy policy_of(const settings *s) {
    const setting_source size = source_of(s, &s->target_file_bytes);
    const setting_source threshold = source_of(s, &s->rewrite_threshold);
    /* The project's values for the whole lake are a last rule, which keeps them out of the catalog.
     */
    table_rules rules = {0};
    for (size_t i = 0; i < s->table_rules.count; i++)
        LIST_ADD(s->arena, &rules, s->table_rules.items[i]);
    if (size == FROM_PROJECT || threshold == FROM_PROJECT)
        LIST_ADD(s->arena, &rules,
                 (table_rule){"*", size == FROM_PROJECT ? s->target_file_bytes : NONE,
                              threshold == FROM_PROJECT ? s->rewrite_threshold : (double)NONE});
    return (table_policy){
        .tables = s->tables,
        .target_file_bytes = size > FROM_PROJECT ? s->target_file_bytes : NONE,
        .rewrite_threshold = threshold > FROM_PROJECT ? s->rewrite_threshold : (double)NONE,
        .rules = rules,
    };
}

status_settings settings_for_status(const settings *s) {
    return (status_settings){
        .expire_us = s->expire_us,
        .cleanup_us = s->cleanup_us,
        .keep = s->keep,
        .policy = policy_of(s),
        .lake_name = s->lake_name,
        .metadata_schema = s->metadata_schema,
    };
}

maintain_settings settings_for_maintain(const settings *s) {
    return (maintain_settings){
        .steps = s->steps,
        .policy = policy_of(s),
        .expire_us = s->expire_us,
        .cleanup_us = s->cleanup_us,
        .orphan_us = s->orphan_us,
        .lock_retention_us = s->lock_retention_us,
        .keep = s->keep,
        .max_duration_us = s->max_duration_us,
        .force_orphans = s->force_orphans,
        .threads = (int)s->threads,
        .memory_bytes = s->memory_bytes,
    };
}
