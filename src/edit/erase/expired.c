/* Finds what is left of an expired table, and makes a file's fields stand in for its columns. */
#include "edit/erase/expired.h"

#include "backup/draft.h"
#include "base/path.h"
#include "base/stop.h"
#include "base/text.h"
#include "lake/files/inventory.h"
#include "lake/history/lineage.h"

#include <string.h>
#include <strings.h>

const char *expired_folder(arena *a, const char *table) {
    char *folder = arena_printf(a, "%s/", table);
    for (char *dot = folder; (dot = strchr(dot, '.'));)
        *dot = '/';
    return folder;
}

expired_owner expired_owner_of(const char *inside, const char *table) {
    if (!inside)
        return EXPIRED_NONE;
    size_t depth = 0, bytes = 0; /* of the folders above any partition's */
    for (const char *end; *(end = inside + bytes + strcspn(inside + bytes, "/=")) == '/'; depth++)
        bytes = (size_t)(end - inside) + 1;
    SCRATCH(a);
    if (strcasecmp(arena_strndup(a, inside, bytes), expired_folder(a, table)) == 0)
        return EXPIRED_NAMESAKE;
    return depth == 2 ? EXPIRED_UNKNOWN : EXPIRED_NONE;
}

/* False if it has a type that dredge cannot read. The root only goes without such fields. */
static bool read_field(column *out, arena *a, const parquet_field *field, bool is_root) {
    const char *type = field->shape == PARQUET_STRUCT ? "struct"
                       : field->shape == PARQUET_LIST ? "list"
                       : field->shape == PARQUET_MAP  ? "map"
                                                      : field->type;
    *out = (column){.id = field->id,
                    .name = arena_strdup(a, field->name),
                    .type = arena_strdup(a, type),
                    .children = NEW_ARRAY(a, column, field->child_count)};
    for (size_t i = 0; i < field->child_count; i++) {
        if (read_field(&out->children[out->child_count], a, &field->children[i], false))
            out->child_count++;
        else if (!is_root)
            return false;
    }
    error ignored;
    return type && (is_root || field->id != NONE) && column_check(out, true, &ignored) == OK;
}

status expired_condition(condition **out, arena *a, const parquet_footer *footer, const char *where,
                         error *err) {
    column *root = NEW(a, column);
    if (!read_field(root, a, &footer->root, true))
        return fail(err, UNSUPPORTED, "it has no column that dredge can read");
    table_layout *layout = NEW(a, table_layout);
    layout->arena = a;
    LIST_ADD(a, &layout->eras, (column_era){.columns = root});
    return condition_open(out, a, layout, "--where", where, err);
}

typedef struct evidence {
    arena *arena;
    const erase_request *request;
    const char *table;  /* once anything is found */
    bool fits;          /* the condition fits some of it */
    const char *misfit; /* why it does not fit some; or NULL */
} evidence;

/* What cannot be read proves nothing here. The search that follows deals with it. */
static status weigh(evidence *found, status opened, const error *err) {
    found->fits |= opened == OK;
    if (opened == INVALID && !found->misfit)
        found->misfit = arena_strdup(found->arena, err->message);
    return opened == INTERRUPTED ? opened : OK;
}

static status try_backup(evidence *found, repository *r, const backup_manifest *backup,
                         error *err) {
    SCRATCH(a);
    lake *draft;
    int64_list ids;
    const char *name;
    if (backup_open_draft(&draft, a, r, backup, err) != OK)
        return err->code == INTERRUPTED ? INTERRUPTED : FAILED;
    TRY(lake_load_tables(draft, err));
    TRY(lake_find_namesakes(&ids, &name, a, draft, found->request->table, err));
    found->table = arena_strdup(found->arena, name);
    const lake_table *newest = lake_find_table(draft, ids.items[ids.count - 1]);
    if (!newest)
        return NOT_FOUND;
    table_layout *layout;
    condition *c;
    TRY(lake_read_layout(&layout, a, draft, newest, err));
    return condition_open(&c, a, layout, "--where", found->request->where, err);
}

static status look_in_backups(evidence *found, repository *r, error *err) {
    SCRATCH(a);
    manifest_list backups;
    TRY(repository_backups(&backups, a, r, err));
    for (size_t i = backups.count; i-- > 0 && !found->fits;) {
        TRY(stop_check(err));
        TRY(weigh(found, try_backup(found, r, &backups.items[i], err), err));
    }
    return OK;
}

static status try_file(const evidence *found, lake *l, const store_object *object, error *err) {
    SCRATCH(a);
    store_file fetched = {.path = object->path, .bytes = object->bytes};
    parquet_footer footer;
    condition *c;
    TRY(store_fetch(l->store, a, &fetched, 1, err));
    if (parquet_read_footer(&footer, a, fetched.local, NULL, err) != OK)
        return FAILED;
    return expired_condition(&c, a, &footer, found->request->where, err);
}

static status look_in_folder(evidence *found, lake *l, error *err) {
    SCRATCH(a);
    const char *table = found->table ? found->table : found->request->table;
    if (!strchr(table, '.'))
        table = arena_printf(found->arena, "main.%s", table);
    inventory *listing;
    TRY(inventory_open(&listing, a, l, err));
    for (inventory_file file; !found->fits && inventory_next(&file, listing);) {
        const char *path = file.object.path;
        if (file.folder || file.author == AUTHOR_UNKNOWN || !text_starts_with(path, l->data_path) ||
            expired_owner_of(path + strlen(l->data_path), table) != EXPIRED_NAMESAKE)
            continue;
        TRY(stop_check(err));
        found->table = table;
        if (!strstr(path_name(path), "-delete."))
            TRY(weigh(found, try_file(found, l, &file.object, err), err));
    }
    return OK;
}

status expired_find_table(const char **table, arena *a, lake *l, const repository_set *repositories,
                          const erase_request *request, error *err) {
    evidence found = {.arena = a, .request = request};
    for (size_t i = 0; i < repositories->count && !found.fits; i++)
        TRY(look_in_backups(&found, repositories->items[i], err));
    if (!found.fits)
        TRY(look_in_folder(&found, l, err));
    *table = found.table;
    return found.misfit && !found.fits ? fail(err, INVALID, "%s", found.misfit) : OK;
}
