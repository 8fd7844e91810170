/* Prometheus's text format, which wants all samples of a metric in one group. Every metric is a
 * gauge, and its name gets "dredge_" in front. */
#ifndef DREDGE_REPORT_METRICS_H
#define DREDGE_REPORT_METRICS_H

#include "base/buffer.h"
#include "lake/lake.h"

/* `metrics m = {.out = &b}`. */
typedef struct metrics {
    buffer *out;
    const char *name; /* of the metric that is being written */
} metrics;

void metric_begin(metrics *m, const char *name, const char *help);
/* `labels` are keys and values in turn, up to a NULL key. A value of NONE has no sample. */
void metric_add(metrics *m, double value, const char *const *labels);
#define METRIC_LABELS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* The two outputs have always had their own names for some totals. */
typedef enum metric_names {
    NAMES_OF_STATUS,
    NAMES_OF_SERVE,
} metric_names;

typedef struct named_totals {
    const char *lake;
    const lake_totals *totals;
} named_totals;

void metrics_add_totals(metrics *m, metric_names names, const named_totals *lakes, size_t count);

#endif
