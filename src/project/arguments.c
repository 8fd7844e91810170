/* A flag must be spelled out: an abbreviation in a script would change its meaning, or fail, once
 * a release adds a flag. */
#include "project/arguments.h"

#include "base/text.h"

#include <string.h>

typedef struct reader {
    settings *settings;
    const char *const *next, *const *end;
    bool flags_ended;
} reader;

const char *argument_mention(arena *a, const char *argument) {
    return strpbrk(argument, "=:@") ? "(not shown, as it may hold a password)"
                                    : arena_printf(a, "\"%.100s\"", argument);
}

static status unknown_flag(const settings *s, const char *flag, error *err) {
    suggestion close = {.typed = flag + strspn(flag, "-")};
    for (option_slot *slot = s->slots; slot < s->slots_end; slot++)
        if (!slot->option->positional)
            suggestion_offer(&close, slot->option->name);
    const char *mention = argument_mention(s->arena, flag);
    if (close.best)
        return fail(err, INVALID, "unknown flag %s; did you mean --%s?", mention, close.best);
    return fail(err, INVALID, "unknown flag %s; --help lists the flags", mention);
}

/* NULL if the command has no such flag. */
static option_slot *find_flag(const settings *s, const char *flag) {
    for (option_slot *slot = s->slots; slot < s->slots_end; slot++) {
        const option_spec *option = slot->option;
        const bool is_long = text_starts_with(flag, "--") && text_equal(flag + 2, option->name);
        const bool is_short = option->letter && flag[1] == option->letter && !flag[2];
        if (!option->positional && (is_long || is_short))
            return slot;
    }
    return NULL;
}

static status read_flag(reader *r, const char *argument, error *err) {
    settings *s = r->settings;
    const size_t flag_bytes = strcspn(argument, "=");
    const char *flag = arena_strndup(s->arena, argument, flag_bytes);
    option_slot *slot = find_flag(s, flag);
    if (!slot)
        return unknown_flag(s, flag, err);
    if (argument[flag_bytes])
        return settings_set(s, slot, FROM_FLAG, argument + flag_bytes + 1, err);
    if (slot->option->kind == OPT_SWITCH)
        return settings_set(s, slot, FROM_FLAG, "true", err);
    if (r->next == r->end || text_starts_with(*r->next, "--"))
        return fail(err, INVALID, "%s needs a value: %s %s", flag, flag, slot->option->value_name);
    return settings_set(s, slot, FROM_FLAG, *r->next++, err);
}

static status read_positional(settings *s, const char *argument, error *err) {
    for (option_slot *slot = s->slots; slot < s->slots_end; slot++)
        if (slot->option->positional && slot->source != FROM_FLAG)
            return settings_set(s, slot, FROM_FLAG, argument, err);
    return fail(err, INVALID, "unexpected argument %s; put quotes around a value that has spaces",
                argument_mention(s->arena, argument));
}

static status read_next(reader *r, error *err) {
    const char *argument = *r->next++;
    if (r->flags_ended || argument[0] != '-' || !argument[1])
        return read_positional(r->settings, argument, err);
    r->flags_ended = text_equal(argument, "--");
    return r->flags_ended ? OK : read_flag(r, argument, err);
}

status arguments_read(settings *s, int count, const char *const *arguments, error *err) {
    reader r = {s, arguments, arguments + count, false};
    status first = OK;
    while (r.next < r.end) {
        error later;
        const status result = read_next(&r, first == OK ? err : &later);
        if (first == OK)
            first = result;
    }
    return first;
}
