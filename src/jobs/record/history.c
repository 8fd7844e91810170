/* The folders of runs. A run's folder appears and disappears by one rename, so that it is never
 * seen without its record.
 *
 * Whoever runs a job locks byte 0 of the job's lock file, and then the byte at the run's number. */
#include "jobs/record/history.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/scratch.h"
#include "base/text.h"
#include "jobs/record/record.h"
#include "jobs/record/run_page.h"
#include "os/disk.h"
#include "os/lock.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define LOCK_FILE ".lock"
#define LAST_NUMBER_FILE ".last"
#define STARTING_FOLDER ".starting"
#define PRUNED_FOLDER ".pruned"
#define CANCEL_FILE "cancel"

enum {
    JOB_BYTE = 0,
    MOST_NUMBER_DIGITS = 15,
    MOST_FIRST_PAGE_BYTES = 32 << 10,
};

static const char *job_folder(arena *a, const project *p, const char *job) {
    return arena_printf(a, "%s" RUNS_FOLDER "%s/", p->folder, job);
}

static const char *run_folder(arena *a, const char *parent, int64_t number) {
    return arena_printf(a, "%s%" PRId64 "/", parent, number);
}

static const char *join(arena *a, const char *folder, const char *name) {
    return arena_printf(a, "%s%s", folder, name);
}

static status check_job(const char *job, error *err) {
    return job_name_is_safe(job) ? OK : fail(err, INVALID, "\"%.100s\" is no name of a job", job);
}

const char *run_step_file(arena *a, const run_record *run, size_t step, const char *suffix) {
    if (!run->abandoned.count)
        return arena_printf(a, "%sstep-%zu%s", run->folder, step + 1, suffix);
    return arena_printf(a, "%sattempt-%zu-step-%zu%s", run->folder, run->abandoned.count + 1,
                        step + 1, suffix);
}

static status write_record(arena *a, const run_record *run, const char *folder, error *err) {
    json_t *record = run_to_json(run);
    char *text = json_dumps(record, JSON_INDENT(2) | JSON_REAL_PRECISION(15));
    json_decref(record);
    if (!text)
        return fail(err, FAILED, "out of memory");
    arena_defer(a, free, text);
    return disk_replace(join(a, folder, RUN_RECORD), join(a, text, "\n"),
                        run->state == RUN_RUNNING ? 0 : REPLACE_DURABLE, err);
}

/* NONE unless it is spelled as dredge spells the number of a run. */
static int64_t number_of(const char *name) {
    const size_t digits = strspn(name, "0123456789");
    const bool is_number = digits && digits <= MOST_NUMBER_DIGITS && !name[digits] && *name != '0';
    return is_number ? strtoll(name, NULL, 10) : NONE;
}

/* A folder that is not there is empty. */
static status list_names(text_list *out, arena *a, const char *folder, error *err) {
    *out = (text_list){0};
    DIR *listing = opendir(folder);
    if (!listing)
        return errno == ENOENT || errno == ENOTDIR ? OK : fail_errno(err, "cannot list %s", folder);
    for (const struct dirent *entry; (entry = readdir(listing));)
        LIST_ADD(a, out, arena_strdup(a, entry->d_name));
    closedir(listing);
    return OK;
}

/* Of everything that has a number for its name, lowest first. */
static status list_numbers(int64_list *out, arena *a, const char *folder, error *err) {
    *out = (int64_list){0};
    text_list names;
    TRY(list_names(&names, a, folder, err));
    for (size_t i = 0; i < names.count; i++)
        if (number_of(names.items[i]) != NONE)
            LIST_ADD(a, out, number_of(names.items[i]));
    LIST_SORT(out, compare_int64);
    return OK;
}

/* A real folder, and no link to one, that has a record or may have one. */
static bool is_run(arena *a, const char *parent, int64_t number) {
    const char *path = arena_printf(a, "%s%" PRId64, parent, number);
    struct stat info;
    if (lstat(path, &info) != 0 || !S_ISDIR(info.st_mode))
        return false;
    return lstat(join(a, path, "/" RUN_RECORD), &info) == 0 ? S_ISREG(info.st_mode)
                                                            : errno != ENOENT;
}

static status lock_run(int fd, int64_t at, const char *job, error *err) {
    const status result = lock_byte(fd, at);
    if (result != LOCKED)
        return result == OK ? OK : fail_errno(err, "cannot lock the runs of %s", job);
    return fail(err, LOCKED, "%s is running already; `dredge runs %s --follow` waits for its end",
                job, job);
}

static status make_folder(const char *path, error *err) {
    return mkdir(path, S_IRWXU) == 0 || errno == EEXIST ? OK
                                                        : fail_errno(err, "cannot make %s", path);
}

