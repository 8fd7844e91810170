/* Turns the text of each kind of option into its field, and the field into text and JSON. */
#include "project/settings.h"

#include "base/buffer.h"
#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"

#include <string.h>
#include <strings.h>

#define ALL_STEPS ((1U << STEP_COUNT) - 1)
#define LONGEST_TTL_US (DAY_US * 366 * 1000)

static const char *step_names(arena *a, unsigned steps) {
    buffer names = {.arena = a};
    for (maintain_step step = 0; step < STEP_COUNT; step++) {
        if (steps & 1U << step) {
            buffer_separate(&names, ", ");
            buffer_add(&names, maintain_step_name(step));
        }
    }
    return buffer_text(&names);
}

static status add_step(unsigned *steps, arena *a, const char *name, error *err) {
    if (strcasecmp(name, "all") == 0) {
        *steps = ALL_STEPS;
        return OK;
    }
    suggestion close = {.typed = name};
    for (maintain_step step = 0; step < STEP_COUNT; step++) {
        if (strcasecmp(name, maintain_step_name(step)) == 0) {
            *steps |= 1U << step;
            return OK;
        }
        suggestion_offer(&close, maintain_step_name(step));
    }
    if (close.best)
        return fail(err, INVALID, "\"%.100s\" is not a step; did you mean %s?", name, close.best);
    return fail(err, INVALID, "\"%.100s\" is not a step; choose from %s", name,
                step_names(a, ALL_STEPS));
}

static status add_steps(unsigned *steps, arena *a, const char *text, error *err) {
    const char *separators = ", \t\r\n";
    char *rest = NULL, *name = strtok_r(arena_strdup(a, text), separators, &rest);
    TRY(add_step(steps, a, name ? name : text, err));
    while ((name = strtok_r(NULL, separators, &rest)))
        TRY(add_step(steps, a, name, err));
    return OK;
}

/* No duration holds the word "on", so any name can follow it. */
static status parse_ttl(row_ttl *out, arena *a, const char *text, error *err) {
    const char *on = strstr(text, " on ");
    out->column = on ? on + strlen(" on ") : "";
    if (!*out->column)
        return fail(err, INVALID,
                    "\"%.200s\" is not an age and a column; write it like \"90d on created_at\"",
                    text);
    const char *age = arena_strndup(a, text, (size_t)(on - text));
    TRY(parse_duration(&out->age_us, age, err));
    if (strcasecmp(text_trim(a, age + strspn(age, " .0123456789")), "m") == 0)
        return fail(err, INVALID,
                    "the age \"%.200s\" may mean minutes or months; write the unit out", age);
    if (out->age_us == 0 || out->age_us > LONGEST_TTL_US)
        return fail(err, INVALID, "the age \"%.200s\" must be above 0, and 1,000 years at most",
                    age);
    return OK;
}

static status parse_value(void *field, arena *a, option_kind kind, const char *text, error *err) {
    if (!*text_trim(a, text))
        return fail(err, INVALID, "the value is empty; give one, or leave it out");
    switch (kind) {
    case OPT_TEXT:
        *(const char **)field = text;
        return OK;
    case OPT_LIST:
        LIST_ADD(a, (text_list *)field, text);
        return OK;
    case OPT_SWITCH:
        return parse_switch(field, text, err);
    case OPT_WINDOW:
        return parse_duration(field, text, err);
    case OPT_DURATION:
        TRY(parse_duration(field, text, err));
        if (*(int64_t *)field == 0)
            return fail(err, INVALID, "\"%.200s\" is no time at all; give more, or leave it out",
                        text);
        return OK;
    case OPT_SIZE:
        return parse_size(field, text, err);
    case OPT_COUNT:
        return parse_count(field, text, err);
    case OPT_FRACTION:
        return parse_fraction(field, text, err);
    case OPT_TTL:
        return parse_ttl(field, a, text, err);
    case OPT_STEPS:
        break;
    }
    return add_steps(field, a, text, err);
}

static status check_range(arena *a, const option_spec *option, int64_t value, const char *text,
                          error *err) {
    if (value >= option->least && value <= option->most)
        return OK;
    const bool small = value < option->least;
    const int64_t bound = small ? option->least : option->most;
    const bool in_decimal = option->kind == OPT_SIZE && bound % 1000000 == 0;
    const char *limit = option->kind == OPT_SIZE ? format_size(a, bound) : format_count(a, bound);
    return fail(err, INVALID, "\"%.200s\" is too %s; give at %s %s", text,
                small ? "small" : "large", small ? "least" : "most",
                in_decimal ? arena_printf(a, "%s MB", format_count(a, bound / 1000000)) : limit);
}

status settings_set(settings *s, option_slot *slot, setting_source source, const char *text,
                    error *err) {
    const option_spec *option = slot->option;
    void *field = slot->field;
    slot->source = source;
    slot->typed = text = arena_strdup(s->arena, text);
    status result = parse_value(field, s->arena, option->kind, text, err);
    if (result == OK && option->most && source > FROM_CATALOG)
        result = check_range(s->arena, option, *(int64_t *)field, text, err);
    return result == OK ? OK : fail_within(err, "%s", settings_origin(s, slot));
}

