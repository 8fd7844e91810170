/* Resolves paths a folder at a time. The cache is bounded, since a partitioned lake can have as
 * many folders as files. */
#include "lake/files/locator.h"

#include "base/crypto.h"
#include "base/hash_set.h"
#include "base/path.h"
#include "base/text.h"
#include "lake/files/data_path.h"

#include <string.h>

enum {
    CACHE_SLOTS = 4096,
    CACHE_MOST_FOLDERS = 4 * CACHE_SLOTS /* stored before it starts afresh */
};

typedef struct known_folder {
    const char *path;
    const char *inside, *doubt; /* as in lake_place */
    bool owner_known;
    const table_folder *owner;
} known_folder;

struct locator {
    arena *arena;
    lake *lake;
    const char *root; /* the resolved data path */
    bool indexed;
    LIST(table_folder) table_folders; /* by identity */
    arena cache;
    size_t cached;
    known_folder slots[CACHE_SLOTS];
};

status locator_open(locator **out, arena *a, lake *l, error *err) {
    locator *loc = NEW(a, locator);
    loc->arena = a;
    loc->lake = l;
    arena_adopt(a, &loc->cache);
    *out = loc;
    return store_resolve(&loc->root, a, l->store, l->data_path, err);
}

static bool shares_storage(const locator *loc, const char *path) {
    return store_traits_of(path)->mounted == store_traits_of(loc->root)->mounted;
}

/* A `..` survives resolution below a missing folder, or in a key. */
static bool climbs(const char *relative) {
    return text_starts_with(relative, "../") || strstr(relative, "/../") != NULL;
}

static void resolve_folder(locator *loc, known_folder *folder) {
    if (!shares_storage(loc, folder->path))
        return;
    error err;
    const char *resolved;
    const char *path = *folder->path ? folder->path : "./";
    if (store_resolve(&resolved, &loc->cache, loc->lake->store, path, &err) != OK) {
        folder->doubt = arena_strdup(&loc->cache, err.message);
        return;
    }
    resolved = store_respell(&loc->cache, loc->lake->store, resolved, loc->root);
    if (text_starts_with(resolved, loc->root) && !climbs(resolved + strlen(loc->root)))
        folder->inside = resolved + strlen(loc->root);
}

/* Valid until the next call. */
static known_folder *find_folder(locator *loc, const char *path) {
    const size_t bytes = (size_t)(path_name(path) - path);
    known_folder *slot = &loc->slots[crypto_hash64(path, bytes) % CACHE_SLOTS];
    if (slot->path && strncmp(slot->path, path, bytes) == 0 && slot->path[bytes] == '\0')
        return slot;
    if (++loc->cached > CACHE_MOST_FOLDERS) {
        arena_free(&loc->cache);
        memset(loc->slots, 0, sizeof loc->slots);
        loc->cached = 1;
    }
    *slot = (known_folder){.path = arena_strndup(&loc->cache, path, bytes)};
    resolve_folder(loc, slot);
    return slot;
}

lake_place locator_place(locator *loc, arena *a, const char *path) {
    const known_folder *folder = find_folder(loc, path);
    const char *name = path_name(path);
    lake_place place = {.path = path,
                        .doubt = arena_strdup(a, folder->doubt),
                        .floats = lake_path_floats(loc->lake, path)};
    if (folder->inside && *name && !path_is_dots(name))
        place.inside = arena_printf(a, "%s%s", folder->inside, name);
    return place;
}

lake_place locator_identify(locator *loc, arena *a, const char *path) {
    lake_place place = locator_place(loc, a, path);
    error err;
    place.identified =
        store_identify(&place.identity, &place.exists, loc->lake->store, path, &err) == OK;
    if (!place.identified && place.inside)
        place.doubt = arena_strdup(a, err.message);
    return place;
}

