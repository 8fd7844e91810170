/* Reads the string that names a catalog's database. */
#include "sql/address.h"

#include "base/buffer.h"
#include "base/text.h"

#include <libpq-fe.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static bool strip(const char **text, const char *prefix) {
    const bool found = strncasecmp(*text, prefix, strlen(prefix)) == 0;
    if (found)
        *text += strlen(prefix);
    return found;
}

/* Lists only the keywords that are known to be harmless. */
static const char *postgres_label(arena *a, const char *target) {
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

static const char *expand_home(arena *a, const char *path) {
    const char *home = getenv("HOME");
    return home && text_starts_with(path, "~/") ? arena_printf(a, "%s%s", home, path + 1) : path;
}

status sql_parse_address(sql_config *config, const char **label, arena *a, const char *address,
                         error *err) {
    const char *rest = text_trim(a, address);
    strip(&rest, "ducklake:");
    const char *whole = *label = rest;
    if (strip(&rest, "postgres:") || strip(&rest, "postgresql:")) {
        config->dialect = SQL_POSTGRES;
        config->target =
            text_starts_with(rest, "//") ? arena_printf(a, "postgresql:%s", rest) : rest;
        *label = postgres_label(a, config->target);
        return OK;
    }
    if (strip(&rest, "md:") || strip(&rest, "motherduck:") || strip(&rest, "mysql:") ||
        strstr(rest, "://")) {
        *label = arena_strndup(a, whole, strcspn(whole, ":") + 1);
        return fail(err, UNSUPPORTED,
                    "dredge cannot open \"%s\" catalogs; it opens DuckDB files, SQLite and "
                    "PostgreSQL",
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
    config->target = expand_home(a, rest);
    config->dialect =
        sqlite || (!duckdb && is_sqlite_file(config->target)) ? SQL_SQLITE : SQL_DUCKDB;
    return OK;
}
