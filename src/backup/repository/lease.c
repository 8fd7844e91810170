/* Leases, named leases/KIND.ID.HOST.PID. */
#include "backup/repository/lease.h"

#include "backup/repository/layout.h"
#include "base/crypto.h"
#include "base/text.h"
#include "os/machine.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *const kind_names[LEASE_KINDS] = {"backup", "prune", "remove", "ended"};

/* Equal only for processes that see one another's ids. */
static const char *this_host(arena *a) {
    const char *name = machine_name(a, '\n');
    name = name ? name : crypto_uuid(a);
    return arena_printf(a, "%016" PRIx64, crypto_hash64(name, strlen(name)));
}

typedef struct lease_listing {
    arena *arena;
    const char *host;
    lease_list *leases;
} lease_listing;

static status note_lease(void *context, const store_object *object, error *err) {
    (void)err;
    const lease_listing *listing = context;
    char *rest = arena_strdup(listing->arena, path_name(object->path));
    const char *kind = strsep(&rest, "."), *id = strsep(&rest, "."), *host = strsep(&rest, ".");
    int64_t time_us;
    if (!rest || !backup_id_time(&time_us, id))
        return OK;
    for (lease_kind k = 0; k < LEASE_KINDS; k++) {
        if (!text_equal(kind, kind_names[k]))
            continue;
        const int64_t length_us = k == LEASE_BACKUP ? BACKUP_LEASE_US : PRUNE_LEASE_US;
        const bool live =
            clock_now_us() - object->modified_us < length_us &&
            !(text_equal(host, listing->host) && machine_lacks_process(strtoll(rest, NULL, 10)));
        LIST_ADD(listing->arena, listing->leases,
                 (lease){k, id, arena_strdup(listing->arena, object->path), live});
    }
    return OK;
}

status lease_read_all(lease_list *out, arena *a, repository *r, error *err) {
    *out = (lease_list){0};
    TRY(repository_list(r, "leases/", note_lease, &(lease_listing){a, this_host(a), out}, err));
    hash_set ended = {.arena = a};
    for (size_t i = 0; i < out->count; i++)
        if (out->items[i].kind == LEASE_ENDED)
            hash_set_add(&ended, hash_text(out->items[i].id));
    for (size_t i = 0; i < out->count; i++)
        if (hash_set_has(&ended, hash_text(out->items[i].id)))
            out->items[i].live = false;
    return OK;
}

bool lease_names_backup(const lease_list *leases, const char *id) {
    for (size_t i = 0; i < leases->count; i++)
        if (leases->items[i].kind != LEASE_ENDED && text_equal(leases->items[i].id, id))
            return true;
    return false;
}

status lease_take(lease *out, arena *a, repository *r, lease_kind kind, const char *id,
                  error *err) {
    const char *path = arena_printf(a, "%sleases/%s.%s.%s.%ld", r->path, kind_names[kind], id,
                                    this_host(a), (long)getpid());
    *out = (lease){kind, id, path, true};
    return sealed_write(r, path, json_pack("{si}", "format", REPOSITORY_FORMAT), err);
}

/* One that cannot be ended runs out. */
void lease_end(repository *r, const lease *held) {
    error ignored;
    if (!held->path || repository_remove(r, held->path, &ignored) == OK)
        return;
    SCRATCH(a);
    lease ended;
    (void)lease_take(&ended, a, r, LEASE_ENDED, held->id, &ignored);
}
