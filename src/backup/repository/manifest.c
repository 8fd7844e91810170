/* The small JSON files of a repository, each of which shows any change to itself. */
#include "backup/repository/layout.h"

#include "base/buffer.h"
#include "base/clock.h"
#include "base/crypto.h"
#include "base/file.h"
#include "base/json.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define SEAL_START "{\"sha256\": \""
#define SEAL_LINE SEAL_START "%s\",\n"
#define ID_SHAPE "00000000-000000-000000-xxxx"

enum {
    MOST_SEALED_BYTES = 64 << 20
};

const char *backup_id_new(arena *a, const char *newest) {
    int64_t time_us = clock_now_us(), newest_us;
    if (newest && backup_id_time(&newest_us, newest))
        time_us = MAX(time_us, newest_us + 1);
    const char *t = time_format_iso(a, time_us - time_us % SECOND_US);
    uint8_t salt[2];
    crypto_random(salt, sizeof salt);
    return arena_printf(a, "%.4s%.2s%.2s-%.2s%.2s%.2s-%06" PRId64 "-%s", t, t + 5, t + 8, t + 11,
                        t + 14, t + 17, time_us % SECOND_US, hex_encode(a, salt, sizeof salt));
}

const char *backup_id_beside(arena *a, const char *id) {
    uint8_t salt[2];
    const char *other;
    do {
        crypto_random(salt, sizeof salt);
        other = arena_printf(a, "%.*s%s", (int)(strlen(id) - 2 * sizeof salt), id,
                             hex_encode(a, salt, sizeof salt));
    } while (text_equal(other, id));
    return other;
}

bool backup_id_time(int64_t *time_us, const char *id) {
    if (strlen(id) != strlen(ID_SHAPE))
        return false;
    for (size_t i = 0; id[i]; i++) {
        const char *digits = ID_SHAPE[i] == '0' ? "0123456789" : "0123456789abcdef";
        if (!strchr(ID_SHAPE[i] == '-' ? "-" : digits, id[i]))
            return false;
    }
    char text[sizeof "2026-01-31 12:00:00.123456"];
    snprintf(text, sizeof text, "%.4s-%.2s-%.2s %.2s:%.2s:%.2s.%.6s", id, id + 4, id + 6, id + 9,
             id + 11, id + 13, id + 16);
    return time_parse(time_us, text);
}

static status altered(const char *path, error *err) {
    return fail(err, CORRUPT, "%s has been cut or altered", path);
}

static bool seal_holds(arena *a, const char *text) {
    const char *line_end = strchr(text, '\n');
    return line_end &&
           text_starts_with(text,
                            arena_printf(a, SEAL_LINE,
                                         crypto_sha256_hex(a, line_end + 1, strlen(line_end + 1))));
}

status sealed_read(json_t **out, arena *a, repository *r, const store_object *file, error *err) {
    if (file->bytes == 0 || file->bytes > MOST_SEALED_BYTES)
        return altered(file->path, err);
    store_file fetched = {.path = file->path, .bytes = file->bytes};
    TRY(store_fetch(r->config.store, a, &fetched, 1, err));
    char *text;
    const status read = file_read_text(&text, a, fetched.local, MOST_SEALED_BYTES, err);
    if (read != OK)
        return read == INVALID ? altered(file->path, err) : read;
    *out = json_loads(text, JSON_REJECT_DUPLICATES, NULL);
    json_release_with(a, *out);
    const json_int_t format = json_integer_value(json_object_get(*out, "format"));
    const bool sound = seal_holds(a, text);
    /* A later format may seal in another way. Under a broken seal, the number is damage too. */
    if (format > REPOSITORY_FORMAT && (sound || !text_starts_with(text, SEAL_START)))
        return fail(err, UNSUPPORTED,
                    "%s is in backup format %lld, and this dredge reads format %d; upgrade dredge",
                    file->path, format, REPOSITORY_FORMAT);
    return sound && format == REPOSITORY_FORMAT ? OK : altered(file->path, err);
}

