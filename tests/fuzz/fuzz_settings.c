/* Each line of the input as a value of every kind, all of them as the arguments of maintain, and
 * the whole as the jobs of a project, each of which also names a lake. */
#include "fuzz.h"

#include "base/clock.h"
#include "base/units.h"
#include "cli/jobs.h"
#include "project/settings.h"

#include <string.h>

static void parse_value(arena *a, const char *text) {
    error err = {0};
    int64_t number;
    double fraction;
    bool on;
    if (accepted(parse_duration(&number, text, &err), &err))
        require(number >= 0 && *format_duration(a, number), "a duration is not negative");
    if (accepted(parse_size(&number, text, &err), &err))
        require(number >= 0 && *format_size(a, number), "a size is not negative");
    if (accepted(parse_count(&number, text, &err), &err))
        require(number >= 0 && *format_count(a, number), "a count is not negative");
    if (accepted(parse_fraction(&fraction, text, &err), &err))
        require(fraction >= 0 && fraction <= 1, "a fraction is from 0 to 1");
    accepted(parse_switch(&on, text, &err), &err);
    time_parse(&number, text);
}

static void parse_arguments(arena *a, const text_list *words) {
    error err = {0};
    settings s;
    static const option_set options = {.groups = {lake_options, maintain_options, machine_options}};
    const status result = settings_read(&s, a, &options, (int)words->count, words->items, &err);
    if (accepted(result, &err))
        require(s.threads >= 1 && s.memory_bytes > 0, "a run has a thread and some memory");
    else
        require(result == INVALID, "a bad setting is INVALID");
}

static void parse_jobs(arena *a, const char *text) {
    error err = {0};
    const node *root;
    if (!accepted(document_parse(&root, a, PROJECT_FILE, text, &err), &err))
        return;
    const project p = {.file = PROJECT_FILE, .folder = "", .lakes = root, .jobs = root};
    job_list jobs;
    const status result = command_read_jobs(&jobs, a, &p, &err);
    require(accepted(result, &err) || result == INVALID, "a bad job is INVALID");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes) {
    arena a = {0};
    text_list words = {0};
    char *rest = arena_strndup(&a, (const char *)data, bytes);
    parse_jobs(&a, rest);
    while (rest) {
        /* An allocation of its own lets the sanitizer see a read past the word's end. */
        char *word = strdup(strsep(&rest, "\n"));
        arena_defer(&a, free, word);
        LIST_ADD(&a, &words, word);
        parse_value(&a, word);
    }
    parse_arguments(&a, &words);
    arena_free(&a);
    return 0;
}
