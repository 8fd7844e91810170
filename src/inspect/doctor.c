/* The trials of `dredge doctor`, in the order in which each needs the one before. */
#include "inspect/doctor.h"

#include "base/clock.h"
#include "base/crypto.h"
#include "base/text.h"
#include "base/units.h"
#include "lake/catalog/format.h"
#include "lake/catalog/upkeep.h"
#include "lake/files/data_path.h"
#include "store/probe.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const char own_compute_prefix[] = "__ducklake_metadata_";
static const char probe_text[] = "Written by dredge doctor, and safe to delete.\n";
static const int64_t slow_request_us = 100 * MILLISECOND_US;

typedef struct doctor {
    arena *arena;
    diagnosis diagnosis;
    lake *lake;
    bool local, adds_indexes;
} doctor;

static void note(doctor *d, const char *name, trial_verdict verdict, const char *detail,
                 const char *remedy) {
    LIST_ADD(d->arena, &d->diagnosis.trials,
             (trial){name, verdict, arena_strdup(d->arena, detail), remedy});
}

static void note_refusal(doctor *d, const char *name, const error *err, const char *action) {
    if (bucket_path_is_azure(d->lake->data_path))
        action = "the role Storage Blob Data Contributor";
    note(d, name, TRIAL_FAILED, err->message,
         d->local ? arena_printf(d->arena, "Let this user %s in %s.", name, d->lake->data_path)
                  : arena_printf(d->arena, "Grant %s on %s to these credentials.", action,
                                 d->lake->data_path));
}

/* The database's name, without any parameters, or NULL if the lake is not on MotherDuck. */
static const char *motherduck_name(arena *a, const char *address) {
    address = text_trim(a, address);
    if (strncasecmp(address, "ducklake:", 9) == 0)
        address += 9;
    if (strncasecmp(address, "md:", 3) != 0 && strncasecmp(address, "motherduck:", 11) != 0)
        return NULL;
    const char *name = strchr(address, ':') + 1;
    return arena_strndup(a, name, strcspn(name, "?"));
}

static void note_closed_catalog(doctor *d, const error *err) {
    if (err->code == UNSUPPORTED) {
        d->diagnosis.mode = "other";
        d->diagnosis.engine = "duckdb";
        d->diagnosis.ability = "dredge cannot maintain this lake itself.";
        note(d, err->cause == CAUSE_LAKE_FORMAT ? "format" : "catalog", TRIAL_FAILED, err->message,
             "Do as it says, or let DuckLake's own calls do the work with --engine duckdb.");
        return;
    }
    note(d, "catalog", TRIAL_FAILED, err->message,
         err->code == CONFLICT
             ? "Close the program that has it open; a DuckDB file takes one at a time."
         : err->code == NOT_FOUND ? "Check the address and --metadata-schema against your ATTACH."
                                  : "Check that the catalog can be reached, and the login for it.");
}

static void note_hold(doctor *d) {
    lake_hold *hold = &d->diagnosis.hold;
    error err;
    if (lake_read_hold(hold, d->arena, d->lake, &err) != OK)
        note(d, "hold", TRIAL_FAILED, err.message, "Let this user read the dredge_* tables.");
    else if (hold->reason)
        note(d, "hold", TRIAL_WARNING, lake_describe_hold(d->arena, hold), NULL);
}

static void note_index(doctor *d, const stats_index *index) {
    arena *a = d->arena;
    const char *what =
        arena_printf(a, "%s on ducklake_file_column_stats (%s)", index->name, index->columns);
    error err;
    if (!d->adds_indexes)
        note(d, "indexes", TRIAL_WARNING, arena_printf(a, "the catalog lacks %s", what),
             "Run `dredge doctor --add-indexes`, which holds up no writer.");
    else if (lake_add_index(d->lake, index, &err) == OK)
        note(d, "indexes", TRIAL_PASSED, arena_printf(a, "added %s", what), NULL);
    else
        note(d, "indexes", TRIAL_FAILED, arena_printf(a, "cannot add %s: %s", what, err.message),
             "Run it again as the role that owns the catalog's tables.");
}