static status write_text(repository *r, arena *a, const char *path, const char *text, error *err) {
    const char *local = scratch_file(r->config.scratch, a, ".json");
    TRY(file_write_text(local, text, err));
    const content source = {.path = local, .local = local, .bytes = (int64_t)strlen(text)};
    return content_write(r->config.store, a, &(content_copy){&source, path}, 1, err);
}

status sealed_write(repository *r, const char *path, json_t *object, error *err) {
    char *dumped = json_dumps(object, JSON_INDENT(1));
    json_decref(object);
    if (!dumped)
        return fail(err, FAILED, "cannot make the text of %s", path);
    SCRATCH(a);
    const char *rest = arena_printf(a, "%s\n", dumped + strlen("{\n"));
    free(dumped);
    const char *text =
        arena_printf(a, SEAL_LINE "%s", crypto_sha256_hex(a, rest, strlen(rest)), rest);
    return write_text(r, a, path, text, err);
}

static bool get_count(int64_t *out, const json_t *value) {
    *out = json_integer_value(value);
    return json_is_integer(value) && *out >= 0;
}

static bool get_text(const char **out, arena *a, const json_t *object, const char *key) {
    *out = arena_strdup(a, json_string_value(json_object_get(object, key)));
    return *out != NULL;
}

static bool get_time(int64_t *out, const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text && time_parse(out, text);
}

static bool get_piece(backup_piece *out, arena *a, const json_t *piece) {
    return get_count(&out->bytes, json_object_get(piece, "bytes")) &&
           get_text(&out->sha256, a, piece, "sha256") && content_is_hash(out->sha256);
}

static bool get_snapshots(snapshot_set *out, arena *a, const json_t *runs) {
    for (size_t i = 0; i < json_array_size(runs); i++) {
        const json_t *pair = json_array_get(runs, i);
        snapshot_run run;
        if (!get_count(&run.first, json_array_get(pair, 0)) ||
            !get_count(&run.last, json_array_get(pair, 1)) || run.first > run.last ||
            (i > 0 && run.first <= out->items[i - 1].last))
            return false;
        LIST_ADD(a, out, run);
    }
    return out->count > 0;
}

static bool decode(backup_manifest *m, arena *a, const json_t *json) {
    backup_pieces *pieces = NEW(a, backup_pieces);
    m->pieces = pieces;
    m->complete = json_is_true(json_object_get(json, "complete"));
    m->encrypted = json_is_true(json_object_get(json, "encrypted"));
    m->failsafe = json_is_true(json_object_get(json, "failsafe"));
    m->metadata_schema =
        arena_strdup(a, json_string_value(json_object_get(json, "metadata_schema")));
    m->storage_version =
        arena_strdup(a, json_string_value(json_object_get(json, "storage_version")));
    const json_t *marks = json_object_get(json, "later_marks");
    for (size_t i = 0; i < json_array_size(marks); i++)
        LIST_ADD(a, &pieces->later_marks,
                 arena_strdup(a, json_string_value(json_array_get(marks, i))));
    const bool whole = text_equal(json_string_value(json_object_get(json, "id")), m->id) &&
                       get_time(&m->taken_us, json, "taken_at") &&
                       get_text(&m->lake_label, a, json, "lake") &&
                       get_text(&m->lake_mark, a, json, "lake_mark") &&
                       get_text(&m->data_path, a, json, "data_path") &&
                       get_snapshots(&m->snapshots, a, json_object_get(json, "snapshots")) &&
                       get_time(&m->oldest_snapshot_us, json, "oldest_snapshot_at") &&
                       get_time(&m->newest_snapshot_us, json, "newest_snapshot_at") &&
                       get_count(&m->objects, json_object_get(json, "objects")) &&
                       get_count(&m->bytes, json_object_get(json, "bytes")) &&
                       get_count(&m->objects_missing, json_object_get(json, "objects_missing")) &&
                       get_count(&m->bytes_copied, json_object_get(json, "bytes_copied")) &&
                       get_count(&m->keep_us, json_object_get(json, "keep_us")) &&
                       get_piece(&pieces->catalog, a, json_object_get(json, "catalog")) &&
                       get_piece(&pieces->list, a, json_object_get(json, "object_list"));
    m->catalog_bytes = pieces->catalog.bytes;
    return whole;
}

