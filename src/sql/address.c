/* Reads the string that names a catalog's database. */
#include "sql/address.h"

#include "base/arena.h"
#include "base/buffer.h"
#include "base/file.h"
#include "base/text.h"
#include "sql/duckdb/secrets.h"

#include <ctype.h>
#include <libpq-fe.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

/* What `ATTACH 'ducklake:NAME'` takes from the secret of that name. Private to sql/. Turns a stored
 * DuckLake secret into the address that it stands for. */

typedef struct secret_address {
    const char *address;        /* never to be shown: it may hold a password */
    const char *schema, *token; /* each may be NULL */
} secret_address;

typedef struct parameters {
    const char *type, *secret, *token; /* each may be NULL */
} parameters;

/* One key or value of a map as DuckDB prints it: bare, or in quotes with backslashes. */
static const char *take_item(const char **at, arena *a, const char *ends) {
    buffer item = {.arena = a};
    const bool quoted = **at == '\'';
    for (*at += quoted; **at && !strchr(quoted ? "'" : ends, **at); ++*at) {
        *at += quoted && **at == '\\' && (*at)[1];
        buffer_add_byte(&item, (uint8_t) * *at);
    }
    *at += quoted && **at;
    *at += **at != '\0';
    *at += **at == ' ';
    return buffer_text(&item);
}

/* Any other parameter might choose another database than the one that dredge would open. */
static status read_parameters(parameters *out, arena *a, const sql_secret *secret, error *err) {
    const char *map = sql_secret_value(a, secret, "metadata_parameters");
    *out = (parameters){0};
    for (const char *at = map ? map + 1 : ""; *at && *at != '}';) {
        const char *key = take_item(&at, a, "="), *value = take_item(&at, a, ",}");
        if (strcasecmp(key, "type") == 0)
            out->type = value;
        else if (strcasecmp(key, "secret") == 0)
            out->secret = value;
        else if (strcasecmp(key, "token") == 0)
            out->token = value;
        else
            return fail(err, UNSUPPORTED,
                        "the METADATA_PARAMETERS of the secret %s hold more than TYPE, SECRET and "
                        "TOKEN; give dredge the catalog's address instead",
                        secret->name);
    }
    return OK;
}

static void add_keyword(buffer *text, const char *keyword, const char *value) {
    buffer_printf(text, "%s='", keyword);
    for (; *value; value++)
        buffer_printf(text, "%s%c", strchr("\\'", *value) ? "\\" : "", *value);
    buffer_add(text, "' ");
}

/* As in DuckDB, the path follows the secret's keywords, and so overrides them. */
static status postgres_address(const char **out, arena *a, const char *name, const char *path,
                               error *err) {
    static const char *const keywords[] = {
        "host",    "hostaddr", "port",    "user",   "password",    "passfile", "dbname",
        "service", "sslmode",  "sslcert", "sslkey", "sslrootcert", "options",  "connect_timeout"};
    buffer text = {.arena = a};
    buffer_add(&text, "postgres:");
    if (name || (sql_has_secret("__default_postgres") && !strstr(path, "://"))) {
        sql_secret login;
        TRY(sql_find_named_secret(&login, a, name ? name : "__default_postgres", "postgres", err));
        const char *uri = sql_secret_value(a, &login, "uri");
        for (size_t i = 0; i < COUNT_OF(keywords) && !uri; i++) {
            const char *value = sql_secret_value(a, &login, keywords[i]);
            if (value)
                add_keyword(&text, keywords[i], value);
        }
        buffer_add(&text, uri ? uri : "");
    }
    buffer_add(&text, path);
    *out = buffer_text(&text);
    return OK;
}

static status secret_address_read(secret_address *out, arena *a, const char *name, error *err) {
    sql_secret secret;
    parameters given;
    TRY(sql_find_named_secret(&secret, a, name, "ducklake", err));
    TRY(read_parameters(&given, a, &secret, err));
    const char *path = sql_secret_value(a, &secret, "metadata_path");
    path = path ? path : "";
    *out = (secret_address){.address = path,
                            .schema = sql_secret_value(a, &secret, "metadata_schema"),
                            .token = given.token};
    if (given.type) {
        const char *prefix = arena_printf(a, "%.*s:", (int)strcspn(given.type, "_"), given.type);
        if (strncasecmp(path, prefix, strlen(prefix)) != 0)
            out->address = arena_printf(a, "%s%s", prefix, path);
    }
    static const char postgres[] = "postgres:";
    if (strncasecmp(out->address, postgres, strlen(postgres)) == 0 &&
        !text_starts_with(out->address + strlen(postgres), "//"))
        return postgres_address(&out->address, a, given.secret, out->address + strlen(postgres),
                                err);
    if (given.secret)
        return fail(err, UNSUPPORTED,
                    "the secret %s names another, which dredge follows only for PostgreSQL; give "
                    "the catalog's address instead",
                    secret.name);
    return OK;
}

