/* Decides which source gives each setting, and checks the rules that span several. */
#include "project/settings.h"

#include "base/clock.h"
#include "base/machine.h"
#include "base/text.h"
#include "project/arguments.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define SHORTEST_SAFE_WINDOW_US HOUR_US

static bool is_given(const settings *s, option_id id) {
    return s->sources[id] > FROM_CATALOG;
}

static bool is_taken(const settings *s, option_id id) {
    return (option_table[id].commands | option_table[id].positional) & s->command;
}

bool settings_in_use(const settings *s, option_id id) {
    const option_spec *option = &option_table[id];
    const bool is_stored = is_given(s, id) && option->kind != OPT_WINDOW;
    return is_taken(s, id) && (!option->steps || (option->steps & s->steps) || is_stored);
}

/* NULL for text that is missing or blank. */
static const char *present(arena *a, const char *text) {
    text = text ? text_trim(a, text) : "";
    return *text ? text : NULL;
}

static status read_variable_or_default(settings *s, option_id id, error *err) {
    const option_spec *option = &option_table[id];
    const char *text = option->variable ? present(s->arena, getenv(option->variable)) : NULL;
    if (text)
        return settings_set(s, id, FROM_ENVIRONMENT, text, err);
    if (option->required & s->command)
        return fail(err, INVALID, "%s is missing; give it as an argument%s%s, or see --help",
                    option->value_name, option->variable ? " or in " : "",
                    option->variable ? option->variable : "");
    return option->fallback ? settings_set(s, id, FROM_DEFAULT, option->fallback, err) : OK;
}

static void fit(settings *s, option_id id, int64_t *field, int64_t value) {
    if (is_given(s, id))
        return;
    *field = MIN(MAX(value, option_table[id].least), option_table[id].most);
    s->sources[id] = FROM_MACHINE;
}

/* MotherDuck's maintenance recipe names its database without the "md:". */
static void complete_motherduck_name(settings *s) {
    struct stat info;
    if (s->sources[OPTION_LAKE] == FROM_ENVIRONMENT && !strpbrk(s->lake, ":/.") &&
        (stat(s->lake, &info) == 0 ? S_ISDIR(info.st_mode) : errno == ENOENT))
        s->lake = arena_printf(s->arena, "md:%s", s->lake);
}

static status check_windows(const settings *s, error *err) {
    for (option_id id = 0; id < OPTION_COUNT && !s->no_writers; id++) {
        const option_spec *option = &option_table[id];
        if (option->kind == OPT_WINDOW && settings_in_use(s, id) &&
            *(const int64_t *)((const char *)s + option->field) < SHORTEST_SAFE_WINDOW_US)
            return fail(err, INVALID,
                        "%s: \"%.200s\" is under one hour, which endangers open transactions; "
                        "give a longer --%s, or --no-writers if nothing else uses the lake",
                        settings_origin(s, id), s->typed[id], option->name);
    }
    return OK;
}

status settings_read(settings *out, arena *a, command_mask command, int count,
                     const char *const *arguments, error *err) {
    *out = (settings){.arena = a, .command = command};
    TRY(arguments_read(out, count, arguments, err));
    if (out->verbose && out->quiet)
        return fail(err, INVALID, "--verbose and --quiet contradict each other; give one of them");
    for (option_id id = 0; id < OPTION_COUNT; id++)
        if (is_taken(out, id) && !is_given(out, id))
            TRY(read_variable_or_default(out, id, err));
    const machine_limits machine = machine_measure();
    fit(out, OPTION_THREADS, &out->threads, machine.cpus);
    fit(out, OPTION_MEMORY_LIMIT, &out->memory_bytes, machine.memory_bytes / 2);
    complete_motherduck_name(out);
    return check_windows(out, err);
}

status settings_read_catalog(settings *s, const lake *l, error *err) {
    for (option_id id = 0; id < OPTION_COUNT; id++) {
        const option_spec *option = &option_table[id];
        if (!option->catalog_key || is_given(s, id) || !settings_in_use(s, id))
            continue;
        const char *text = present(s->arena, lake_get_option(l, NULL, option->catalog_key));
        if (text && settings_set(s, id, FROM_CATALOG, text, err) != OK)
            return fail(err, INVALID, "%s, by the lake's set_option or in --%s", err->message,
                        option->name);
    }
    return check_windows(s, err);
}

maintain_settings settings_for_maintain(const settings *s) {
    return (maintain_settings){
        .steps = s->steps,
        .tables = s->tables,
        .expire_us = s->expire_us,
        .cleanup_us = s->cleanup_us,
        .orphan_us = s->orphan_us,
        .target_file_bytes = is_given(s, OPTION_TARGET_FILE_SIZE) ? s->target_file_bytes : NONE,
        .rewrite_threshold =
            is_given(s, OPTION_REWRITE_DELETE_THRESHOLD) ? s->rewrite_threshold : (double)NONE,
        .force_orphans = s->force_orphans,
        .threads = (int)s->threads,
        .memory_bytes = s->memory_bytes,
    };
}
