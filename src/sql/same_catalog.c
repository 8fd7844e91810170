/* Reduces an address to the text that all spellings of it share. */
#include "sql/same_catalog.h"

#include "base/text.h"
#include "sql/address.h"

#include <inttypes.h>
#include <libpq-fe.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>

/* As libpq would have it: from the address, or else its variable. */
static const char *keyword(const PQconninfoOption *options, const char *name,
                           const char *fallback) {
    for (const PQconninfoOption *o = options; o->keyword; o++) {
        if (!text_equal(o->keyword, name))
            continue;
        const char *value = o->val || !o->envvar ? o->val : getenv(o->envvar);
        return value && *value ? value : fallback;
    }
    return fallback;
}

static const char *postgres_identity(arena *a, const char *target) {
    PQconninfoOption *options = PQconninfoParse(target, NULL);
    if (!options)
        return NULL;
    const char *host = keyword(options, "host", keyword(options, "hostaddr", ""));
    if (text_equal(host, "127.0.0.1") || text_equal(host, "::1"))
        host = "localhost";
    const char *identity = arena_printf(
        a, "postgres\n%s\n%s\n%s\n%s", keyword(options, "service", ""), host,
        keyword(options, "port", "5432"), keyword(options, "dbname", keyword(options, "user", "")));
    PQconninfoFree(options);
    return identity;
}

static const char *file_identity(arena *a, const char *path) {
    struct stat info;
    if (stat(path, &info) == 0)
        return arena_printf(a, "file %ju %ju", (uintmax_t)info.st_dev, (uintmax_t)info.st_ino);
    if (stat(arena_printf(a, "%s.", path_folder(a, path)), &info) == 0) /* it may be restored */
        return arena_printf(a, "folder %ju %ju %s", (uintmax_t)info.st_dev, (uintmax_t)info.st_ino,
                            path_name(path));
    return path;
}

static const char *identity_of(arena *a, const char *address, const char *schema) {
    sql_config config = {.schema = schema, .delegated = true}; /* which admits every kind */
    const char *label, *place;
    error ignored;
    if (sql_parse_address(&config, &label, a, address, &ignored) != OK)
        return NULL;
    const bool on_postgres = config.dialect == SQL_POSTGRES;
    if (sql_is_file(&config))
        place = file_identity(a, config.target);
    else if (on_postgres)
        place = postgres_identity(a, config.target);
    else
        place = arena_printf(a, "remote %d %s", (int)config.remote, config.target);
    const bool is_default =
        !config.schema || strcasecmp(config.schema, on_postgres ? "public" : "main") == 0;
    return place ? arena_printf(a, "%s\n%s", place, is_default ? "" : config.schema) : NULL;
}

bool sql_same_catalog(const char *address, const char *schema, const char *other_address,
                      const char *other_schema) {
    SCRATCH(a);
    const char *identity = identity_of(a, address, schema);
    return identity && text_equal(identity, identity_of(a, other_address, other_schema));
}