static void note_indexes(doctor *d) {
    index_list missing;
    error err;
    if (lake_missing_indexes(&missing, d->arena, d->lake, &err) != OK) {
        note(d, "indexes", TRIAL_FAILED, err.message, "Let this user read the ducklake_* tables.");
        return;
    }
    for (size_t i = 0; i < missing.count; i++)
        note_index(d, &missing.items[i]);
    if (missing.count == 0 && d->adds_indexes)
        note(d, "indexes", TRIAL_PASSED, "the catalog lacks none", NULL);
}

static void try_catalog(doctor *d) {
    const lake *l = d->lake;
    error err;
    lake_totals totals;
    if (lake_count(&totals, d->lake, &err) != OK)
        note(d, "catalog", TRIAL_FAILED, err.message, "Let this user read the ducklake_* tables.");
    else
        note(d, "catalog", TRIAL_PASSED,
             arena_printf(d->arena, "%s, with %s snapshots and %s live files", l->label,
                          format_count(d->arena, totals.snapshots),
                          format_count(d->arena, totals.live_files)),
             NULL);
    note(d, "format", TRIAL_PASSED,
         arena_printf(d->arena, "DuckLake %s", lake_formats[l->format].name), NULL);
    note_hold(d);
    note_indexes(d);
    if (l->data_path_is_relative)
        note(d, "data path", TRIAL_WARNING,
             arena_printf(d->arena, "it is relative; from here it means %s", l->data_path),
             "Always run dredge in the folder that the writers use, or give --data-path.");
}

static void note_conditions(doctor *d, const bucket_probe *probe) {
    arena *a = d->arena;
    if (probe->versioning == VERSIONING_ON)
        note(d, "versioning", TRIAL_WARNING, "on, so a deleted object is still paid for",
             "Add a lifecycle rule that expires noncurrent versions.");
    else
        note(d, "versioning", probe->versioning == VERSIONING_OFF ? TRIAL_PASSED : TRIAL_SKIPPED,
             probe->versioning == VERSIONING_OFF ? "off" : "the service would not say", NULL);
    if (!probe->answered)
        return;
    const int64_t skew_us = llabs(probe->clock_skew_us);
    note(d, "clock",
         skew_us > 10 * MINUTE_US ? TRIAL_FAILED
         : skew_us > MINUTE_US    ? TRIAL_WARNING
                                  : TRIAL_PASSED,
         skew_us < 2 * SECOND_US
             ? "agrees with the service's"
             : arena_printf(a, "%s from the service's", format_duration(a, skew_us)),
         skew_us > MINUTE_US ? "Set this machine's clock, with NTP. Ages and signatures rely on it."
                             : NULL);
    const bool slow = probe->latency_us > slow_request_us;
    note(d, "latency", slow ? TRIAL_WARNING : TRIAL_PASSED,
         arena_printf(a, "%s a request", format_duration(a, probe->latency_us)),
         slow ? "Run dredge in the bucket's region; bytes that leave it may be charged too."
              : NULL);
}

