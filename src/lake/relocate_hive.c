/* Keeps the hive values of added files through a relocation. DuckLake reads such a column from the
 * first `name=value` folder of a file's whole path, so the data path has a say in it: the old one
 * may have held the value, and the new one may hide it. */
#include "lake/relocate.h"

/* A file that would read another value gets all of its `name=value` folders anew, inside its
 * table's folder. Where a folder above that has the name already, no path can win against it, so
 * the name mapping gets another name for the column. */
static const char *const STATEMENTS[] = {
    ("CREATE TEMP MACRO hive_value(p, name) AS list_filter(regexp_split_to_array(p, "
     "'[/\\\\]')[:-2],"
     " lambda f: starts_with(f, name || '=') AND NOT regexp_matches(f, '=.*=|[?\\n]'))"
     "[1][length(name) + 2:]"),

    ("CREATE TABLE relocation_hive AS WITH found AS ("
     " SELECT f.file_id, d.mapping_id, m.source_name AS name,"
     "  coalesce(hive_value(as_recorded, name), hive_value(f.old, name)) AS value,"
     "  hive_value(new_root || f.folder, name) AS above,"
     "  hive_value(new_root || f.target, name) AS new_value, new_root"
     " FROM relocation_files f JOIN ducklake_data_file d ON d.data_file_id = f.file_id"
     " JOIN ducklake_name_mapping m USING (mapping_id), relocation_source,"
     " LATERAL (SELECT CASE WHEN d.path_is_relative AND starts_with(f.old, root)"
     "  THEN recorded_root || f.old[length(root) + 1:] END AS as_recorded)"
     " WHERE f.kind = 'data' AND m.is_partition AND f.target IS NOT NULL"
     ") SELECT file_id, mapping_id, name, value,"
     " CASE WHEN bool_or(above <> value) OVER (PARTITION BY mapping_id, name)"
     "  THEN name || '_' || md5(new_root || name)[:8] ELSE name END AS new_name,"
     " new_name <> name OR new_value IS DISTINCT FROM value AS moves"
     " FROM found WHERE value IS NOT NULL"),

    ("UPDATE relocation_files f SET link = h.folders || f.unique_name,"
     " target = f.folder || h.folders || f.unique_name FROM (SELECT file_id,"
     "  string_agg(new_name || '=' || value || '/', '' ORDER BY name) AS folders"
     "  FROM relocation_hive GROUP BY file_id HAVING bool_or(moves)) h"
     " WHERE f.kind = 'data' AND f.file_id = h.file_id"),

    ("UPDATE ducklake_name_mapping m SET source_name = h.new_name FROM (SELECT DISTINCT mapping_id,"
     "  name, new_name FROM relocation_hive WHERE new_name <> name) h"
     " WHERE m.is_partition AND m.mapping_id = h.mapping_id AND m.source_name = h.name"),

    "DROP TABLE relocation_hive",
};

status relocation_keep_hive_values(relocation *r, error *err) {
    for (size_t i = 0; i < COUNT_OF(STATEMENTS); i++)
        TRY(sql_exec(r->lake->db, STATEMENTS[i], SQL_NO_ARGS, err));
    return OK;
}
