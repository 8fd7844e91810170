/* dredge init */
#include "cli/command.h"

#include "base/file.h"
#include "base/text.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define IGNORE_FILE ".gitignore"
#define PLAIN_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-./"

typedef struct init_flags {
    const char *folder;
} init_flags;

static const option_spec init_options[] = {
    {.name = "folder",
     .value_name = "FOLDER",
     .kind = OPT_TEXT,
     .positional = true,
     OWN_FIELD(init_flags, folder),
     .help = "Where to write the project; it is made if need be. Default: the working folder."},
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

/* The new job would run a step of someone else's, or load into their lake. */
static status check_room(arena *a, const char *folder, error *err) {
    static const char *const needed[] = {PROJECT_FILE, "steps/load.sql", "checks/unique_ids.sql",
                                         "lake"};
    for (size_t i = 0; i < COUNT_OF(needed); i++)
        if (exists(arena_printf(a, "%s%s", folder, needed[i])))
            return fail(err, INVALID,
                        "%s%s exists, and init overwrites nothing; name a new folder: dredge init "
                        "FOLDER",
                        folder, needed[i]);
    return OK;
}

static void show_next(console *c, arena *a, const char *folder) {
    console_result(c, STYLE_PLAIN, "", "", "");
    console_result(c, STYLE_STRONG, "Next:", "", "");
    if (folder) {
        const char *quote = folder[strspn(folder, PLAIN_LETTERS)] ? "\"" : "";
        console_result(c, STYLE_PLAIN, arena_printf(a, "  cd %s%s%s", quote, folder, quote), "",
                       "");
    }
    console_result(c, STYLE_PLAIN, "  dredge run nightly        ", "",
                   "# create and load the lake");
    console_result(c, STYLE_PLAIN, "  dredge runs nightly last  ", "", "# see what the run did");
    console_result(c, STYLE_PLAIN, "  dredge serve              ", "",
                   "# follow the schedule, with a dashboard");
}

static status answer_init(json_t *document, arena *a, settings *s, console *c, error *err) {
    const char *given = ((const init_flags *)s->own)->folder;
    const char *folder =
        given ? arena_printf(a, "%s%s", given, text_ends_with(given, "/") ? "" : "/") : "";
    json_t *files = json_array();
    json_object_set_new(document, "files", files);
    TRY(check_room(a, folder, err));
    for (size_t i = 0; i < COUNT_OF(starter_files); i++) {
        const char *path = arena_printf(a, "%s%s", folder, starter_files[i].name);
        if (text_equal(starter_files[i].name, IGNORE_FILE) && exists(path)) {
            console_result(c, STYLE_WARNING, "Kept  ", path, "; add /lake/ and /runs/ to it");
            continue;
        }
        TRY(create_file(path, starter_files[i].text, err));
        json_array_append_new(files, json_text(path));
        console_result(c, STYLE_GOOD, "Wrote ", path, "");
    }
    show_next(c, a, given);
    return OK;
}

const command init_command = {
    .name = "init",
    .options = {{init_options}, sizeof(init_flags)},
    .summary = "Start a project with a lake and a scheduled job",
    .description =
        "Writes dredge.yaml, a SQL step, a check and a .gitignore. It overwrites no file.\n",
    .closing = "Example:\n"
               "  dredge init shop && cd shop && dredge run nightly\n",
    .answer = answer_init,
};
