/* Reads `shares`. Nothing that is left out or left empty ever stands for "everything". */
#include "project/share.h"

#include "base/text.h"

#include <string.h>

static status check_table(const node_entry *table, error *err) {
    TRY(node_check_keys(table->value, (const char *const[]){"columns", "where", NULL},
                        "a table of a share", err));
    const node *columns = node_get(table->value, "columns");
    const node *where = node_get(table->value, "where");
    if (!columns ||
        !(columns->kind == NODE_LIST ? columns->entries.count > 0 : text_equal(columns->text, "*")))
        return node_fail(err, columns ? columns : table->key,
                         "give this table columns: a list like [id, name], or \"*\" for all");
    for (size_t i = 0; i < columns->entries.count; i++)
        if (columns->entries.items[i].value->kind != NODE_TEXT)
            return node_fail(err, columns->entries.items[i].value,
                             "a column is a name or an expression; put it in quotes");
    if (where && where->kind != NODE_TEXT)
        return node_fail(err, where, "where takes one condition; leave it out to share all rows");
    return OK;
}

static status check_lake_name(const project *p, const node_entry *share, const char *key,
                              error *err) {
    const node *name = node_get(share->value, key);
    if (!name || name->kind != NODE_TEXT || !node_get(p->lakes, name->text))
        return node_fail(err, name ? name : share->key, "a share's `%s` must name one of `lakes`",
                         key);
    return OK;
}

static status check_share(const project *p, size_t at, error *err) {
    const node_entry *share = &p->shares->entries.items[at];
    TRY(node_check_keys(share->value, (const char *const[]){"from", "to", "key", "tables", NULL},
                        "a share", err));
    TRY(check_lake_name(p, share, "from", err));
    TRY(check_lake_name(p, share, "to", err));
    const node *to = node_get(share->value, "to"), *tables = node_get(share->value, "tables");
    for (size_t i = 0; i < at; i++)
        if (text_equal(to->text, node_get(p->shares->entries.items[i].value, "to")->text))
            return node_fail(err, to, "another share has this target; give each a lake of its own");
    if (!tables || tables->kind != NODE_MAP)
        return node_fail(err, tables ? tables : share->key,
                         "a share needs tables, like {orders: {columns: [id, total]}}");
    for (size_t i = 0; i < tables->entries.count; i++)
        TRY(check_table(&tables->entries.items[i], err));
    return OK;
}

status shares_check(const project *p, error *err) {
    TRY(node_expect(p->shares, NODE_MAP, "shares", err));
    for (size_t i = 0; p->shares && i < p->shares->entries.count; i++)
        TRY(check_share(p, i, err));
    return OK;
}

status share_find(const node **out, const project *p, const char *name, error *err) {
    *out = node_get(p->shares, name);
    if (*out)
        return OK;
    suggestion close = {.typed = name};
    for (size_t i = 0; p->shares && i < p->shares->entries.count; i++)
        suggestion_offer(&close, p->shares->entries.items[i].key->text);
    return fail(err, INVALID, "%s has no share \"%.100s\"; %s%s%s", p->file, name,
                close.best ? "did you mean " : "add it under `shares`",
                close.best ? close.best : "", close.best ? "?" : "");
}

static status read_text(share_text *out, arena *a, const node *n, error *err) {
    out->place = n ? node_place(a, n) : NULL;
    return node_expand(&out->text, a, n, err);
}

static status read_key(const char **key, arena *a, const node *n, error *err) {
    if (node_expand(key, a, n, err) == OK)
        return OK;
    const bool is_variable =
        n->text && text_starts_with(n->text, "${") && strcspn(n->text, "}") + 1 == strlen(n->text);
    return node_fail(err, n, "the key%s%s is unset, empty or not text; nothing was published",
                     is_variable ? " " : "", is_variable ? n->text : "");
}

status share_read(share_spec *out, arena *a, const project *p, const char *name, error *err) {
    const node *share;
    TRY(share_find(&share, p, name, err));
    *out = (share_spec){
        .name = name, .from = node_get(share, "from")->text, .to = node_get(share, "to")->text};
    TRY(read_key(&out->key, a, node_get(share, "key"), err));
    const node *tables = node_get(share, "tables");
    for (size_t i = 0; i < tables->entries.count; i++) {
        const node_entry *entry = &tables->entries.items[i];
        share_table table = {0};
        TRY(read_text(&table.name, a, entry->key, err));
        TRY(read_text(&table.where, a, node_get(entry->value, "where"), err));
        const node *columns = node_get(entry->value, "columns");
        for (size_t k = 0; k < columns->entries.count; k++) {
            share_text item;
            TRY(read_text(&item, a, columns->entries.items[k].value, err));
            LIST_ADD(a, &table.columns, item);
        }
        LIST_ADD(a, &out->tables, table);
    }
    return OK;
}
