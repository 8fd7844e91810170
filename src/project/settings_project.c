/* Takes the settings of a lake that the project file names. */
#include "project/settings.h"

#include "base/suggest.h"
#include "base/text.h"
#include "sql/secrets.h"

#include <string.h>
#include <unistd.h>

static status set_one(settings *s, option_slot *slot, const node *value, error *err) {
    const char *text;
    TRY(node_expand(&text, s->arena, value, err));
    slot->place = node_place(s->arena, value);
    return settings_set(s, slot, FROM_PROJECT, text, err);
}

/* `slot` and `value` may be NULL. */
static status set_unless_given(settings *s, option_slot *slot, const node *value, error *err) {
    if (!slot || !value || slot->source > FROM_PROJECT)
        return OK;
    const option_kind kind = slot->option->kind;
    if (value->kind != NODE_LIST || (kind != OPT_LIST && kind != OPT_STEPS))
        return set_one(s, slot, value, err);
    if (!value->entries.count) /* it would read as "none" and act as "all" */
        return node_fail(err, value, "the list is empty; add to it, or leave the key out");
    for (size_t i = 0; i < value->entries.count; i++)
        TRY(set_one(s, slot, value->entries.items[i].value, err));
    return OK;
}

static status read_group(settings *s, const option_spec *group, const node *map, error *err) {
    for (const option_spec *option = group; option->name; option++)
        for (option_slot *slot = s->slots; slot < s->slots_end; slot++)
            if (slot->option == option ||
                (slot->option->as_in_maintain && text_equal(slot->option->name, option->name)))
                TRY(set_unless_given(s, slot, node_get(map, project_key(s->arena, option)), err));
    return OK;
}

/* Reads a table's own value by the rules of the option whose field is `like`. */
static status read_like(void *field, settings *s, const void *like, const node *map, error *err) {
    const option_slot *model = settings_slot(s, like);
    if (!model)
        return OK;
    option_slot slot = {.option = model->option, .field = field};
    return set_unless_given(s, &slot, node_get(map, project_key(s->arena, slot.option)), err);
}

static status read_tables(settings *s, const node *tables, error *err) {
    for (size_t i = 0; tables && i < tables->entries.count; i++) {
        const node_entry *entry = &tables->entries.items[i];
        table_rule rule = {.target_file_bytes = NONE, .rewrite_threshold = (double)NONE};
        TRY(node_expand(&rule.pattern, s->arena, entry->key, err));
        TRY(read_like(&rule.target_file_bytes, s, &s->target_file_bytes, entry->value, err));
        TRY(read_like(&rule.rewrite_threshold, s, &s->rewrite_threshold, entry->value, err));
        LIST_ADD(s->arena, &s->table_rules, rule);
    }
    return OK;
}

static status read_lake(settings *s, const node *entry, error *err) {
    const char *address;
    TRY(node_expand(&address, s->arena, node_get(entry, "catalog"), err));
    s->lake_name = s->lake;
    s->lake = project_catalog(s->arena, &s->project, address);
    TRY(read_group(s, attach_options, entry, err));
    TRY(read_group(s, duckdb_options, entry, err));
    const option_slot *data_path = settings_slot(s, (const void *)&s->data_path);
    if (data_path && data_path->source == FROM_PROJECT)
        s->data_path = project_path(s->arena, &s->project, s->data_path);
    option_slot *repo = settings_slot(s, (const void *)&s->repo);
    TRY(set_unless_given(s, repo, node_get(entry, "repo"), err));
    if (repo && repo->source == FROM_PROJECT)
        s->repo = project_path(s->arena, &s->project, s->repo);
    TRY(read_group(s, maintain_options, node_get(entry, "maintain"), err));
    TRY(read_group(s, machine_options, node_get(entry, "maintain"), err));
    TRY(read_group(s, engine_options, node_get(entry, "maintain"), err));
    return read_tables(s, node_get(entry, "tables"), err);
}

/* In DUCKLAKE_DATABASE, a bare name may as well be on MotherDuck. */
static status check_for_slip(const settings *s, error *err) {
    const node *lakes = s->project.lakes;
    if (!lakes || settings_slot(s, (const void *)&s->lake)->source != FROM_FLAG ||
        strpbrk(s->lake, ":/.=") || access(s->lake, F_OK) == 0)
        return OK;
    suggestion close = {.typed = s->lake};
    for (size_t i = 0; i < lakes->entries.count; i++)
        suggestion_offer(&close, lakes->entries.items[i].key->text);
    return fail(err, INVALID, "\"%.100s\" is neither a file nor a lake of %s%s", s->lake,
                s->project.file,
                close.best ? arena_printf(s->arena, "; did you mean %s?", close.best) : "");
}

status settings_read_project(settings *s, error *err) {
    if (!settings_slot(s, (const void *)&s->project_file))
        return OK;
    TRY(project_read(&s->project, s->arena, s->project_file, err));
    if (!s->lake)
        return OK;
    const node *entry = node_get(s->project.lakes, s->lake);
    return entry ? read_lake(s, entry, err) : check_for_slip(s, err);
}

/* A relative path in a catalog starts where its writers run, which can only be guessed. */
status settings_check_data_path(const settings *s, const lake *l, error *err) {
    arena *a = s->arena;
    const option_slot *slot = settings_slot(s, (const void *)&s->data_path);
    const char *recorded = lake_get_option(l, NULL, "data_path");
    if (!slot || slot->source != FROM_PROJECT || !recorded || !*recorded)
        return OK;
    const char *folder =
        arena_printf(a, "%s%s", recorded, text_ends_with(recorded, "/") ? "" : "/");
    const char *const starts[] = {s->project.folder, "",
                                  l->catalog_file ? path_folder(a, l->catalog_file) : ""};
    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        const char *path = project_path(a, &(project){.folder = starts[i]}, folder);
        if (store_resolve(&path, a, l->store, path, err) == OK &&
            text_equal(path, bucket_path_normalize(a, l->data_path)))
            return OK;
    }
    return fail(err, INVALID,
                "%s: data_path is %s, but the catalog records %s; correct or remove data_path, or "
                "give --data-path if the files have really moved",
                slot->place, l->data_path, recorded);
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
    return OK;
}

storage_settings settings_storage(const settings *s) {
    return (storage_settings){.rules = s->project.storage, .find_secret = find_secret};
}
