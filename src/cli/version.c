/* dredge --version */
#include "cli/version.h"

#include "base/buffer.h"
#include "lake/catalog/format.h"
#include "sql/duckdb/extras.h"

static status answer(json_t *document, arena *a, settings *s, console *c, error *err) {
    (void)c;
    const char *older, *newer;
    TRY(sql_duckdb_version(&older, SQL_DUCKDB_OLDER, err));
    TRY(sql_duckdb_version(&newer, SQL_DUCKDB_NEWER, err));
    older += *older == 'v';
    newer += *newer == 'v';
    json_t *formats = json_array();
    buffer names = {.arena = a};
    for (const format_traits *f = lake_formats; f->name; f++) {
        json_array_append_new(formats, json_text(f->name));
        buffer_separate(&names, ", ");
        buffer_add(&names, f->name);
    }
    json_object_set_new(document, "version", json_text(DREDGE_VERSION));
    json_object_set_new(document, "duckdb_version", json_text(older));
    json_object_set_new(document, "duckdb_versions", json_pack("[ss]", older, newer));
    json_object_set_new(document, "ducklake_formats", formats);
    if (!s->json)
        printf("dredge " DREDGE_VERSION "\nDuckDB libraries %s, %s\nDuckLake formats %s\n", older,
               newer, buffer_text(&names));
    return OK;
}

const command version_command = {
    .name = "--version",
    .description = "Names this release, the DuckDB libraries and the DuckLake formats.\n",
    .closing = "Example:\n"
               "  dredge --version --json\n",
    .answer = answer,
};
