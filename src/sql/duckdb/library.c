/* Loads one of the two DuckDB libraries, at first need: 1.5 for whatever it can serve, else 2.0.
 * All databases that are open at one time share a library. A process that turns to another lake, or
 * has read a stored secret before it knew its lake, may go on with the other one. */
#include "sql/duckdb/library.h"

#include "base/text.h"
#include "os/machine.h"
#include "sql/traits.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

typedef struct library {
    const char *release, *file; /* the file is found by the program's run path */
    bool loaded;
    duck_functions functions;
} library;

static library older = {.release = SQL_DUCKDB_OLDER,
                        .file = MACHINE_LIBRARY("libduckdb-" SQL_DUCKDB_OLDER)};
static library newer = {.release = SQL_DUCKDB_NEWER,
                        .file = MACHINE_LIBRARY("libduckdb-" SQL_DUCKDB_NEWER)};

static struct {
    pthread_mutex_t mutex;
    library *chosen, *in_use; /* each may be NULL */
    bool prefers_newer;
    int64_t open_databases;
} process = {.mutex = PTHREAD_MUTEX_INITIALIZER};

duck_functions duck;

static library *library_of(const char *release) {
    if (text_equal(release, older.release))
        return &older;
    return text_equal(release, newer.release) ? &newer : NULL;
}

static status fail_to_load(const library *l, error *err) {
    return fail(err, FAILED,
                "cannot load DuckDB %s: %s; dredge needs the folder lib/dredge that was installed "
                "with it",
                l->release, dlerror());
}

static status load(library *l, error *err) {
    static const struct {
        const char *name;
        size_t offset;
    } symbols[] = {
#define DUCK_SYMBOL(name) {"duckdb_" #name, offsetof(duck_functions, name)},
        DUCK_FUNCTIONS(DUCK_SYMBOL)
#undef DUCK_SYMBOL
    };
    if (l->loaded)
        return OK;
    void *handle = dlopen(l->file, RTLD_LAZY | RTLD_LOCAL);
    if (!handle)
        return fail_to_load(l, err);
    for (size_t i = 0; i < COUNT_OF(symbols); i++) {
        void *function = dlsym(handle, symbols[i].name);
        if (!function)
            return fail_to_load(l, err);
        memcpy((char *)&l->functions + symbols[i].offset, (void *)&function, sizeof function);
    }
    l->loaded = true;
    return OK;
}

bool sql_duckdb_is_release(const char *text) {
    return library_of(text) != NULL;
}

void sql_duckdb_choose(const char *release) {
    pthread_mutex_lock(&process.mutex);
    process.chosen = library_of(release);
    process.prefers_newer = false;
    pthread_mutex_unlock(&process.mutex);
}

void sql_duckdb_prefer_newer(void) {
    pthread_mutex_lock(&process.mutex);
    process.prefers_newer = true;
    pthread_mutex_unlock(&process.mutex);
}

/* The one for a database that either can open. */
static library *usual_library(void) {
    if (process.chosen)
        return process.chosen;
    if (process.prefers_newer && process.open_databases == 0)
        return &newer;
    return process.in_use ? process.in_use : &older;
}

bool sql_duckdb_is_newer(void) {
    pthread_mutex_lock(&process.mutex);
    const bool is_newer = usual_library() == &newer;
    pthread_mutex_unlock(&process.mutex);
    return is_newer;
}

status sql_duckdb_version(const char **out, const char *release, error *err) {
    library *l = library_of(release);
    pthread_mutex_lock(&process.mutex);
    const status result = load(l, err);
    pthread_mutex_unlock(&process.mutex);
    *out = result == OK ? l->functions.library_version() : NULL;
    return result;
}

static uint64_t number_at(int file, off_t offset) {
    uint64_t number;
    return pread(file, &number, sizeof number, offset) == sizeof number ? number : 0;
}

/* A file begins with a main header and two that checkpoints write in turn. When 2.0 raises the
 * storage version of an existing file, it changes only those two. */
static bool is_beyond_older(int file) {
    enum {
        MAGIC_AT = 8,
        VERSION_AT = 12,
        FLAGS_AT = 20,
        ENCRYPTED = 1,
        HEADER_BYTES = 4096,
        SERIALIZATION_AT = 56,
        NEWEST_VERSION = 68,
        NEWEST_SERIALIZATION = 7
    };
    const uint64_t magic = number_at(file, MAGIC_AT);
    if (memcmp(&magic, "DUCK", 4) != 0)
        return false;
    return number_at(file, VERSION_AT) > NEWEST_VERSION ||
           (!(number_at(file, FLAGS_AT) & ENCRYPTED) &&
            (number_at(file, HEADER_BYTES + SERIALIZATION_AT) > NEWEST_SERIALIZATION ||
             number_at(file, 2 * HEADER_BYTES + SERIALIZATION_AT) > NEWEST_SERIALIZATION));
}

const char *sql_duckdb_release_of_file(const char *path) {
    const int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return older.release;
    const library *needed = is_beyond_older(file) ? &newer : &older;
    close(file);
    return needed->release;
}

const char *sql_duckdb_release_of_storage(const char *version) {
    return !version || text_starts_with(version, "v0.") || text_starts_with(version, "v1.")
               ? older.release
               : newer.release;
}

static bool needs_newer(const sql_config *config) {
    if (!sql_traits_of(config)->duckdb_storage || !config->target)
        return false;
    return library_of(access(config->target, F_OK) == 0
                          ? sql_duckdb_release_of_file(config->target)
                          : sql_duckdb_release_of_storage(config->storage_version)) == &newer;
}

static status acquire(bool only_newer, bool prefers_newer, error *err) {
    if (only_newer && process.chosen == &older)
        return fail(err, INVALID,
                    "the catalog is in the storage format of DuckDB 2.0, which 1.5 cannot open; "
                    "leave out --duckdb 1.5, or `duckdb` in the project file");
    library *wanted = only_newer || (prefers_newer && !process.chosen) ? &newer : usual_library();
    if (wanted != process.in_use) {
        if (process.open_databases > 0)
            return fail(err, UNSUPPORTED,
                        "this needs DuckDB %s while the other is in use; give --duckdb %s",
                        wanted->release, wanted->release);
        TRY(load(wanted, err));
        duck = wanted->functions;
        process.in_use = wanted;
    }
    process.open_databases++;
    return OK;
}

status duck_library_acquire(const sql_config *config, error *err) {
    const bool only_newer = needs_newer(config);
    pthread_mutex_lock(&process.mutex);
    const status result = acquire(only_newer, config->prefers_newer, err);
    pthread_mutex_unlock(&process.mutex);
    return result;
}

void duck_library_release(void) {
    pthread_mutex_lock(&process.mutex);
    process.open_databases--;
    pthread_mutex_unlock(&process.mutex);
}
