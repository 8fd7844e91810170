/* Reads `storage`, and checks the shape of `lakes` and `shares`. */
#include "project/project.h"

#include "base/file.h"
#include "base/text.h"
#include "project/share.h"
#include "sql/address.h"

#include <string.h>
#include <strings.h>
#include <sys/stat.h>

const char *project_path(arena *a, const project *p, const char *path) {
    if (!path || strstr(path, "://"))
        return path;
    path = file_expand_home(a, path);
    return *path == '/' ? path : arena_printf(a, "%s%s", p->folder, path);
}

static size_t prefix_bytes(const char *text, const char *prefix) {
    return strncasecmp(text, prefix, strlen(prefix)) == 0 ? strlen(prefix) : 0;
}

const char *project_catalog(arena *a, const project *p, const char *address) {
    if (sql_address_is_secret(address))
        return address;
    const char *rest = address + prefix_bytes(address, "ducklake:");
    const size_t kind_bytes = prefix_bytes(rest, "sqlite:") + prefix_bytes(rest, "duckdb:");
    if (!kind_bytes && rest[strcspn(rest, ":/")] == ':') /* postgres:, md: and the like */
        return address;
    rest += kind_bytes;
    return arena_printf(a, "%.*s%s", (int)(rest - address), address, project_path(a, p, rest));
}

const char *project_key(arena *a, const option_spec *option) {
    char *key = arena_strdup(a, option->name);
    for (char *dash = key; (dash = strchr(dash, '-'));)
        *dash = '_';
    return key;
}

static status check_rule(const project *p, const node_entry *entry, const storage_rule *rule,
                         error *err) {
    bucket_service service, other_service;
    const char *place = bucket_path_split(&service, rule->prefix);
    if (!place)
        return node_fail(err, entry->key,
                         "a key of storage must start with s3://, r2://, gs:// or az://, like "
                         "\"s3://bucket/\"");
    for (size_t i = 0; i < p->storage.count; i++)
        if (text_equal(place, bucket_path_split(&other_service, p->storage.items[i].prefix)) &&
            service == other_service)
            return node_fail(err, entry->key, "%s has the same prefix; keep one of the two",
                             p->storage.items[i].source);
    const node *map = entry->value;
    static const char *const azure_ways[] = {"connection_string", "account_key", "sas_token",
                                             "client_secret"};
    int ways = 0;
    for (size_t i = 0; i < COUNT_OF(azure_ways); i++)
        ways += node_get(map, azure_ways[i]) != NULL;
    if (service != SERVICE_AZURE && ways)
        return node_fail(err, entry->key, "these credentials are Azure's, and so are for az://");
    if (service == SERVICE_AZURE && (ways + (node_get(map, "role") != NULL) > 1 ||
                                     node_get(map, "key_id") || node_get(map, "profile")))
        return node_fail(err, entry->key,
                         "for Azure give one of connection_string, account_key, sas_token, "
                         "client_secret and role");
    const bool id = node_get(map, "key_id"), secret = node_get(map, "secret");
    if (id != secret || (!id && node_get(map, "session_token")))
        return node_fail(err, entry->key, "give key_id and secret together");
    if (id + (node_get(map, "profile") != NULL) + (node_get(map, "role") != NULL) > 1)
        return node_fail(err, entry->key, "give only one of key_id, profile and role");
    if (node_get(map, "jurisdiction") && !node_get(map, "account_id"))
        return node_fail(err, entry->key, "jurisdiction needs account_id");
    return OK;
}