/* True if it was open. A folder of another user, such as a mounted volume, cannot be changed; the
 * folders that dredge makes in it are private all the same. */
static bool close_folder(const char *path) {
    struct stat info;
    if (stat(path, &info) != 0 || !(info.st_mode & (S_IRWXG | S_IRWXO)))
        return false;
    (void)chmod(path, info.st_mode & ~(mode_t)(S_IFMT | S_IRWXG | S_IRWXO));
    return true;
}

static status close_job_folder(const project *p, const char *job, error *err) {
    SCRATCH(a);
    const char *folder = job_folder(a, p, job);
    if (access(join(a, folder, LOCK_FILE), F_OK) != 0 || !close_folder(folder))
        return OK;
    int64_list numbers;
    TRY(list_numbers(&numbers, a, folder, err));
    for (size_t i = 0; i < numbers.count; i++)
        if (is_run(a, folder, numbers.items[i]))
            close_folder(run_folder(a, folder, numbers.items[i]));
    return OK;
}

status history_make_private(const project *p, error *err) {
    SCRATCH(a);
    const char *folder = join(a, p->folder, RUNS_FOLDER);
    TRY(make_folder(folder, err));
    close_folder(folder);
    text_list names;
    TRY(list_names(&names, a, folder, err));
    for (size_t i = 0; i < names.count; i++)
        if (job_name_is_safe(names.items[i]))
            TRY(close_job_folder(p, names.items[i], err));
    return OK;
}

const char *history_job_file(arena *a, const project *p, const char *job, const char *name) {
    return join(a, job_folder(a, p, job), name);
}

/* Above the last that was given out, and above every name in the folder. */
static status take_number(int64_t *out, arena *a, const char *folder, error *err) {
    const char *path = join(a, folder, LAST_NUMBER_FILE);
    char *text;
    int64_t last = 0;
    if (file_read_text(&text, a, path, MOST_NUMBER_DIGITS + 2, err) == OK)
        last = MAX(number_of(text_trim(a, text)), 0);
    int64_list numbers;
    TRY(list_numbers(&numbers, a, folder, err));
    *out = MAX(last, numbers.count ? numbers.items[numbers.count - 1] : 0) + 1;
    return disk_replace(path, arena_printf(a, "%" PRId64 "\n", *out), 0, err);
}

status history_begin(run_record *out, arena *a, const project *p, const char *job, error *err) {
    TRY(check_job(job, err));
    const char *folder = job_folder(a, p, job);
    TRY(history_make_private(p, err));
    run_list last; /* if it was killed, reading it gives it its page */
    TRY(history_list(&last, a, p, job, 1, err));
    TRY(make_folder(folder, err));
    const int lock = disk_open(a, join(a, folder, LOCK_FILE), O_RDWR | O_CREAT, 0666);
    if (lock < 0)
        return fail_errno(err, "cannot write in %s", folder);
    TRY(lock_run(lock, JOB_BYTE, job, err));
    int64_t number;
    TRY(take_number(&number, a, folder, err));
    TRY(lock_run(lock, number, job, err));

    *out = run_blank(arena_strdup(a, job), number, run_folder(a, folder, number));
    out->state = RUN_RUNNING;
    out->started_us = clock_now_us();
    out->dredge_version = DREDGE_VERSION;
    const char *starting = join(a, folder, STARTING_FOLDER);
    scratch_remove_tree(starting);
    TRY(make_folder(starting, err));
    TRY(write_record(a, out, join(a, starting, "/"), err));
    return rename(starting, out->folder) == 0 ? OK : fail_errno(err, "cannot make %s", out->folder);
}

status history_save_page(const run_record *run, error *err) {
    SCRATCH(a);
    return disk_replace(join(a, run->folder, RUN_PAGE), run_page(a, run), 0, err);
}

status history_save(const run_record *run, error *err) {
    SCRATCH(a);
    TRY(write_record(a, run, run->folder, err));
    return run->state != RUN_RUNNING ? history_save_page(run, err) : OK;
}

typedef struct allowance {
    int64_t real, dry;
} allowance;

/* A run that could not be looked at, or that a newer dredge wrote, stays. */
static status prune_run(allowance *left, arena *a, const char *folder, int64_t number, error *err) {
    run_record run = run_blank("", number, run_folder(a, folder, number));
    const status read = run_load(&run, a, err);
    if ((run.dry_run ? left->dry-- : left->real--) > 0 || (read != OK && read != CORRUPT))
        return OK;
    const char *pruned = join(a, folder, PRUNED_FOLDER);
    scratch_remove_tree(pruned);
    if (rename(arena_printf(a, "%s%" PRId64, folder, number), pruned) != 0)
        return fail_errno(err, "cannot remove the old run %s by way of %s", run.folder, pruned);
    scratch_remove_tree(pruned);
    return OK;
}

