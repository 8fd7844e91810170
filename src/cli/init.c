/* dredge init */
#include "cli/command.h"

#include "backup/repository/open.h"
#include "backup/stale_catalog.h"
#include "base/buffer.h"
#include "base/file.h"
#include "base/text.h"
#include "lake/files/data_path.h"
#include "maintain/set_policy.h"
#include "report/maintain_report.h"
#include "sql/address.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define IGNORE_FILE ".gitignore"
#define NAME_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-"
#define PLAIN_LETTERS NAME_LETTERS "./"

typedef struct init_flags {
    const char *folder, *address, *name;
} init_flags;

static const option_spec init_options[] = {
    {.name = "folder",
     .value_name = "FOLDER",
     .kind = OPT_TEXT,
     .positional = true,
     OWN_FIELD(init_flags, folder),
     .help = "Where to write the project; it is made if need be. Default: the working folder."},
    {.name = "lake",
     .value_name = "LAKE",
     .kind = OPT_TEXT,
     OWN_FIELD(init_flags, address),
     .help = "Adopt this existing lake, as in ATTACH, in place of the example."},
    {.name = "name",
     .value_name = "NAME",
     .kind = OPT_TEXT,
     OWN_FIELD(init_flags, name),
     .fallback = "lake",
     .help = "What the project calls that lake."},
    {0},
};

/* The project file comes last, so that there is no project without its steps. */
static const struct starter_file {
    const char *name, *text;
} starter_files[] = {
    {"steps/load.sql",
     "-- The job's lake is the default database, and its parameters are variables.\n"
     "CREATE TABLE IF NOT EXISTS orders (id BIGINT, amount DECIMAL(10, 2), loaded_at "
     "TIMESTAMPTZ);\n"
     "\n"
     "INSERT INTO orders\n"
     "SELECT (SELECT coalesce(max(id), 0) FROM orders) + range + 1, 5 + range % 90, now()\n"
     "FROM range(getvariable('rows'));\n"
     "\n"
     "-- The result of a query is kept with the run.\n"
     "SELECT count(*) AS orders, sum(amount) AS revenue FROM orders;\n"},
    {"checks/unique_ids.sql", "-- A check selects the offending rows. Any row fails the job.\n"
                              "SELECT id, count(*) AS copies FROM orders GROUP BY id HAVING "
                              "count(*) > 1;\n"},
    {IGNORE_FILE, "/lake/\n/runs/\n"},
    {PROJECT_FILE, "lakes:\n"
                   "  shop:\n"
                   "    catalog: ducklake:sqlite:lake/catalog.sqlite\n"
                   "    data_path: lake/data/         # with this, the first run creates the lake\n"
                   "    maintain: {expire_older_than: 7d}\n"
                   "\n"
                   "jobs:\n"
                   "  nightly:\n"
                   "    description: Load the day's orders\n"
                   "    lake: shop\n"
                   "    schedule: \"0 7 * * *\"         # followed by `dredge serve`\n"
                   "    timezone: UTC\n"
                   "    timeout: 30m\n"
                   "    params: {rows: 1000}          # dredge run nightly --param rows=50\n"
                   "    retain: {runs: 30}\n"
                   "    steps:\n"
                   "      - sql: steps/load.sql\n"
                   "      - check: checks/unique_ids.sql\n"
                   "      - maintain: {}\n"},
};

static status create_file(const char *path, const char *text, error *err) {
    TRY(file_make_folders(path, err));
    FILE *file = fopen(path, "wxe");
    if (!file)
        return fail_errno(err, "cannot create %s", path);
    const bool written = fputs(text, file) >= 0;
    if (fclose(file) == 0 && written)
        return OK;
    const status result = fail_errno(err, "cannot write %s", path);
    unlink(path);
    return result;
}

static bool exists(const char *path) {
    struct stat info;
    return lstat(path, &info) == 0;
}

static status check_absent(arena *a, const char *folder, const char *name, error *err) {
    if (!exists(arena_printf(a, "%s%s", folder, name)))
        return OK;
    return fail(err, INVALID,
                "%s%s exists, and init overwrites nothing; name a new folder: dredge init FOLDER",
                folder, name);
}

/* The new job would run a step of someone else's, or load into their lake. */
static status check_room(arena *a, const char *folder, error *err) {
    static const char *const needed[] = {PROJECT_FILE, "steps/load.sql", "checks/unique_ids.sql",
                                         "lake"};
    for (size_t i = 0; i < COUNT_OF(needed); i++)
        TRY(check_absent(a, folder, needed[i], err));
    return OK;
}

