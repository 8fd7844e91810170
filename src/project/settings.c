/* Decides which source gives each setting, and checks the rules that span several. */
#include "project/settings.h"

#include "base/clock.h"
#include "base/text.h"
#include "os/machine.h"
#include "project/arguments.h"
#include "sql/duckdb/extras.h"
#include "sql/duckdb/secrets.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define SHORTEST_SAFE_WINDOW_US HOUR_US

static bool is_given(const option_slot *slot) {
    return slot->source > FROM_POLICY;
}

option_slot *settings_slot(const settings *s, const void *field) {
    for (option_slot *slot = s->slots; slot < s->slots_end; slot++)
        if (slot->field == field)
            return slot;
    return NULL;
}

option_slot *settings_slot_like(const settings *s, const option_spec *option) {
    for (option_slot *slot = s->slots; slot < s->slots_end; slot++)
        if (slot->option == option ||
            (slot->option->as_in_maintain && text_equal(slot->option->name, option->name)))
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
    if (slot && slot->source == FROM_ENVIRONMENT && !node_get(s->project.lakes, s->lake) &&
        !strpbrk(s->lake, ":/.") &&
        (stat(s->lake, &info) == 0 ? S_ISDIR(info.st_mode) : errno == ENOENT))
        s->lake = arena_printf(s->arena, "md:%s", s->lake);
}

status settings_check_window(const settings *s, const rule *r, error *err) {
    const option_slot slot = {.option = r->option, .source = r->source, .place = r->place};
    if (s->no_writers || r->option->kind != OPT_WINDOW || !settings_in_use(s, &slot) ||
        r->value.number >= SHORTEST_SAFE_WINDOW_US)
        return OK;
    return fail(err, INVALID,
                "%s%s%s: \"%.200s\" is under one hour, which endangers open transactions; "
                "give a longer --%s, or --no-writers if nothing else uses the lake",
                settings_origin(s, &slot), r->tables ? " for " : "", r->tables ? r->tables : "",
                r->typed, r->option->name);
}

