/* Turns a stored DuckLake secret into the address that it stands for. */
#include "sql/address_secret.h"

#include "base/buffer.h"
#include "base/text.h"
#include "sql/secrets.h"

#include <string.h>
#include <strings.h>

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

status secret_address_read(secret_address *out, arena *a, const char *name, error *err) {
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