static bool strip(const char **text, const char *prefix) {
    const bool found = strncasecmp(*text, prefix, strlen(prefix)) == 0;
    if (found)
        *text += strlen(prefix);
    return found;
}

/* Lists only the keywords that are known to be harmless. */
static const char *postgres_label(const char **password, arena *a, const char *target) {
    static const char *const shown[] = {"service", "host", "hostaddr", "port", "dbname", "user"};
    buffer label = {.arena = a};
    PQconninfoOption *options = PQconninfoParse(target, NULL);
    for (size_t i = 0; i < COUNT_OF(shown); i++) {
        for (const PQconninfoOption *o = options; o && o->keyword; o++) {
            if (o->val && text_equal(o->keyword, shown[i])) {
                buffer_separate(&label, " ");
                buffer_printf(&label, "%s=%s", o->keyword, o->val);
            }
        }
    }
    for (const PQconninfoOption *o = options; o && o->keyword; o++)
        if (text_equal(o->keyword, "password"))
            *password = arena_strdup(a, o->val);
    PQconninfoFree(options);
    return arena_printf(a, "postgres:%s", buffer_text(&label));
}

static bool is_sqlite_file(const char *path) {
    static const char magic[] = "SQLite format 3";
    char start[sizeof magic];
    FILE *file = fopen(path, "rbe");
    if (!file)
        return false;
    const bool found =
        fread(start, sizeof start, 1, file) == 1 && memcmp(start, magic, sizeof magic) == 0;
    fclose(file);
    return found;
}

static bool is_set(const char *variable) {
    const char *value = getenv(variable);
    return value && value[strspn(value, " \t\r\n")];
}

static status parse_motherduck(sql_config *config, const char **label, arena *a, const char *rest,
                               error *err) {
    static const char metadata[] = "__ducklake_metadata_";
    const char *name = arena_strndup(a, rest, strcspn(rest, "?&= "));
    rest += strlen(name);
    *label = arena_printf(a, "md:%s", name);
    config->dialect = SQL_DUCKDB;
    config->remote = REMOTE_MOTHERDUCK;
    config->managed = text_starts_with(name, metadata) ? NULL : name;
    config->target = arena_printf(a, "%s%s", config->managed ? metadata : "", name);
    if (text_equal(config->target, metadata))
        return fail(err, INVALID, "the lake has no name; give its database, like md:my_lake");
    const bool has_token = strip(&rest, "?motherduck_token=") || strip(&rest, "?token=");
    if (has_token ? strchr(rest, '&') != NULL : *rest != '\0')
        return fail(err, INVALID, "only ?motherduck_token=... may follow %s; leave out the rest",
                    *label);
    config->secret = *rest ? rest : NULL;
    static const char *const variables[] = {"MOTHERDUCK_TOKEN", "motherduck_token"};
    for (size_t i = 0; i < COUNT_OF(variables) && !config->secret; i++)
        if (is_set(variables[i]))
            config->secret = text_trim(a, getenv(variables[i]));
    /* Without a token, MotherDuck's client would wait for a login in a browser. */
    if (!config->secret)
        return fail(err, INVALID,
                    "%s is on MotherDuck, and there is no token; set MOTHERDUCK_TOKEN to an access "
                    "token of the lake's owner",
                    *label);
    return OK;
}

static status parse_mysql(sql_config *config, const char **label, const char *rest, error *err) {
    *label = "mysql:";
    config->dialect = SQL_DUCKDB;
    config->remote = REMOTE_MYSQL;
    config->target = rest;
    if (config->delegated)
        return OK;
    return fail(err, UNSUPPORTED,
                "dredge cannot open \"mysql:\" catalogs by itself; " SQL_DELEGATION_HINT);
}

static status parse_quack(sql_config *config, const char **label, arena *a, const char *rest,
                          error *err) {
    *label = "quack:";
    config->dialect = SQL_DUCKDB;
    config->remote = REMOTE_QUACK;
    config->target = rest;
    if (!*rest || strpbrk(rest, "?@= "))
        return fail(err, INVALID,
                    "give a Quack catalog as quack:HOST or quack:HOST:PORT, and its token in "
                    "QUACK_TOKEN");
    *label = arena_printf(a, "quack:%s", rest);
    if (!config->secret && is_set("QUACK_TOKEN"))
        config->secret = text_trim(a, getenv("QUACK_TOKEN"));
    return OK;
}