static status check_windows(const settings *s, error *err) {
    for (option_slot *slot = s->slots; slot < s->slots_end; slot++)
        if (slot->option->kind == OPT_WINDOW)
            TRY(settings_check_window(s,
                                      &(rule){.option = slot->option,
                                              .source = slot->source,
                                              .typed = slot->typed,
                                              .place = slot->place,
                                              .value.number = *(const int64_t *)slot->field},
                                      err));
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

static void make_slots(settings *s, arena *a, const option_set *options) {
    *s = (settings){.arena = a};
    if (options->assumes_maintenance) { /* as no step runs, no window is too short */
        s->steps = ~0U;
        s->no_writers = true;
    }
    const option_list rows = option_set_rows(s->arena, options);
    s->own = options->own_bytes ? arena_alloc(s->arena, 1, options->own_bytes) : NULL;
    s->slots = s->slots_end = NEW_ARRAY(s->arena, option_slot, rows.count);
    for (size_t i = 0; i < rows.count; i++) {
        const option_spec *option = rows.items[i];
        char *base = option->own ? s->own : (void *)s;
        *s->slots_end++ = (option_slot){.option = option, .field = base + option->field};
    }
}

status settings_read_catalog(settings *s, const lake *l, error *err) {
    for (option_slot *slot = s->slots; slot < s->slots_end; slot++) {
        const option_spec *option = slot->option;
        if (!option->catalog_key || slot->source > FROM_CATALOG || !settings_in_use(s, slot))
            continue;
        const char *text = present(s->arena, lake_get_option(l, NULL, option->catalog_key));
        if (text && settings_set(s, slot, FROM_CATALOG, text, err) != OK)
            return fail(err, INVALID, "%s, by the lake's set_option or in --%s", err->message,
                        option->name);
    }
    return check_windows(s, err);
}

/* After the flags, the weaker sources in turn. `p` is NULL to read the project file. */
static status complete(settings *s, const project *p, error *err) {
    for (option_slot *slot = s->slots; slot < s->slots_end; slot++)
        if (!is_given(slot))
            TRY(read_variable(s, slot, err));
    if (p)
        s->project = *p;
    else if (settings_slot(s, (const void *)&s->project_file))
        TRY(project_read(&s->project, s->arena, s->project_file, err));
    complete_motherduck_name(s);
    TRY(settings_read_entry(s, err));
    for (option_slot *slot = s->slots; slot < s->slots_end; slot++)
        if (!is_given(slot))
            TRY(read_default(s, slot, err));
    const machine_limits machine = machine_measure();
    fit(s, &s->threads, machine.cpus);
    fit(s, &s->memory_bytes, machine.memory_bytes / 2);
    TRY(check_duckdb(s, err));
    return check_windows(s, err);
}

status settings_read(settings *out, arena *a, const option_set *options, int count,
                     const char *const *arguments, error *err) {
    make_slots(out, a, options);
    TRY(arguments_read(out, count, arguments, err));
    if (out->verbose && out->quiet)
        return fail(err, INVALID, "--verbose and --quiet contradict each other; give one of them");
    return complete(out, NULL, err);
}

static status set_value(settings *s, const option_value *value, error *err) {
    for (option_slot *slot = s->slots; slot < s->slots_end; slot++) {
        if (text_equal(slot->option->name, value->name) ||
            text_equal(project_key(s->arena, slot->option), value->name)) {
            slot->place = value->place;
            return settings_set(s, slot, FROM_FLAG, value->text, err);
        }
    }
    return fail(err, INVALID, "%s%sthere is no option \"%.100s\"", value->place ? value->place : "",
                value->place ? ": " : "", value->name);
}

status settings_make(settings *out, arena *a, const option_set *options, const project *p,
                     const char *lake_name, const option_values *values, error *err) {
    make_slots(out, a, options);
    if (lake_name)
        TRY(set_value(out, &(option_value){.name = "lake", .text = lake_name}, err));
    for (size_t i = 0; values && i < values->count; i++)
        TRY(set_value(out, &values->items[i], err));
    return complete(out, p, err);
}

status settings_derive(settings *out, const settings *from, const option_set *options,
                       const option_values *values, error *err) {
    make_slots(out, from->arena, options);
    out->observer = from->observer;
    for (const option_slot *given = from->slots; given < from->slots_end; given++) {
        option_slot *slot = settings_slot_like(out, given->option);
        if (slot && given->source == FROM_FLAG && !given->option->own)
            TRY(settings_set(out, slot, FROM_FLAG, given->typed, err));
    }
    for (size_t i = 0; values && i < values->count; i++)
        TRY(set_value(out, &values->items[i], err));
    return complete(out, &from->project, err);
}

static void read_azure_secret(storage_rule *out, arena *a, const sql_secret *secret) {
    out->account = sql_secret_value(a, secret, "account_name");
    out->connection_string = sql_secret_value(a, secret, "connection_string");
    out->access_token = sql_secret_value(a, secret, "access_token");
    out->tenant_id = sql_secret_value(a, secret, "tenant_id");
    out->client_id = sql_secret_value(a, secret, "client_id");
    out->client_secret = sql_secret_value(a, secret, "client_secret");
    if (strstr(secret->fields, ";provider=managed_identity;") &&
        !sql_secret_value(a, secret, "object_id") && !sql_secret_value(a, secret, "resource_id"))
        out->role = "managed";
    if (!out->connection_string && !out->access_token && !out->client_secret && !out->role)
        out->problem = arena_printf(
            a, "only DuckDB can use %s, which holds no connection string, token or client secret",
            out->source);
}

static status find_secret(storage_rule *out, arena *a, const char *path, error *err) {
    sql_secret secret;
    TRY(sql_find_secret(&secret, a, path, err));
    *out = (storage_rule){.prefix = secret.scope,
                          .source = arena_printf(a, "DuckDB's secret \"%s\"", secret.name),
                          .key_id = sql_secret_value(a, &secret, "key_id"),
                          .secret = sql_secret_value(a, &secret, "secret"),
                          .session_token = sql_secret_value(a, &secret, "session_token"),
                          .region = sql_secret_value(a, &secret, "region"),
                          .endpoint = sql_secret_value(a, &secret, "endpoint"),
                          .url_style = sql_secret_value(a, &secret, "url_style"),
                          .kms_key_id = sql_secret_value(a, &secret, "kms_key_id"),
                          .requester_pays = sql_secret_value(a, &secret, "requester_pays"),
                          .use_ssl = sql_secret_value(a, &secret, "use_ssl")};
    if (bucket_path_is_azure(path))
        read_azure_secret(out, a, &secret);
    return OK;
}

storage_settings settings_storage(const settings *s) {
    return (storage_settings){.rules = s->project.storage, .find_secret = find_secret};
}
