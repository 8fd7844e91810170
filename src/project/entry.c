/* Finds the project's entry for a lake, by its name or by an address that means the same catalog,
 * and takes its settings and its rules. */
#include "project/settings.h"

#include "base/text.h"
#include "sql/same_catalog.h"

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
        TRY(set_unless_given(s, settings_slot_like(s, option),
                             node_get(map, project_key(s->arena, option)), err));
    return OK;
}

/* Spells the map of a row_ttl as one text, which is how a lake stores it. */
static status expand_ttl(const char **text, arena *a, const node *map, error *err) {
    if (map->kind == NODE_TEXT)
        return node_expand(text, a, map, err);
    TRY(node_check_keys(map, (const char *const[]){"column", "age", NULL}, "row_ttl", err));
    const char *column, *age;
    TRY(node_expand(&column, a, node_get(map, "column"), err));
    TRY(node_expand(&age, a, node_get(map, "age"), err));
    if (!column || !*column || !age || !*age)
        return node_fail(err, map, "row_ttl needs a column and an age: {column: ts, age: 90d}");
    *text = arena_printf(a, "%s on %s", age, column);
    return OK;
}

/* A rule that the command has no use for need not be sound, nor its variables set. */
static status read_rule(settings *s, rule r, const node *map, error *err) {
    const node *value = node_get(map, project_key(s->arena, r.option));
    if (!value)
        return OK;
    r.source = FROM_PROJECT;
    r.place = node_place(s->arena, value);
    status result = r.option->kind == OPT_TTL ? expand_ttl(&r.typed, s->arena, value, err)
                                              : node_expand(&r.typed, s->arena, value, err);
    if (result == OK && r.option->kind == OPT_TEXT && *r.typed)
        r.typed = project_path(s->arena, &s->project, r.typed);
    if (result == OK && (result = rule_parse(&r, s->arena, err)) == OK)
        LIST_ADD(s->arena, &s->entry_rules, r);
    if (r.option->rule == RULE_OF_ROWS) /* whatever reckons with maintenance has this window */
        return settings_slot(s, &s->expire_us) ? result : OK;
    const option_slot *slot = settings_slot_like(s, r.option);
    return slot && (r.tables || slot->source <= FROM_PROJECT) ? result : OK;
}

static status read_rules(settings *s, const node *entry, error *err) {
    const option_list options = rule_options(s->arena);
    const node *tables = node_get(entry, "tables"), *maintain = node_get(entry, "maintain");
    for (size_t i = 0; i < options.count; i++) {
        rule r = {.option = options.items[i]};
        for (size_t k = 0; tables && k < tables->entries.count; k++) {
            TRY(node_expand(&r.tables, s->arena, tables->entries.items[k].key, err));
            if (!*r.tables)
                return node_fail(err, tables->entries.items[k].key, "give a table or a pattern");
            TRY(read_rule(s, r, tables->entries.items[k].value, err));
        }
        r.tables = NULL;
        r.of_run = r.option->rule == RULE_OF_TABLES && node_get(maintain, "table");
        TRY(read_rule(s, r, r.option == repo_options ? entry : maintain, err));
    }
    return OK;
}

static status read_lake(settings *s, const node *entry, error *err) {
    TRY(read_group(s, attach_options, entry, err));
    TRY(read_group(s, duckdb_options, entry, err));
    const option_slot *data_path = settings_slot(s, (const void *)&s->data_path);
    if (data_path && data_path->source == FROM_PROJECT)
        s->data_path = project_path(s->arena, &s->project, s->data_path);
    option_slot *repo = settings_slot(s, (const void *)&s->repo);
    TRY(set_unless_given(s, repo, node_get(entry, "repo"), err));
    if (repo && repo->source == FROM_PROJECT)
        s->repo = project_path(s->arena, &s->project, s->repo);
    const option_spec *const groups[] = {maintain_options, machine_options, engine_options,
                                         wait_options};
    for (size_t i = 0; i < COUNT_OF(groups); i++)
        TRY(read_group(s, groups[i], node_get(entry, "maintain"), err));
    return read_rules(s, entry, err);
}

static status read_catalog(const char **address, const settings *s, const node *entry, error *err) {
    TRY(node_expand(address, s->arena, node_get(entry, "catalog"), err));
    *address = project_catalog(s->arena, &s->project, *address);
    return OK;
}

/* An entry whose variables are not set means no lake here. The stored policy stands in for it. */
static bool means_lake(const settings *s, const node *entry) {
    const char *address, *schema;
    error ignored;
    return read_catalog(&address, s, entry, &ignored) == OK &&
           node_expand(&schema, s->arena, node_get(entry, "metadata_schema"), &ignored) == OK &&
           sql_same_catalog(s->lake, s->metadata_schema, address, schema);
}

static status find_by_address(const node **found, settings *s, error *err) {
    const node *lakes = s->project.lakes;
    for (size_t i = 0; lakes && i < lakes->entries.count; i++) {
        const node_entry *entry = &lakes->entries.items[i];
        if (!means_lake(s, entry->value))
            continue;
        if (*found)
            return node_fail(err, entry->key,
                             "the address means both %s and %s, whose rules may differ; give one "
                             "of those names",
                             s->lake_name, entry->key->text);
        *found = entry->value;
        s->lake_name = entry->key->text;
    }
    return OK;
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

status settings_read_entry(settings *s, error *err) {
    if (!s->lake)
        return OK;
    const node *entry = node_get(s->project.lakes, s->lake);
    if (entry) {
        s->lake_name = s->lake;
        TRY(read_catalog(&s->lake, s, entry, err));
    } else {
        TRY(find_by_address(&entry, s, err));
    }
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
            text_equal(store_respell(a, l->store, path, l->data_path),
                       bucket_path_normalize(a, l->data_path)))
            return OK;
    }
    return fail(err, INVALID,
                "%s: data_path is %s, but the catalog records %s; correct or remove data_path, or "
                "give --data-path if the files have really moved",
                slot->place, l->data_path, recorded);
}
