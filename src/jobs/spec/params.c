/* Parameters. A default decides the type, and every value is brought into one spelling of it. */
#include "jobs/spec/parts.h"

#include "base/buffer.h"
#include "base/text.h"
#include "base/units.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define DIGITS "0123456789"
#define NAME_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_" DIGITS

enum {
    MOST_PARAMS = 200,
    MOST_NAME_BYTES = 64,
    MOST_VALUE_BYTES = 65536, /* well within what one variable of the environment can hold */
};

static const char *after_sign(const char *text) {
    return text + (*text == '-' || *text == '+');
}

/* Trimmed, and 1_000 as 1000. */
static const char *plain_digits(arena *a, const char *text) {
    buffer out = {.arena = a};
    text = text_trim(a, text);
    for (const char *at = text; *at; at++)
        if (*at != '_' || at == text || !isdigit((uint8_t)at[-1]) || !isdigit((uint8_t)at[1]))
            buffer_add_byte(&out, (uint8_t)*at);
    return buffer_text(&out);
}

static bool is_integer(const char *text) {
    text = after_sign(text);
    return *text && !text[strspn(text, DIGITS)];
}

static bool is_number(const char *text) {
    char *end;
    (void)strtod(text, &end);
    return end != text && !*end && !text[strspn(text, DIGITS "+-.eE")];
}

static param_type type_of(arena *a, const node *value) {
    const char *text = plain_digits(a, value->text), *digits = after_sign(text);
    if (value->quoted || (digits[0] == '0' && isdigit((uint8_t)digits[1]))) /* a code, like 007 */
        return PARAM_TEXT;
    if (strcasecmp(text, "true") == 0 || strcasecmp(text, "false") == 0)
        return PARAM_BOOLEAN;
    if (is_integer(text))
        return PARAM_INTEGER;
    return is_number(text) ? PARAM_NUMBER : PARAM_TEXT;
}

/* Each of these three returns NULL for text that is not of its type. */
static const char *spell_integer(arena *a, const char *text) {
    errno = 0;
    const long long value = strtoll(text, NULL, 10);
    return errno == 0 && is_integer(text) ? arena_printf(a, "%lld", value) : NULL;
}

static const char *spell_number(arena *a, const char *text) {
    const double value = strtod(text, NULL);
    if (!is_number(text) || !isfinite(value))
        return NULL;
    const char *spelled = arena_printf(a, "%.15g", value);
    if (strtod(spelled, NULL) != value)
        spelled = arena_printf(a, "%.17g", value);
    return is_integer(spelled) ? arena_printf(a, "%s.0", spelled) : spelled;
}

static const char *spell_boolean(const char *text) {
    bool on;
    error ignored;
    if (parse_switch(&on, text, &ignored) != OK)
        return NULL;
    return on ? "true" : "false";
}

static status set_value(job_param *param, arena *a, const char *text, error *err) {
    static const char *const wanted[] = {[PARAM_TEXT] = "text in UTF-8",
                                         [PARAM_INTEGER] = "a whole number of up to 18 digits",
                                         [PARAM_NUMBER] = "a number, like 0.5",
                                         [PARAM_BOOLEAN] = "true or false"};
    if (strlen(text) > MOST_VALUE_BYTES)
        return fail(err, INVALID, "%s is longer than %s; pass the name of a file instead",
                    param->name, format_size(a, MOST_VALUE_BYTES));
    switch (param->type) {
    case PARAM_TEXT:
        param->value = text_equal(utf8_repair(a, text), text) ? arena_strdup(a, text) : NULL;
        break;
    case PARAM_INTEGER:
        param->value = spell_integer(a, plain_digits(a, text));
        break;
    case PARAM_NUMBER:
        param->value = spell_number(a, plain_digits(a, text));
        break;
    case PARAM_BOOLEAN:
        param->value = spell_boolean(text);
        break;
    }
    if (param->value)
        return OK;
    return fail(err, INVALID, "%s takes %s, not \"%.100s\"%s", param->name, wanted[param->type],
                text, param->type == PARAM_TEXT ? "" : "; a default in quotes makes it take text");
}