static status parse_catalog(sql_config *config, const char **label, arena *a, const char *rest,
                            error *err) {
    const char *whole = *label = rest;
    if (strip(&rest, "postgres:") || strip(&rest, "postgresql:")) {
        config->dialect = SQL_POSTGRES;
        config->target =
            text_starts_with(rest, "//") ? arena_printf(a, "postgresql:%s", rest) : rest;
        *label = postgres_label(&config->secret, a, config->target);
        return OK;
    }
    if (strip(&rest, "md:") || strip(&rest, "motherduck:"))
        return parse_motherduck(config, label, a, rest, err);
    if (strip(&rest, "mysql:"))
        return parse_mysql(config, label, rest, err);
    if (strip(&rest, "quack:"))
        return parse_quack(config, label, a, rest, err);
    if (strstr(rest, "://")) {
        *label = arena_strndup(a, whole, strcspn(whole, ":") + 1);
        return fail(err, UNSUPPORTED,
                    "dredge cannot open \"%s\" catalogs; it opens DuckDB files, SQLite, "
                    "PostgreSQL and Quack",
                    *label);
    }
    if (strstr(rest, "password=")) {
        *label = "the catalog";
        return fail(err, INVALID,
                    "the lake looks like a connection string; put postgres: before it");
    }
    const bool sqlite = strip(&rest, "sqlite:");
    const bool duckdb = !sqlite && strip(&rest, "duckdb:");
    if (!*rest)
        return fail(err, INVALID, "the lake has no name; give it as in ATTACH, like lake.ducklake");
    config->target = file_expand_home(a, rest);
    config->dialect =
        sqlite || (!duckdb && is_sqlite_file(config->target)) ? SQL_SQLITE : SQL_DUCKDB;
    return OK;
}

const char *sql_address_without_secrets(const char **variable, arena *a, const char *address) {
    const char *rest = text_trim(a, address), *label;
    strip(&rest, "ducklake:");
    sql_config config = {0};
    error ignored;
    const bool parsed = parse_catalog(&config, &label, a, rest, &ignored) == OK;
    *variable = config.remote == REMOTE_MOTHERDUCK && strchr(rest, '?') ? "MOTHERDUCK_TOKEN" : NULL;
    if (!parsed || *variable)
        return label;
    if (config.dialect != SQL_POSTGRES)
        return address;
    PQconninfoOption *options = PQconninfoParse(config.target, NULL);
    if (!options)
        return label;
    buffer rebuilt = {.arena = a};
    for (const PQconninfoOption *o = options; o->keyword; o++) {
        if (o->val && o->dispchar[0] == '*')
            *variable =
                *variable || text_equal(o->keyword, "password") ? "PGPASSWORD" : "a service file";
        else if (o->val && *o->val && !strpbrk(o->val, " \t\r\n\f\v'\\"))
            buffer_printf(&rebuilt, "%s=%s ", o->keyword, o->val);
        else if (o->val)
            add_keyword(&rebuilt, o->keyword, o->val);
    }
    PQconninfoFree(options);
    return *variable ? arena_printf(a, "postgres:%s", text_trim(a, buffer_text(&rebuilt)))
                     : address;
}

/* The secret that DuckLake would look for, or NULL if it would take the address for a path. */
static const char *secret_name(const char *address) {
    if (!strip(&address, "ducklake:"))
        return NULL;
    for (const char *c = address; *c; c++)
        if (!isalnum((unsigned char)*c) && *c != '_')
            return NULL;
    return *address ? address : "__default_ducklake";
}

bool sql_address_is_secret(const char *address) {
    const char *name = secret_name(address);
    return name && sql_has_secret(name);
}

status sql_parse_address(sql_config *config, const char **label, arena *a, const char *address,
                         error *err) {
    const char *rest = *label = text_trim(a, address), *name = secret_name(rest);
    if (name && sql_has_secret(name)) {
        secret_address stored;
        TRY(secret_address_read(&stored, a, name, err));
        config->schema = config->schema ? config->schema : stored.schema;
        config->secret = stored.token;
        return parse_catalog(config, label, a, stored.address, err);
    }
    strip(&rest, "ducklake:");
    if (name && !*rest)
        return fail(err, INVALID,
                    "the lake has no name, and DuckDB has no default DuckLake secret stored; give "
                    "it as in ATTACH, like lake.ducklake");
    if (name && access(rest, F_OK) != 0)
        return fail(err, NOT_FOUND,
                    "%s does not exist as a file, or as a secret in " SQL_SECRETS_FOLDER
                    "; store it "
                    "with CREATE PERSISTENT SECRET, or name a new file as duckdb:%s",
                    rest, rest);
    return parse_catalog(config, label, a, rest, err);
}