static option_slot slot_of(rule *r) {
    return (option_slot){r->option, &r->value, r->source, r->typed, r->place};
}

status rule_parse(rule *r, arena *a, error *err) {
    option_slot slot = slot_of(r);
    return settings_set(&(settings){.arena = a}, &slot, r->source, r->typed, err);
}

const char *settings_origin(const settings *s, const option_slot *slot) {
    const option_spec *option = slot->option;
    if (slot->source == FROM_ENVIRONMENT)
        return option->variable;
    if (slot->source == FROM_CATALOG)
        return arena_printf(s->arena, "the catalog option %s", option->catalog_key);
    if (slot->source == FROM_POLICY)
        return arena_printf(s->arena, "the lake's stored rule %s", project_key(s->arena, option));
    if (slot->place)
        return arena_printf(s->arena, "%s: %s", slot->place, project_key(s->arena, option));
    if (option->positional)
        return option->value_name;
    return arena_printf(s->arena, "--%s", option->name);
}

static void describe_list(setting *out, arena *a, const text_list *list) {
    buffer text = {.arena = a};
    out->value = json_array();
    for (size_t i = 0; i < list->count; i++) {
        buffer_separate(&text, ", ");
        buffer_add(&text, list->items[i]);
        json_array_append_new(out->value, json_text(list->items[i]));
    }
    out->text = buffer_text(&text);
}

static void describe_steps(setting *out, arena *a, unsigned steps) {
    text_list names = {0};
    for (maintain_step step = 0; step < STEP_COUNT; step++)
        if (steps & 1U << step)
            LIST_ADD(a, &names, maintain_step_name(step));
    describe_list(out, a, &names);
}

static void describe_ttl(setting *out, arena *a, const row_ttl *ttl) {
    out->text = arena_printf(a, "%s on %s", format_duration(a, ttl->age_us), ttl->column);
    out->value =
        json_pack("{soso}", "column", json_text(ttl->column), "age", json_seconds(ttl->age_us));
}

static void describe_value(setting *out, arena *a, option_kind kind, const void *field) {
    const int64_t *number = field;
    switch (kind) {
    case OPT_TEXT:
        out->text = *(const char *const *)field;
        out->value = json_text(out->text);
        break;
    case OPT_LIST:
        describe_list(out, a, field);
        break;
    case OPT_SWITCH:
        out->text = *(const bool *)field ? "yes" : "no";
        out->value = json_boolean(*(const bool *)field);
        break;
    case OPT_WINDOW:
    case OPT_DURATION:
        out->text = format_duration(a, *number);
        out->value = json_seconds(*number);
        break;
    case OPT_SIZE:
    case OPT_COUNT:
        out->text = kind == OPT_SIZE ? format_size(a, *number) : format_count(a, *number);
        out->value = json_integer(*number);
        break;
    case OPT_FRACTION:
        out->text = arena_printf(a, "%g", *(const double *)field);
        out->value = json_real(*(const double *)field);
        break;
    case OPT_TTL:
        describe_ttl(out, a, field);
        break;
    case OPT_STEPS:
        describe_steps(out, a, *(const unsigned *)field);
        break;
    }
}

static setting describe_slot(arena *a, const option_slot *slot) {
    static const char *const source_names[] = {
        [FROM_DEFAULT] = "default", [FROM_MACHINE] = "machine", [FROM_CATALOG] = "catalog",
        [FROM_POLICY] = "policy",   [FROM_PROJECT] = "project", [FROM_ENVIRONMENT] = "environment",
        [FROM_FLAG] = "flag",
    };
    const option_spec *option = slot->option;
    setting one = {
        .name = option->name, .source = source_names[slot->source], .source_key = slot->place};
    if (slot->source == FROM_ENVIRONMENT)
        one.source_key = option->variable;
    if (slot->source == FROM_CATALOG)
        one.source_key = option->catalog_key;
    describe_value(&one, a, option->kind, slot->field);
    json_release_with(a, one.value);
    if (option->display == SHOW_IF_SET && slot->source == FROM_DEFAULT)
        one.text = NULL;
    return one;
}

setting rule_describe(arena *a, const rule *r) {
    rule copy = *r;
    const option_slot slot = slot_of(&copy);
    return describe_slot(a, &slot);
}

static void leave_out_idle_steps(setting *steps, const settings *s) {
    if (!(s->steps & ~s->idle_steps))
        return;
    describe_steps(steps, s->arena, s->steps & ~s->idle_steps);
    json_release_with(s->arena, steps->value);
    if (s->steps == ALL_STEPS)
        steps->text = "all";
}

setting_list settings_describe(const settings *s) {
    setting_list list = {0};
    for (const option_slot *slot = s->slots; slot < s->slots_end; slot++) {
        if (slot->option->display == SHOW_NEVER || !settings_in_use(s, slot))
            continue;
        setting one = describe_slot(s->arena, slot);
        if (slot->field == &s->steps)
            leave_out_idle_steps(&one, s);
        LIST_ADD(s->arena, &list, one);
    }
    return list;
}