static void show_next(console *c, arena *a, const char *folder, const char *first_run) {
    console_result(c, STYLE_PLAIN, "", "", "");
    console_result(c, STYLE_STRONG, "Next:", "", "");
    if (folder) {
        const char *quote = folder[strspn(folder, PLAIN_LETTERS)] ? "\"" : "";
        console_result(c, STYLE_PLAIN, arena_printf(a, "  cd %s%s%s", quote, folder, quote), "",
                       "");
    }
    console_result(c, STYLE_PLAIN, "  dredge run nightly        ", "", first_run);
    console_result(c, STYLE_PLAIN, "  dredge runs nightly last  ", "", "# see what the run did");
    console_result(c, STYLE_PLAIN, "  dredge serve              ", "",
                   "# follow the schedule, with a dashboard");
}

static status write_file(json_t *files, arena *a, console *c, const char *folder,
                         const struct starter_file *file, error *err) {
    const char *path = arena_printf(a, "%s%s", folder, file->name);
    if (text_equal(file->name, IGNORE_FILE) && exists(path)) {
        const bool has_lake = text_starts_with(file->text, "/lake/");
        console_result(c, STYLE_WARNING, "Kept  ", path,
                       has_lake ? "; add /lake/ and /runs/ to it" : "; add /runs/ to it");
        return OK;
    }
    TRY(create_file(path, file->text, err));
    json_array_append_new(files, json_text(path));
    console_result(c, STYLE_GOOD, "Wrote ", path, "");
    return OK;
}

/* Adopting a lake that exists. */

#define ADDRESS_VARIABLE "LAKE_ADDRESS"

/* A line of the lake's entry, or nothing. YAML reads JSON's strings, and $${ stands for ${. */
static void add_key(buffer *text, const char *key, const char *value) {
    if (!value)
        return;
    buffer literal = {.arena = text->arena};
    for (const char *at = value; *at; at++)
        buffer_printf(&literal, "%s%c", text_starts_with(at, "${") ? "$" : "", *at);
    json_t *string = json_text(buffer_text(&literal));
    char *quoted = json_dumps(string, JSON_ENCODE_ANY);
    buffer_printf(text, "    %s: %s\n", key, quoted);
    free(quoted);
    json_decref(string);
}

/* As it reads from any folder. NULL if it holds a secret, which a project file must not. */
static const char *portable_address(arena *a, const lake *l, const char *address) {
    const char *file;
    error ignored;
    if (sql_address_is_secret(address))
        return address;
    if (l->catalog_file && store_resolve(&file, a, l->store, l->catalog_file, &ignored) == OK)
        return arena_printf(a, "%s%s", strcasestr(l->label, "sqlite:") == l->label ? "sqlite:" : "",
                            file);
    sql_config parsed = {.delegated = true};
    const char *label;
    if (sql_parse_address(&parsed, &label, a, address, &ignored) != OK ||
        parsed.remote == REMOTE_MYSQL)
        return NULL;
    const bool has_secret = parsed.remote ? strchr(address, '?') != NULL
                                          : parsed.secret || strcasestr(address, "password");
    return has_secret ? NULL : address;
}

/* It names no window, as that would replace what the lake has stored. */
static const char *adopting_project(arena *a, console *c, const char *name, const settings *s,
                                    const lake *l) {
    buffer text = {.arena = a};
    buffer_printf(&text, "lakes:\n  %s:\n", name);
    const char *address = portable_address(a, l, s->lake);
    add_key(&text, "catalog", address);
    if (!address) {
        buffer_add(&text, "    catalog: \"${" ADDRESS_VARIABLE "}\"\n");
        console_notice(c, NOTICE_INFO, NULL,
                       "the address may hold a secret, so it is not written down; put it in the "
                       "variable " ADDRESS_VARIABLE);
    }
    add_key(&text, "data_path", l->data_path_is_relative ? l->data_path : NULL);
    add_key(&text, "metadata_schema", s->metadata_schema);
    add_key(&text, "duckdb", s->duckdb);
    const rulebook book = policy_rulebook(s, l);
    add_key(&text, "repo", rule_for_lake(&book, repo_options).typed);
    buffer_printf(&text,
                  "    # maintain: {expire_older_than: 30d, keep_monthly: 12}\n"
                  "\n"
                  "jobs:\n"
                  "  nightly:\n"
                  "    description: Maintain the lake\n"
                  "    lake: %s\n"
                  "    schedule: \"0 3 * * *\"         # followed by `dredge serve`\n"
                  "    timezone: UTC\n"
                  "    retain: {runs: 30}\n"
                  "    steps:\n"
                  "      - maintain: {}\n",
                  name);
    return buffer_text(&text);
}

