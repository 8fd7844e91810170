/* dredge serve */
#include "cli/command.h"

#include "base/file.h"
#include "base/text.h"
#include "cli/jobs.h"
#include "serve/schedule.h"
#include "serve/serve.h"

#include <stdlib.h>
#include <string.h>

#define TOKEN_VARIABLE "DREDGE_TOKEN"

enum {
    DEFAULT_PORT = 8470,
    MOST_TOKEN_BYTES = 4096,
    SHORT_TOKEN_BYTES = 16
};

typedef struct serve_flags {
    const char *listen, *token_file;
    int64_t port, grace_us;
    text_list pause, resume;
} serve_flags;

static const option_spec serve_options[] = {
    {.name = "listen",
     .value_name = "HOST:PORT",
     .kind = OPT_TEXT,
     OWN_FIELD(serve_flags, listen),
     .help = "Where the dashboard listens. Default: 127.0.0.1:8470."},
    {.name = "port",
     .value_name = "N",
     .kind = OPT_COUNT,
     OWN_FIELD(serve_flags, port),
     .most = UINT16_MAX,
     .help = "Only the port. 0 picks a free one."},
    {.name = "token-file",
     .value_name = "FILE",
     .kind = OPT_TEXT,
     OWN_FIELD(serve_flags, token_file),
     .help = "Holds the token that requests must bring. Or set " TOKEN_VARIABLE
             ". Needed on any address but loopback."},
    {.name = "grace",
     .value_name = "DURATION",
     .kind = OPT_DURATION,
     OWN_FIELD(serve_flags, grace_us),
     .fallback = "10 minutes",
     .help = "How long a stop waits for runs before it cancels them."},
    {.name = "pause",
     .value_name = "JOB",
     .kind = OPT_LIST,
     OWN_FIELD(serve_flags, pause),
     .help = "Pause this job's schedule and exit, whether or not a server runs."},
    {.name = "resume",
     .value_name = "JOB",
     .kind = OPT_LIST,
     OWN_FIELD(serve_flags, resume),
     .help = "Resume it likewise. Missed runs are not made up for."},
    {0},
};

/* Finds every job before it changes any. */
static status change_pauses(json_t *document, arena *a, const settings *s, console *c, error *err) {
    const serve_flags *flags = s->own;
    const bool paused = flags->pause.count > 0;
    if (paused && flags->resume.count)
        return fail(err, INVALID, "give --pause or --resume, not both");
    const text_list *names = paused ? &flags->pause : &flags->resume;
    job_list jobs;
    TRY(command_read_jobs(&jobs, a, &s->project, err));
    const job_spec **chosen = NEW_ARRAY(a, const job_spec *, names->count);
    for (size_t i = 0; i < names->count; i++) {
        TRY(jobs_find(&chosen[i], &jobs, names->items[i], err));
        TRY(schedule_check_pause(chosen[i], paused, err));
    }
    json_t *done = json_array();
    json_object_set_new(document, paused ? "paused" : "resumed", done);
    for (size_t i = 0; i < names->count; i++) {
        TRY(schedule_save_pause(&s->project, chosen[i], paused, err));
        json_array_append_new(done, json_text(chosen[i]->name));
        console_result(c, STYLE_GOOD, paused ? "Paused" : "Resumed",
                       arena_printf(a, " the schedule of %s.", chosen[i]->name), "");
    }
    return OK;
}

/* NULL if none is given. The variable is removed, so that no step inherits it. */
static status read_token(const char **token, arena *a, const char *file, error *err) {
    char *text = arena_strdup(a, getenv(TOKEN_VARIABLE));
    unsetenv(TOKEN_VARIABLE);
    if (file && file_read_text(&text, a, file_expand_home(a, file), MOST_TOKEN_BYTES, err) != OK)
        return err->code = INVALID;
    text = text_trim(a, text ? text : "");
    if (file && !*text)
        return fail(err, INVALID, "%s is empty; fill it with `openssl rand -hex 32`", file);
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        if (*at < ' ' || *at > '~' || at - (const unsigned char *)text >= MOST_TOKEN_BYTES)
            return fail(err, INVALID,
                        "the token in %s must be one line of up to %d ASCII characters",
                        file ? file : TOKEN_VARIABLE, MOST_TOKEN_BYTES);
    *token = *text ? text : NULL;
    return OK;
}

static status answer(json_t *document, arena *a, settings *s, console *c, error *err) {
    const serve_flags *flags = s->own;
    TRY(command_need_project(&s->project, err));
    if (flags->pause.count || flags->resume.count)
        return change_pauses(document, a, s, c, err);
    serve_config config = {.project_file = s->project.file,
                           .options_of = command_options,
                           .grace_us = flags->grace_us,
                           .console = c};
    TRY(address_parse(&config.address, flags->listen ? text_trim(a, flags->listen) : "localhost",
                      DEFAULT_PORT, err));
    if (settings_given(s, &flags->port))
        address_set_port(&config.address, (int)flags->port);
    TRY(read_token(&config.token, a, flags->token_file, err));
    if (config.token && strlen(config.token) < SHORT_TOKEN_BYTES)
        console_notice(
            c, NOTICE_INFO, NULL,
            "the token is short enough to guess; `openssl rand -hex 32` makes a good one");
    return serve(&config, err);
}

const command serve_command = {
    .name = "serve",
    .options = {{serve_options, project_options}, sizeof(serve_flags)},
    .summary = "Run the jobs on their schedules, and serve a dashboard",
    .description = "Runs of a job never overlap, and downtime is made up for with one run.\n"
                   "SIGHUP reads the project file again. SIGTERM or Ctrl-C starts no more runs,\n"
                   "and waits for those under way; a second one cancels them.\n",
    .closing = "Examples:\n"
               "  dredge serve\n"
               "  dredge serve --listen 0.0.0.0:8470 --token-file token.txt\n"
               "  dredge serve --pause nightly\n",
    .answer = answer,
};