status history_prune(const project *p, const char *job, int64_t keep, error *err) {
    TRY(check_job(job, err));
    arena a = {0}, each = {0};
    const char *folder = job_folder(&a, p, job);
    int64_list numbers;
    allowance left = {keep, keep};
    status result = list_numbers(&numbers, &a, folder, err);
    for (size_t i = numbers.count; result == OK && i-- > 0;) {
        if (is_run(&each, folder, numbers.items[i]))
            result = prune_run(&left, &each, folder, numbers.items[i], err);
        arena_free(&each);
    }
    arena_free(&a);
    return result;
}

static int compare_names(const void *left, const void *right) {
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

status history_jobs(text_list *out, arena *a, const project *p, error *err) {
    *out = (text_list){0};
    text_list names;
    TRY(list_names(&names, a, join(a, p->folder, RUNS_FOLDER), err));
    for (size_t i = 0; i < names.count; i++) {
        run_list newest = {0};
        if (job_name_is_safe(names.items[i]))
            TRY(history_list(&newest, a, p, names.items[i], 1, err));
        if (newest.count)
            LIST_ADD(a, out, names.items[i]);
    }
    LIST_SORT(out, compare_names);
    return OK;
}

static void mark_interrupted(run_record *run) {
    run->state = RUN_INTERRUPTED;
    run->message = "its process ended without finishing the run, as after a kill or a power loss";
    for (size_t i = 0; i < run->steps.count; i++) {
        step_record *step = &run->steps.items[i];
        if (step->state == RUN_RUNNING)
            step->state = RUN_INTERRUPTED;
        if (step->state == RUN_PENDING)
            step->state = RUN_SKIPPED;
    }
}

/* Its process could not, so its first reader does. One who may not write there still reads it. */
static void give_last_page(const run_record *run) {
    SCRATCH(a);
    char *text;
    error ignored;
    const char *path = join(a, run->folder, RUN_PAGE);
    const status read = file_read_text(&text, a, path, MOST_FIRST_PAGE_BYTES, &ignored);
    if (read == NOT_FOUND || (read == OK && run_page_is_first(text)))
        (void)!history_save_page(run, &ignored);
}

static status read_run(run_record *out, arena *a, const char *folder, const char *job,
                       int64_t number, error *err) {
    const run_record blank = run_blank(job, number, run_folder(a, folder, number));
    *out = blank;
    TRY(run_load(out, a, err));
    if (out->state != RUN_RUNNING || lock_byte_is_held(join(a, folder, LOCK_FILE), number))
        return OK;
    /* It may have ended well between the reading and the look at the lock. */
    *out = blank;
    TRY(run_load(out, a, err));
    if (out->state != RUN_RUNNING)
        return OK;
    mark_interrupted(out);
    give_last_page(out);
    return OK;
}

status history_list(run_list *out, arena *a, const project *p, const char *job, int64_t most,
                    error *err) {
    *out = (run_list){0};
    TRY(check_job(job, err));
    job = arena_strdup(a, job);
    const char *folder = job_folder(a, p, job);
    int64_list numbers;
    TRY(list_numbers(&numbers, a, folder, err));
    for (size_t i = numbers.count; i-- > 0 && (int64_t)out->count < most;) {
        if (!is_run(a, folder, numbers.items[i]))
            continue;
        run_record run;
        error problem;
        const status read = read_run(&run, a, folder, job, numbers.items[i], &problem);
        if (read != OK) {
            run.state = RUN_UNREADABLE;
            run.message = arena_strdup(a, problem.message);
        }
        if (read != NOT_FOUND) /* pruned meanwhile */
            LIST_ADD(a, out, run);
    }
    return OK;
}

status history_read(run_record *out, arena *a, const project *p, const char *job, int64_t number,
                    error *err) {
    TRY(check_job(job, err));
    const char *folder = job_folder(a, p, job);
    if (!is_run(a, folder, number))
        return fail(err, NOT_FOUND, "%s has no run %" PRId64 "; `dredge runs %s` lists those kept",
                    job, number, job);
    return read_run(out, a, folder, arena_strdup(a, job), number, err);
}

bool history_job_is_running(const project *p, const char *job) {
    SCRATCH(a);
    return job_name_is_safe(job) &&
           lock_byte_is_held(history_job_file(a, p, job, LOCK_FILE), JOB_BYTE);
}

status history_ask_cancel(const run_record *run, error *err) {
    SCRATCH(a);
    return disk_replace(join(a, run->folder, CANCEL_FILE), "", 0, err);
}

bool history_cancel_asked(const run_record *run) {
    SCRATCH(a);
    return access(join(a, run->folder, CANCEL_FILE), F_OK) == 0;
}