status manifest_read(backup_manifest *out, arena *a, repository *r, const char *id,
                     const store_object *file, error *err) {
    *out = (backup_manifest){.id = id};
    SCRATCH(work);
    json_t *json;
    status result = sealed_read(&json, work, r, file, err);
    if (result == OK && !decode(out, a, json))
        result = fail(err, CORRUPT, "%s is not the manifest of that backup", file->path);
    if (result != CORRUPT)
        return result;
    *out = (backup_manifest){.id = id, .damage = arena_strdup(a, err->message)};
    return OK;
}

static void put_piece(json_t *object, const char *key, const backup_piece *piece) {
    json_object_set_new(
        object, key,
        json_pack("{sIss}", "bytes", (json_int_t)piece->bytes, "sha256", piece->sha256));
}

static json_t *encode(arena *a, const backup_manifest *m) {
    json_t *runs = json_array(), *marks = json_array();
    for (size_t i = 0; i < m->snapshots.count; i++)
        json_array_append_new(runs, json_pack("[II]", (json_int_t)m->snapshots.items[i].first,
                                              (json_int_t)m->snapshots.items[i].last));
    for (size_t i = 0; i < m->pieces->later_marks.count; i++)
        json_array_append_new(marks, json_text(m->pieces->later_marks.items[i]));
    json_t *json = json_pack(
        "{si ss ss so ss so so so ss ss sb sb sb}", "format", REPOSITORY_FORMAT, "id", m->id,
        "taken_at", time_format_sql(a, m->taken_us), "lake", json_text(m->lake_label), "lake_mark",
        m->lake_mark, "later_marks", marks, "data_path", json_text(m->data_path), "snapshots", runs,
        "oldest_snapshot_at", time_format_sql(a, m->oldest_snapshot_us), "newest_snapshot_at",
        time_format_sql(a, m->newest_snapshot_us), "complete", m->complete, "encrypted",
        m->encrypted, "failsafe", m->failsafe);
    json_object_set_new(json, "metadata_schema", json_text(m->metadata_schema));
    json_object_set_new(json, "storage_version", json_text(m->storage_version));
    json_set_integer(json, "keep_us", m->keep_us);
    json_set_integer(json, "objects", m->objects);
    json_set_integer(json, "bytes", m->bytes);
    json_set_integer(json, "objects_missing", m->objects_missing);
    json_set_integer(json, "bytes_copied", m->bytes_copied);
    put_piece(json, "catalog", &m->pieces->catalog);
    put_piece(json, "object_list", &m->pieces->list);
    return json;
}

status manifest_write(repository *r, const backup_manifest *backup, error *err) {
    SCRATCH(a);
    return sealed_write(r, repository_piece_path(a, r, backup->id, MANIFEST_NAME),
                        encode(a, backup), err);
}

bool backups_are_of_one_lake(const backup_manifest *one, const backup_manifest *other) {
    if (one->damage || other->damage || text_equal(one->data_path, other->data_path))
        return true;
    return text_equal(one->lake_label, other->lake_label) &&
           text_equal(one->metadata_schema ? one->metadata_schema : "",
                      other->metadata_schema ? other->metadata_schema : "");
}

bool backups_are_of_several_lakes(const manifest_list *backups) {
    const backup_manifest *previous = NULL;
    for (size_t i = 0; i < backups->count; i++) {
        const backup_manifest *m = &backups->items[i];
        if (previous && !backups_are_of_one_lake(previous, m))
            return true;
        previous = m->damage ? previous : m;
    }
    return false;
}

const backup_manifest *backups_newest_at(const manifest_list *backups, const char *data_path) {
    for (size_t i = backups->count; i-- > 0;)
        if (!backups->items[i].damage && text_equal(backups->items[i].data_path, data_path))
            return &backups->items[i];
    return NULL;
}
