/* What a run was made from: its files, its settings and the project's commit. */
#include "jobs/job_run.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define GIT_WAIT_US (5 * SECOND_US)
#define SETTINGS_COPY "job.yaml"

enum {
    MOST_SCRIPT_BYTES = 1 << 20,
    MOST_GIT_BYTES = 4096,
};

/* The step's file, or the script that a command line starts with; or NULL. */
static const char *source_of(arena *a, const step_spec *step) {
    if (step->kind == ACTION_JOB || step->kind == ACTION_COMMAND)
        return NULL;
    if (step->kind != ACTION_SHELL)
        return step->target;
    const char *word = arena_strndup(a, step->target, strcspn(step->target, " \t\n;&|<>"));
    return *word != '/' && strchr(word, '/') ? word : NULL;
}

/* A copy has its file's path, unless that would lead out of the folder. */
static const char *copy_path(arena *a, const job_run *r, size_t step, const char *source) {
    if (strchr("/~", *source) || strstr(source, "../"))
        source = arena_printf(a, "outside/%zu-%s", step + 1, path_name(source));
    return arena_printf(a, "%s" RUN_SOURCES "%s", r->record.folder, source);
}

status provenance_save_source(const job_run *r, size_t step, const char *text, error *err) {
    SCRATCH(a);
    const char *source = source_of(a, &r->job->steps.items[step]);
    return r->record.folder && source
               ? run_write_file(copy_path(a, r, step, source), mask_text(a, r->secrets, text), err)
               : OK;
}

static void add_scalar(buffer *yaml, const node *n) {
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_./-+ ";
    if (!n->quoted && *n->text && !n->text[strspn(n->text, plain)]) {
        buffer_add(yaml, n->text);
        return;
    }
    json_t *text = json_text(n->text);
    char *quoted = json_dumps(text, JSON_ENCODE_ANY);
    buffer_add(yaml, quoted ? quoted : "\"\"");
    free(quoted);
    json_decref(text);
}

/* Continues a line that ends in "KEY:", or in "-" if `key` is NULL. */
static void add_node(buffer *yaml, const node *n, const node *key, int indent) {
    const bool after_dash = !key, erases = key && text_equal(key->text, "erase");
    if (!n->entries.count) {
        buffer_add(yaml, " ");
        if (n->kind == NODE_TEXT)
            add_scalar(yaml, n);
        else
            buffer_add(yaml, n->kind == NODE_MAP ? "{}" : n->kind == NODE_LIST ? "[]" : "null");
    }
    for (size_t i = 0; i < n->entries.count; i++) {
        const node_entry *entry = &n->entries.items[i];
        if (after_dash && i == 0)
            buffer_add(yaml, " ");
        else
            buffer_printf(yaml, "\n%*s", indent, "");
        if (entry->key)
            add_scalar(yaml, entry->key);
        buffer_add(yaml, entry->key ? ":" : "-");
        const bool is_condition = erases && entry->key && text_equal(entry->key->text, "where");
        if (is_condition)
            buffer_add(yaml, " \"***\"");
        else
            add_node(yaml, entry->value, entry->key, indent + 2);
    }
}

/* Only the job's own entry, as the rest of the project file may hold secrets. */
static status save_settings(arena *a, const job_run *r, error *err) {
    const node *entry = node_get(r->project->jobs, r->job->name);
    if (!entry)
        return fail(err, FAILED, "%s changed while it was read; run the job again",
                    r->project->file);
    buffer yaml = {.arena = a};
    buffer_printf(&yaml, "%s:", r->job->name);
    add_node(&yaml, entry, &(node){.text = r->job->name}, 2);
    buffer_add(&yaml, "\n");
    return run_write_file(arena_printf(a, "%s" RUN_SOURCES SETTINGS_COPY, r->record.folder),
                          mask_text(a, r->secrets, buffer_text(&yaml)), err);
}

status provenance_save_sources(const job_run *r, error *err) {
    SCRATCH(a);
    status result = save_settings(a, r, err);
    for (size_t i = 0; result == OK && i < r->job->steps.count; i++) {
        const step_spec *step = &r->job->steps.items[i];
        const char *source = source_of(a, step);
        const char *path = source ? file_expand_home(a, source) : "";
        const size_t most = step->kind == ACTION_SHELL ? MOST_SCRIPT_BYTES : MOST_STEP_FILE_BYTES;
        struct stat info;
        char *text;
        error not_text; /* then it is a program, or its step says what is wrong with it */
        if (stat(path, &info) == 0 && S_ISREG(info.st_mode) &&
            file_read_text(&text, a, path, most, &not_text) == OK)
            result = provenance_save_source(r, i, text, err);
        arena_free(a);
    }
    return result;
}

static void receive_git(void *context, process_stream from, const char *data, size_t bytes) {
    buffer *output = context;
    if (from == STREAM_OUTPUT && output->bytes < MOST_GIT_BYTES)
        buffer_append(output, data, bytes);
}

/* "" without git, or outside a repository. */
static const char *git_status(arena *a) {
    static const char *const words[] = {"git",      "--no-optional-locks", "status",
                                        "--branch", "--porcelain=v2",      "--untracked-files=no"};
    buffer output = {.arena = a};
    process_config config = {.receive = receive_git, .context = &output};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        LIST_ADD(a, &config.arguments, words[i]);
    process *git;
    error no_git;
    const int64_t end_us = clock_steady_us() + GIT_WAIT_US;
    for (bool running = process_start(&git, a, &config, &no_git) == OK;
         running && clock_steady_us() < end_us;)
        running = process_watch(git, end_us - clock_steady_us());
    const process_exit ended = process_end(git);
    return ended.code || ended.signal ? "" : buffer_text(&output);
}

void provenance_read_git(job_run *r) {
    static const char heading[] = "# branch.oid ";
    SCRATCH(a);
    const char *output = git_status(a);
    const char *commit = text_starts_with(output, heading) ? output + strlen(heading) : "";
    const size_t digits = strspn(commit, "0123456789abcdef");
    if (digits) {
        r->record.git_commit = arena_strndup(r->arena, commit, digits);
        for (const char *line = output; (line = strchr(line, '\n')) && *++line;)
            r->record.git_dirty |= *line != '#';
    }
}