/* Returns whether there is a point in trying permissions. */
static bool try_bucket(doctor *d) {
    arena *a = d->arena;
    bucket_probe probe = {0};
    error err;
    const status reached = store_probe(&probe, a, d->lake->store, d->lake->data_path, &err);
    const bool bad_keys =
        reached != OK && (!probe.credentials_origin || err.cause == CAUSE_BAD_KEYS);
    const bool is_azure = bucket_path_is_azure(d->lake->data_path);
    if (bad_keys) {
        note(d, "credentials", TRIAL_FAILED, err.message,
             is_azure ? "Give valid credentials in AZURE_STORAGE_CONNECTION_STRING, or under "
                        "`storage` in dredge.yaml."
                      : "Give valid keys in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, in a "
                        "profile, or "
                        "under "
                        "`storage` in dredge.yaml.");
        return false;
    }
    note(d, "credentials", TRIAL_PASSED, arena_printf(a, "from %s", probe.credentials_origin),
         NULL);
    if (!probe.answered) {
        note(
            d, "endpoint", TRIAL_FAILED, err.message,
            is_azure
                ? "Check the account, the endpoint and the network; for a private CA, give ca_file."
                : "Check the endpoint, the URL style and the network; for a private CA, set "
                  "AWS_CA_BUNDLE.");
        return false;
    }
    if (!probe.region)
        note(d, "endpoint", TRIAL_PASSED, probe.endpoint, NULL);
    else if (probe.actual_region && !text_equal(probe.actual_region, probe.region))
        note(d, "region", TRIAL_WARNING,
             arena_printf(a, "the bucket is in %s, not in %s", probe.actual_region, probe.region),
             arena_printf(a, "Set AWS_REGION=%s.", probe.actual_region));
    else
        note(d, "region", TRIAL_PASSED, arena_printf(a, "%s, at %s", probe.region, probe.endpoint),
             NULL);
    note_conditions(d, &probe);
    return true;
}

typedef struct sample {
    arena *arena;
    store_file smallest;
    int seen;
} sample;

static status take_sample(void *context, const store_object *object, error *err) {
    sample *s = context;
    if (!s->smallest.path || object->bytes < s->smallest.bytes)
        s->smallest =
            (store_file){.path = arena_strdup(s->arena, object->path), .bytes = object->bytes};
    return ++s->seen < 100 ? OK : fail(err, CONFLICT, "that is enough");
}

static void try_reading(doctor *d, store_file file) {
    error err;
    status result = store_fetch(d->lake->store, d->arena, &file, 1, &err);
    FILE *stream = result == OK ? fopen(file.local, "rbe") : NULL;
    if (result == OK && !stream)
        result = fail_errno(&err, "cannot read %s", file.path);
    if (stream)
        fclose(stream);
    if (result == OK)
        note(d, "read", TRIAL_PASSED, "allowed", NULL);
    else
        note_refusal(d, "read", &err, "s3:GetObject");
}

static status write_probe(store_file *file, doctor *d, error *err) {
    TRY(store_stage(d->lake->store, d->arena, file, err));
    FILE *stream = fopen(file->local, "wbe");
    if (!stream)
        return fail_errno(err, "cannot create %s", file->path);
    const bool written = fputs(probe_text, stream) >= 0;
    if (fclose(stream) != 0 || !written)
        return fail_errno(err, "cannot write %s", file->path);
    return store_publish(d->lake->store, file, 1, err);
}

static void try_deleting(doctor *d, const char *path) {
    store_removal removal = {.path = path};
    error err;
    if (store_remove(d->lake->store, d->arena, &removal, 1, &err) == OK) {
        if (removal.outcome == OK) {
            note(d, "delete", TRIAL_PASSED, "allowed", NULL);
            return;
        }
        error_set(&err, removal.outcome, "%s", removal.message ? removal.message : "it vanished");
    }
    error_prefix(&err, "%s is left behind", path);
    if (removal.cause == CAUSE_BUCKET_LOCK)
        note(d, "delete", TRIAL_WARNING, err.message,
             "Give maintain the bucket lock's period as --lock-retention, so that files wait for "
             "it.");
    else
        note_refusal(d, "delete", &err, "s3:DeleteObject");
}