/* A folder that is missing is known by its path, so that is brought to one spelling first. */
static bool identify_folder(uint64_t *identity, locator *loc, const char *path) {
    SCRATCH(a);
    error err;
    bool exists;
    const char *resolved;
    return shares_storage(loc, path) &&
           store_resolve(&resolved, a, loc->lake->store, path, &err) == OK &&
           store_identify(identity, &exists, loc->lake->store, resolved, &err) == OK;
}

typedef struct table_home {
    uint64_t identity;
    const lake_table *table;
} table_home;

static int compare_homes(const void *left, const void *right) {
    const table_home *x = left, *y = right;
    if (x->identity != y->identity)
        return COMPARE(x->identity, y->identity);
    if (x->table->dropped != y->table->dropped)
        return COMPARE(x->table->dropped, y->table->dropped);
    return COMPARE(y->table->id, x->table->id);
}

static void index_tables(locator *loc) {
    LIST(table_home) homes = {0};
    for (size_t i = 0; i < loc->lake->tables.count; i++) {
        table_home home = {.table = &loc->lake->tables.items[i]};
        if (home.table->folder && identify_folder(&home.identity, loc, home.table->folder))
            LIST_ADD(loc->arena, &homes, home);
    }
    LIST_SORT(&homes, compare_homes);
    for (size_t i = 0; i < homes.count; i++) {
        if (i == 0 || homes.items[i].identity != homes.items[i - 1].identity)
            LIST_ADD(loc->arena, &loc->table_folders,
                     (table_folder){.identity = homes.items[i].identity,
                                    .index = loc->table_folders.count});
        table_folder *folder = &loc->table_folders.items[loc->table_folders.count - 1];
        LIST_ADD(loc->arena, &folder->tables, homes.items[i].table);
    }
    loc->indexed = true;
}

static int compare_folder_identity(const void *folder, const void *identity) {
    return COMPARE(((const table_folder *)folder)->identity, *(const uint64_t *)identity);
}

/* Shortens `folder` as it climbs. */
static const table_folder *find_owner(locator *loc, char *folder) {
    uint64_t identity;
    while (*folder && identify_folder(&identity, loc, folder)) {
        const size_t at = LIST_LOWER_BOUND(&loc->table_folders, &identity, compare_folder_identity);
        if (at < loc->table_folders.count && loc->table_folders.items[at].identity == identity)
            return &loc->table_folders.items[at];
        folder[strlen(folder) - 1] = '\0';
        const char *name = path_name(folder);
        if (!strchr(name, '='))
            break;
        folder[name - folder] = '\0';
    }
    return NULL;
}

const table_folder *locator_owner(locator *loc, const char *path) {
    if (!loc->indexed)
        index_tables(loc);
    known_folder *folder = find_folder(loc, path);
    if (!folder->owner_known) {
        folder->owner = find_owner(loc, arena_strdup(&loc->cache, folder->path));
        folder->owner_known = true;
    }
    return folder->owner;
}

static int64_t text_key(const char *text) {
    return (int64_t)hash_text(text);
}

/* The path counts too, because a file that is replaced between two looks changes its identity. */
void place_set_add(place_set *set, arena *a, const lake_place *place) {
    if (place->inside)
        LIST_ADD(a, &set->keys, text_key(place->inside));
    if (place->identified)
        LIST_ADD(a, &set->keys, (int64_t)place->identity);
    if (!place->identified || place->floats) {
        LIST_ADD(a, &set->keys, text_key(path_name(place->path)));
        set->has_names = true;
    }
}

void place_set_seal(place_set *set) {
    LIST_SORT(&set->keys, compare_int64);
}

static bool has_key(const place_set *set, int64_t key) {
    const size_t at = LIST_LOWER_BOUND(&set->keys, &key, compare_int64);
    return at < set->keys.count && set->keys.items[at] == key;
}

bool place_set_has(const place_set *set, const lake_place *place) {
    if (set->keys.count == 0)
        return false;
    return (place->identified && has_key(set, (int64_t)place->identity)) ||
           (place->inside && has_key(set, text_key(place->inside))) ||
           (set->has_names && has_key(set, text_key(path_name(place->path))));
}