static status read_rule(project *p, arena *a, const node_entry *entry, error *err) {
    storage_rule rule = {.source = node_place(a, entry->key)};
    const struct {
        const char *key, **field;
    } fields[] = {
        {"key_id", &rule.key_id},
        {"secret", &rule.secret},
        {"session_token", &rule.session_token},
        {"profile", &rule.profile},
        {"role", &rule.role},
        {"region", &rule.region},
        {"endpoint", &rule.endpoint},
        {"url_style", &rule.url_style},
        {"use_ssl", &rule.use_ssl},
        {"ca_file", &rule.ca_file},
        {"account_id", &rule.account_id},
        {"jurisdiction", &rule.jurisdiction},
        {"kms_key_id", &rule.kms_key_id},
        {"requester_pays", &rule.requester_pays},
        {"account", &rule.account},
        {"connection_string", &rule.connection_string},
        {"account_key", &rule.account_key},
        {"sas_token", &rule.sas_token},
        {"tenant_id", &rule.tenant_id},
        {"client_id", &rule.client_id},
        {"client_secret", &rule.client_secret},
    };
    const char *known[COUNT_OF(fields) + 1] = {0};
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        known[i] = fields[i].key;
    TRY(node_check_keys(entry->value, known, "an entry of storage", err));
    /* Without its prefix there is no telling whether an entry is used, so this cannot wait. */
    TRY(node_expand(&rule.prefix, a, entry->key, err));
    TRY(check_rule(p, entry, &rule, err));
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        const node *value = node_get(entry->value, fields[i].key);
        TRY(node_expect(value, NODE_TEXT, fields[i].key, err));
        error problem;
        if (!rule.problem && node_expand(fields[i].field, a, value, &problem) != OK)
            rule.problem = arena_strdup(a, problem.message);
    }
    rule.ca_file = project_path(a, p, rule.ca_file);
    LIST_ADD(a, &p->storage, rule);
    return OK;
}

static status check_maintain(arena *a, const node *map, error *err) {
    const option_spec *const groups[] = {maintain_options, machine_options, engine_options,
                                         wait_options};
    text_list known = {0};
    for (size_t i = 0; i < COUNT_OF(groups); i++)
        for (const option_spec *option = groups[i]; option->name; option++)
            LIST_ADD(a, &known, project_key(a, option));
    LIST_ADD(a, &known, NULL);
    return node_check_keys(map, known.items, "maintain", err);
}

static status check_lake(arena *a, const node_entry *entry, error *err) {
    static const char *const keys[] = {"catalog", "data_path", "metadata_schema", "duckdb",
                                       "repo",    "maintain",  "tables",          NULL};
    text_list table_keys = {0};
    const option_list rules = rule_options(a);
    for (size_t i = 0; i < rules.count; i++)
        if (rules.items[i]->rule != RULE_OF_LAKE)
            LIST_ADD(a, &table_keys, project_key(a, rules.items[i]));
    LIST_ADD(a, &table_keys, NULL);
    TRY(node_check_keys(entry->value, keys, "a lake", err));
    if (!node_get(entry->value, "catalog"))
        return node_fail(err, entry->key, "this lake needs a catalog: what you give to ATTACH");
    TRY(check_maintain(a, node_get(entry->value, "maintain"), err));
    const node *tables = node_get(entry->value, "tables");
    TRY(node_expect(tables, NODE_MAP, "tables", err));
    for (size_t i = 0; tables && i < tables->entries.count; i++)
        TRY(node_check_keys(tables->entries.items[i].value, table_keys.items, "an entry of tables",
                            err));
    return OK;
}

status project_read(project *out, arena *a, const char *file, error *err) {
    static const char *const keys[] = {"storage", "lakes", "shares", "jobs", "id", NULL};
    enum {
        MOST_RULES = 1000
    };
    *out = (project){.folder = ""};
    struct stat info;
    if (!file && lstat(PROJECT_FILE, &info) != 0)
        return OK;
    out->file = file ? file : PROJECT_FILE;
    out->folder = path_folder(a, out->file);
    const node *root;
    TRY(document_read(&root, a, out->file, err));
    TRY(node_check_keys(root, keys, "the project", err));
    TRY(node_expand(&out->id, a, node_get(root, "id"), err));
    const node *storage = node_get(root, "storage");
    TRY(node_expect(storage, NODE_MAP, "storage", err));
    if (storage && storage->entries.count > MOST_RULES)
        return node_fail(err, storage, "storage has more than %d entries", MOST_RULES);
    for (size_t i = 0; storage && i < storage->entries.count; i++)
        TRY(read_rule(out, a, &storage->entries.items[i], err));
    out->jobs = node_get(root, "jobs");
    out->lakes = node_get(root, "lakes");
    TRY(node_expect(out->lakes, NODE_MAP, "lakes", err));
    for (size_t i = 0; out->lakes && i < out->lakes->entries.count; i++)
        TRY(check_lake(a, &out->lakes->entries.items[i], err));
    out->shares = node_get(root, "shares");
    return shares_check(out, err);
}
