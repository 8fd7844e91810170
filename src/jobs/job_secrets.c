/* The project's secrets: which to mask, and how they reach DuckDB. */
#include "jobs/job_run.h"

#include "base/text.h"
#include "lake/catalog/delegated.h"
#include "sql/address.h"
#include "sql/traits.h"

#include <stdlib.h>
#include <string.h>

static void collect_password(mask *secrets, const node *catalog) {
    arena *a = secrets->arena;
    const char *address, *label;
    sql_config config = {.delegated = true};
    error unusable; /* that is reported where the lake is used */
    if (node_expand(&address, a, catalog, &unusable) != OK || !address ||
        sql_parse_address(&config, &label, a, address, &unusable) != OK)
        return;
    mask_add(secrets, config.secret);
    /* An address may spell its password with escapes, and MySQL's is not taken apart. */
    if (sql_traits_of(&config)->opaque_password ||
        (config.secret && !strstr(address, config.secret)))
        mask_add(secrets, !sql_traits_of(&config)->opaque_password && strstr(config.target, "://")
                              ? strstr(config.target, "://")
                              : config.target);
}

void job_secrets_collect(mask *secrets, const project *p) {
    static const char *const variables[] = {"AWS_ACCESS_KEY_ID",
                                            "AWS_SECRET_ACCESS_KEY",
                                            "AWS_SESSION_TOKEN",
                                            "DREDGE_PASSPHRASE",
                                            "DREDGE_TOKEN",
                                            "MOTHERDUCK_TOKEN",
                                            "motherduck_token",
                                            "PGPASSWORD",
                                            "QUACK_TOKEN",
                                            "AZURE_STORAGE_CONNECTION_STRING",
                                            "AZURE_STORAGE_KEY",
                                            "AZURE_STORAGE_ACCOUNT_KEY",
                                            "AZURE_STORAGE_SAS_TOKEN",
                                            "AZURE_CLIENT_SECRET"};
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        mask_add(secrets, getenv(variables[i]));
    for (size_t i = 0; i < p->storage.count; i++) {
        mask_add(secrets, p->storage.items[i].key_id);
        mask_add(secrets, p->storage.items[i].secret);
        mask_add(secrets, p->storage.items[i].session_token);
        mask_add(secrets, p->storage.items[i].connection_string);
        mask_add(secrets, p->storage.items[i].account_key);
        mask_add(secrets, p->storage.items[i].sas_token);
        mask_add(secrets, p->storage.items[i].client_secret);
    }
    for (size_t i = 0; p->lakes && i < p->lakes->entries.count; i++)
        collect_password(secrets, node_get(p->lakes->entries.items[i].value, "catalog"));
    for (size_t i = 0; p->shares && i < p->shares->entries.count; i++) {
        const char *key;
        error unset; /* that is reported where the share is used */
        if (node_expand(&key, secrets->arena, node_get(p->shares->entries.items[i].value, "key"),
                        &unset) == OK)
            mask_add(secrets, key);
    }
}

static status add_secret(text_list *out, arena *a, job_run *r, const char *prefix, error *err) {
    bucket_service service;
    const char *place = bucket_path_split(&service, prefix);
    /* DuckDB compares letters only, and the keys for "logs" are not for "logs-archive". */
    const char *scope = *place && !strchr(place, '/') ? arena_printf(a, "%s/", prefix) : prefix;
    const storage_settings storage = settings_storage(&(settings){.project = *r->project});
    bucket_access bucket;
    const status opened = bucket_access_open(&bucket, a, &storage, scope, err);
    if (opened == UNSUPPORTED && service == SERVICE_AZURE) /* DuckDB uses its own secret */
        return OK;
    TRY(opened);
    credentials keys;
    TRY(bucket_credentials(&keys, a, &bucket, false, err));
    mask_add(r->secrets, keys.secret);
    mask_add(r->secrets, keys.session_token);
    if (bucket.ca_file && service != SERVICE_AZURE)
        LIST_ADD(
            a, out,
            arena_printf(a, "SET GLOBAL ca_cert_file = %s", sql_quote_text(a, bucket.ca_file)));
    const char *name = arena_printf(a, "dredge_%s_%zu",
                                    service == SERVICE_AZURE ? "azure" : "storage", out->count);
    LIST_ADD(a, out, delegated_secret_statement(a, name, scope, &bucket, keys));
    return OK;
}

status job_secrets_statements(text_list *out, arena *a, job_run *r, bool for_azure, error *err) {
    const storage_rules *rules = &r->project->storage;
    for (size_t i = 0; i < rules->count; i++)
        if (bucket_path_is_azure(rules->items[i].prefix) == for_azure &&
            add_secret(out, a, r, rules->items[i].prefix, err) != OK)
            transcript_say(r->transcript, STYLE_WARNING, "SQL steps get no keys for %s: %s",
                           rules->items[i].prefix, err->message);
    bucket_service service;
    const char *data_path = r->lake.data_path;
    if (!data_path || !bucket_path_split(&service, data_path) ||
        (service == SERVICE_AZURE) != for_azure || text_starts_with(r->lake.settings->lake, "md:"))
        return OK;
    return add_secret(out, a, r, data_path, err);
}