static void try_permissions(doctor *d) {
    const lake *l = d->lake;
    error err;
    sample found = {.arena = d->arena};
    const status listed = store_list(l->store, l->data_path, take_sample, &found, &err);
    if (listed == NOT_FOUND) {
        lake_totals totals = {0};
        error ignored;
        const bool empty =
            d->local && lake_count(&totals, d->lake, &ignored) == OK && !totals.live_files;
        note(d, "list", empty ? TRIAL_SKIPPED : TRIAL_FAILED,
             empty ? "the lake has no files yet" : err.message,
             empty ? NULL
                   : "Check the working folder, the mount or the bucket's name, and --data-path.");
        return;
    }
    if (listed == OK || found.seen >= 100)
        note(d, "list", TRIAL_PASSED, l->data_path, NULL);
    else
        note_refusal(d, "list", &err, "s3:ListBucket");

    if (lake_require_anchor(d->lake, NULL, &err) != OK) {
        note(d, "write", TRIAL_FAILED, err.message, NULL);
        return;
    }
    store_file probe = {.path = arena_printf(d->arena, "%sdredge-doctor-%s.txt", l->data_path,
                                             crypto_uuid(d->arena)),
                        .bytes = sizeof probe_text - 1};
    const bool written = write_probe(&probe, d, &err) == OK;
    if (written || found.smallest.path)
        try_reading(d, written ? probe : found.smallest);
    else
        note(d, "read", TRIAL_SKIPPED, "there is nothing to read", NULL);
    if (!written) {
        note_refusal(d, "write", &err, "s3:PutObject");
        note(d, "delete", TRIAL_SKIPPED, "there is nothing of dredge's to delete", NULL);
        return;
    }
    note(d, "write", TRIAL_PASSED, "allowed", NULL);
    try_deleting(d, probe.path);
}

/* MotherDuck maintains such a lake, unless its catalog opens to us and its bucket is the user's. */
static void try_own_compute(doctor *d, const char *name, lake_opener open, void *context) {
    diagnosis *out = &d->diagnosis;
    out->mode = "motherduck";
    out->engine = "duckdb";
    out->ability =
        "dredge makes DuckLake's own six calls there, which cannot keep all of its promises.";
    out->own_compute_address = arena_printf(d->arena, "ducklake:md:%s%s", own_compute_prefix, name);
    error err;
    if (open(&d->lake, d->arena, out->own_compute_address, context, &err) != OK) {
        note(d, "catalog", TRIAL_FAILED, err.message,
             "Set MOTHERDUCK_TOKEN to a token of the lake's owner, and check the database's name.");
        return;
    }
    try_catalog(d);
    sample found = {.arena = d->arena};
    if (store_list(d->lake->store, d->lake->data_path, take_sample, &found, &err) == OK ||
        found.seen) {
        note(d, "own compute", TRIAL_PASSED, "your credentials reach the lake's bucket", NULL);
        return;
    }
    out->own_compute_address = NULL;
    note(d, "own compute", TRIAL_SKIPPED,
         "the bucket is MotherDuck's, or your credentials do not reach it", NULL);
}

diagnosis doctor_examine(arena *a, const char *address, bool add_indexes, lake_opener open,
                         void *context) {
    doctor d = {.arena = a,
                .adds_indexes = add_indexes,
                .diagnosis = {.mode = "other",
                              .engine = "native",
                              .ability = "dredge can do nothing until the catalog opens."}};
    const char *name = motherduck_name(a, address);
    if (name && !text_starts_with(name, own_compute_prefix)) {
        try_own_compute(&d, name, open, context);
        return d.diagnosis;
    }
    if (name)
        d.diagnosis.mode = "own-compute";
    error err;
    if (open(&d.lake, a, address, context, &err) != OK) {
        note_closed_catalog(&d, &err);
        return d.diagnosis;
    }
    d.local = store_traits_of(d.lake->data_path)->mounted;
    if (!name)
        d.diagnosis.mode = d.local ? "local" : "bucket";
    d.diagnosis.ability = "dredge does all of the work itself, with all of its promises.";
    try_catalog(&d);
    if (d.local || try_bucket(&d))
        try_permissions(&d);
    return d.diagnosis;
}
