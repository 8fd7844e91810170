/* What a run says: on the terminal, in its log and the log of the current step, and in those of the
 * runs that started it. Secrets are masked first. */
#ifndef DREDGE_JOBS_RECORD_TRANSCRIPT_H
#define DREDGE_JOBS_RECORD_TRANSCRIPT_H

#include "jobs/record/mask.h"
#include "os/process.h"
#include "report/console.h"

typedef struct transcript transcript;

/* `parent` and `log_path` may be NULL. It ends with the arena. */
status transcript_open(transcript **out, arena *a, console *c, const mask *secrets,
                       transcript *parent, const char *log_path, error *err);
/* The logs keep the first 4 MiB and the last 64 KiB of each step. `log_path` may be NULL. */
void transcript_begin_step(transcript *t, const char *log_path);
void transcript_end_step(transcript *t);

void transcript_output(transcript *t, process_stream from, const char *data, size_t bytes);
/* A line of the runner's own. */
void transcript_say(transcript *t, text_style style, const char *format, ...) PRINTF_LIKE(3);
/* The last lines that the step wrote to a stream, or "". */
const char *transcript_ending(arena *a, const transcript *t, process_stream from);

#endif
