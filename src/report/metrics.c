/* The one writer of metrics, and the metrics of a lake's totals. */
#include "report/metrics.h"

#include "base/clock.h"
#include "base/text.h"

void metric_begin(metrics *m, const char *name, const char *help) {
    m->name = name;
    buffer_printf(m->out, "# HELP dredge_%s %s\n# TYPE dredge_%s gauge\n", name, help, name);
}

static void add_label(buffer *out, char before, const char *key, const char *value) {
    buffer_printf(out, "%c%s=\"", before, key);
    for (const char *at = utf8_repair(out->arena, value); *at; at++) {
        if (*at == '\\' || *at == '"' || *at == '\n')
            buffer_add_byte(out, '\\');
        buffer_add_byte(out, (uint8_t)(*at == '\n' ? 'n' : *at));
    }
    buffer_add_byte(out, '"');
}

void metric_add(metrics *m, double value, const char *const *labels) {
    if (value == (double)NONE)
        return;
    buffer_printf(m->out, "dredge_%s", m->name);
    for (size_t i = 0; labels[i]; i += 2)
        add_label(m->out, i ? ',' : '{', labels[i], labels[i + 1]);
    buffer_printf(m->out, "%s %.16g\n", *labels ? "}" : "", value);
}

/* clang-format off */
#define TOTAL(field) offsetof(lake_totals, field)
static const struct total_metric {
    const char *names[2]; /* by metric_names; NULL where it is not shown */
    size_t field;
    int64_t unit;
    const char *help;
} total_metrics[] = {
    {{NULL, "lake_live_bytes"}, TOTAL(live_bytes), 1, "Bytes of current data."},
    {{NULL, "lake_history_bytes"}, TOTAL(history_bytes), 1, "Bytes kept for time travel."},
    {{"lake_snapshots", "snapshots"}, TOTAL(snapshots), 1, "Snapshots in the catalog."},
    {{"lake_catalog_bytes", "catalog_bytes"}, TOTAL(catalog_bytes), 1, "Size of the catalog."},
    {{"lake_growth_bytes_per_day", "growth_bytes_per_day"}, TOTAL(growth_bytes_per_day), 1,
     "Bytes added a day."},
    {{"status_timestamp_seconds", NULL}, TOTAL(taken_us), SECOND_US,
     "When these figures were taken."},
};
/* clang-format on */

void metrics_add_totals(metrics *m, metric_names names, const named_totals *lakes, size_t count) {
    for (size_t i = 0; i < COUNT_OF(total_metrics); i++) {
        const struct total_metric *metric = &total_metrics[i];
        if (!metric->names[names])
            continue;
        metric_begin(m, metric->names[names], metric->help);
        for (size_t k = 0; k < count; k++) {
            const int64_t value = *(const int64_t *)((const char *)lakes[k].totals + metric->field);
            const int64_t scaled = value == NONE ? NONE : value / metric->unit;
            metric_add(m, (double)scaled, METRIC_LABELS("lake", lakes[k].lake));
        }
    }
}
