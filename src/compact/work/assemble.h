/* Writes one output. Segments whose row groups are large enough are spliced as they are. The others
 * are encoded in pieces of about a row group, in parallel, and the pieces are spliced in turn. */
#ifndef DREDGE_COMPACT_WORK_ASSEMBLE_H
#define DREDGE_COMPACT_WORK_ASSEMBLE_H

#include "compact/work/survey.h"
#include "lake/files/registration.h"

typedef struct assembly {
    const task *task;
    output_plan *plan; /* its segments are put in the order that they have in the file */
    const char *local;
    void (*advanced)(void *context, int64_t bytes); /* from any thread */
    void *context;
} assembly;

/* Takes the key from `out`, and sets its rows, sizes, first row id and statistics. */
status assemble(new_file *out, arena *a, work_context *w, const assembly *request, error *err);

#endif