static status take_first_backup(json_t *document, lake *l, const settings *s, console *c,
                                error *err) {
    policy_request store = {0};
    LIST_ADD(l->arena, &store.set, arena_printf(l->arena, "repo=%s", s->repo));
    TRY(policy_change(l, s, &store, s->observer, err));
    repository *r;
    TRY(repository_open_named(&r, l->arena, s, false, err));
    TRY(stale_catalog_hold(l, r, s->observer, err));
    const backup_settings chosen = {.threads = (int)s->threads, .memory_bytes = s->memory_bytes};
    backup_result taken;
    console_activity(c, "backup");
    const status outcome = backup_take(&taken, l, r, &chosen, s->observer, err);
    console_activity(c, NULL);
    TRY(outcome);
    json_object_set_new(document, "backup", json_text(taken.id));
    console_result(c, STYLE_GOOD, "Took backup ",
                   arena_printf(l->arena, "%s in %s", taken.id, repository_path(r)), "");
    return OK;
}

/* The project comes after the backup, so that the same command can be tried again. */
static status write_adoption(json_t *document, settings *s, const char *name, const char *folder,
                             console *c, error *err) {
    SCRATCH(a);
    lake *l;
    TRY(policy_open_lake(&l, a, s, LAKE_MAINTAIN, err));
    TRY(lake_require_anchor(l, NULL, err));
    if (s->repo)
        TRY(take_first_backup(document, l, s, c, err));
    else
        console_notice(c, NOTICE_INFO, NULL,
                       "without --repo there is no backup, and deletions are final");
    json_t *files = json_object_get(document, "files");
    TRY(write_file(files, a, c, folder, &(struct starter_file){IGNORE_FILE, "/runs/\n"}, err));
    return write_file(files, a, c, folder,
                      &(struct starter_file){PROJECT_FILE, adopting_project(a, c, name, s, l)},
                      err);
}

static status show_dry_run(json_t *document, settings *s, console *c, error *err) {
    s->dry_run = true;
    maintain_report *report = maintain_report_open(s->arena, c, true);
    maintain_result result;
    const status outcome = maintain_lake(&result, s, maintain_report_observer(report), err);
    if (!console_config_of(c)->json)
        maintain_report_end(report, &result, outcome == OK ? NULL : err);
    json_object_set_new(
        document, "preview",
        json_pack("{sIsIsI}", "snapshots_expired",
                  (json_int_t)MAX(result.before.snapshots - result.after.snapshots, 0),
                  "written_bytes", (json_int_t)result.written_bytes, "deleted_bytes",
                  (json_int_t)result.deleted_bytes));
    return outcome;
}

static status adopt(json_t *document, settings *s, const char *folder, console *c, error *err) {
    static const option_set options = {.groups = {MAINTAIN_GROUPS}};
    const init_flags *flags = s->own;
    if (flags->name[strspn(flags->name, NAME_LETTERS)])
        return fail(err, INVALID, "--name: give only letters, digits, - and _");
    if (s->data_path)
        return fail(err, INVALID,
                    "init takes the data path that the catalog records; leave out --data-path");
    TRY(check_absent(s->arena, folder, PROJECT_FILE, err));
    TRY(policy_refuse_dry_run(s, err));
    settings of_lake;
    TRY(settings_derive(&of_lake, s, &options,
                        &(option_values){&(option_value){"lake", flags->address, NULL}, 1, 1},
                        err));
    TRY(write_adoption(document, &of_lake, flags->name, folder, c, err));
    s->lake_label = of_lake.lake_label;
    TRY(show_dry_run(document, &of_lake, c, err));
    show_next(c, s->arena, flags->folder, "# do what the dry run shows");
    return OK;
}

static status answer_init(json_t *document, arena *a, settings *s, console *c, error *err) {
    const char *given = ((const init_flags *)s->own)->folder;
    const char *folder =
        given ? arena_printf(a, "%s%s", given, text_ends_with(given, "/") ? "" : "/") : "";
    json_t *files = json_array();
    json_object_set_new(document, "files", files);
    if (((const init_flags *)s->own)->address)
        return adopt(document, s, folder, c, err);
    if (s->repo || s->metadata_schema || s->data_path || s->duckdb)
        return fail(err, INVALID,
                    "--lake LAKE is missing; only a lake that exists takes those flags");
    TRY(check_room(a, folder, err));
    for (size_t i = 0; i < COUNT_OF(starter_files); i++)
        TRY(write_file(files, a, c, folder, &starter_files[i], err));
    show_next(c, a, given, "# create and load the lake");
    return OK;
}

const command init_command = {
    .name = "init",
    .options = {{init_options, repo_options, attach_options, wait_options}, sizeof(init_flags)},
    .summary = "Start a project with a lake and a scheduled job",
    .description =
        "Writes dredge.yaml, a SQL step, a check and a .gitignore. It overwrites no file.\n"
        "\n"
        "With --lake it adopts a lake instead: it stores the repository, takes a first\n"
        "backup, writes a project with a nightly job, and shows a dry run of that job.\n",
    .closing = "Examples:\n"
               "  dredge init shop && cd shop && dredge run nightly\n"
               "  dredge init --lake postgres:dbname=shop --repo s3://backups/shop/\n",
    .answer = answer_init,
};