static status check_name(const param_list *earlier, const node *key, error *err) {
    const size_t bytes = strspn(key->text, NAME_LETTERS);
    if (!bytes || bytes > MOST_NAME_BYTES || key->text[bytes] || isdigit((uint8_t)*key->text))
        return node_fail(err, key,
                         "a parameter's name becomes that of a variable; use up to %d letters, "
                         "digits and _ and start with a letter",
                         MOST_NAME_BYTES);
    if (earlier->count == MOST_PARAMS)
        return node_fail(err, key, "a job can have %d parameters; remove some", MOST_PARAMS);
    for (size_t i = 0; i < earlier->count; i++)
        if (strcasecmp(earlier->items[i].name, key->text) == 0)
            return node_fail(err, key,
                             "%s and %s would be the same DREDGE_PARAM_ variable; rename one",
                             earlier->items[i].name, key->text);
    return OK;
}

static status expect_value(const node_entry *entry, error *err) {
    if (entry->value->kind == NODE_NULL)
        return node_fail(err, entry->key, "this parameter needs a value; write \"\" for no text");
    return node_expect(entry->value, NODE_TEXT, "a parameter", err);
}

status spec_read_params(param_list *out, arena *a, const node *map, error *err) {
    TRY(node_expect(map, NODE_MAP, "params", err));
    for (size_t i = 0; map && i < map->entries.count; i++) {
        const node_entry *entry = &map->entries.items[i];
        TRY(check_name(out, entry->key, err));
        TRY(expect_value(entry, err));
        job_param param = {.name = entry->key->text, .type = type_of(a, entry->value)};
        if (set_value(&param, a, entry->value->text, err) != OK)
            return spec_fail_at(entry->value, "params", err);
        LIST_ADD(a, out, param);
    }
    return OK;
}

static status find_param(size_t *index, arena *a, const job_spec *job, const char *name,
                         error *err) {
    suggestion close = {.typed = name};
    buffer all = {.arena = a};
    for (*index = 0; *index < job->params.count; ++*index) {
        const char *known = job->params.items[*index].name;
        if (strcasecmp(known, name) == 0)
            return OK;
        suggestion_offer(&close, known);
        buffer_separate(&all, ", ");
        buffer_add(&all, known);
    }
    const char *advice = all.bytes ? arena_printf(a, "choose from %s", buffer_text(&all))
                                   : "declare it with a default under the job's `params`";
    return fail(err, INVALID, "%s has no parameter \"%.100s\"; %s", job->name, name,
                close.best ? arena_printf(a, "did you mean %s?", close.best) : advice);
}

status spec_read_child_params(param_list *out, arena *a, const job_spec *child, const node *map,
                              error *err) {
    TRY(node_expect(map, NODE_MAP, "params", err));
    for (size_t i = 0; map && i < map->entries.count; i++) {
        const node_entry *entry = &map->entries.items[i];
        size_t index;
        if (find_param(&index, a, child, entry->key->text, err) != OK)
            return spec_fail_at(entry->key, "params", err);
        TRY(check_name(out, entry->key, err));
        TRY(expect_value(entry, err));
        job_param param = child->params.items[index];
        if (set_value(&param, a, entry->value->text, err) != OK)
            return spec_fail_at(entry->value, "params", err);
        LIST_ADD(a, out, param);
    }
    return OK;
}

status job_bind_params(param_list *out, arena *a, const job_spec *job, const text_list *given,
                       error *err) {
    *out = (param_list){0};
    for (size_t i = 0; i < job->params.count; i++)
        LIST_ADD(a, out, job->params.items[i]);
    for (size_t i = 0; given && i < given->count; i++) {
        const char *pair = given->items[i], *equals = strchr(pair, '=');
        if (!equals)
            return fail(err, INVALID, "--param takes NAME=VALUE, but \"%.100s\" has no =", pair);
        const char *name = text_trim(a, arena_strndup(a, pair, (size_t)(equals - pair)));
        size_t index;
        if (find_param(&index, a, job, name, err) != OK ||
            set_value(&out->items[index], a, equals + 1, err) != OK)
            return fail_within(err, "--param");
    }
    return OK;
}

status job_params_from_json(text_list *given, arena *a, json_t *object, error *err) {
    const char *name;
    json_t *value;
    json_object_foreach(object, name, value) {
        char number[64] = "";
        if (json_is_number(value) || json_is_boolean(value))
            json_dumpb(value, number, sizeof number - 1, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
        else if (!json_is_string(value))
            return fail(err, INVALID, "the parameter %.80s must be text, a number or a boolean",
                        name);
        LIST_ADD(a, given,
                 arena_printf(a, "%s=%s", name, *number ? number : json_string_value(value)));
    }
    return OK;
}
