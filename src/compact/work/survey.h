/* Decides where each row of a task goes, from footers, deletes and row ids. It writes nothing.
 *
 * DuckLake's change feed finds the snapshot of a delete by row id, so one file must never hold two
 * versions of a row. The oldest retained version of each row goes to layer 0, the next to layer 1,
 * and each layer has outputs of its own. So have inputs that must be written with unlike columns.
 */
#ifndef DREDGE_COMPACT_WORK_SURVEY_H
#define DREDGE_COMPACT_WORK_SURVEY_H

#include "compact/task.h"
#include "compact/work/input_file.h"

enum {
    MOST_LAYERS = 255,
    LAYER_DROPPED = 255
};

typedef struct surveyed_input {
    data_file *file;
    input_file input_file;
    deletion_list deletions; /* all of them, by position */
    uint8_t *layers;         /* for each row; NULL if all are in layer 0 */
    int highest_layer;
    int64_t dropped_rows;
    arena *caught_up;      /* holds its deletes once a writer has added to them, or NULL */
    bool changed;          /* since the delete files of its outputs were written */
    bool left_out;         /* it cannot take part yet, and stays as it is */
    const char *reason;    /* for that, if the user should hear of it */
    bool faulty;           /* the reason is damage, or that it cannot be read */
    const column *columns; /* to write its rows with; like inputs share the pointer */
} surveyed_input;

/* The rows of one layer between two positions of a file. */
typedef struct segment {
    const input_file *input_file;
    surveyed_input *input; /* NULL for a scratch file, all of whose rows count */
    int64_t first, end;
    int64_t rows, bytes;     /* that it contributes; the bytes are an estimate */
    const stats_list *stats; /* of the whole file, or NULL */
} segment;

typedef LIST(segment) segment_list;

typedef struct output_plan {
    int layer;
    const column *columns;
    segment_list segments;
    int64_t rows, bytes;
    int64_t begin, partial_max;
} output_plan;

typedef struct survey {
    surveyed_input *inputs; /* one for each of the task's */
    LIST(output_plan) outputs;
    int64_t dropped_rows;
    size_t used_inputs;
} survey;

/* `out` is zeroed, or an earlier survey of the task, whose faulty inputs then stay out. */
status survey_task(survey *out, arena *a, work_context *w, const task *t, error *err);
/* The same from the catalog's figures alone, for a dry run. Exact unless history has deletes. */
void survey_estimate(survey *out, arena *a, const task *t);

/* Leaves an input out as faulty and returns OK, if `result` is a failure of that file alone. */
status survey_excuse(surveyed_input *in, arena *a, const task *t, status result, const error *err);

bool segment_holds(const segment *s, int layer, int64_t position);
bool segment_is_whole(const segment *s);

#endif
