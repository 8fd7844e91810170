/* The views of a lake's status. */
#ifndef DREDGE_REPORT_STATUS_REPORT_H
#define DREDGE_REPORT_STATUS_REPORT_H

#include "base/buffer.h"
#include "inspect/status.h"
#include "report/console.h"

/* Fits 80 columns, but for long values in the YAML, which must stay whole. */
void status_print(console *c, const lake_status *s);
json_t *status_json(const lake_status *s); /* a new reference, which borrows nothing */
/* Prometheus text for `count` lakes, whose labels must differ. Unknown figures have no sample. */
const char *status_prometheus(arena *a, const lake_status *lakes, size_t count);
/* Adds `before` and then key="value", escaped. */
void prometheus_label(buffer *out, char before, const char *key, const char *value);
const char *status_html(arena *a, const lake_status *s); /* a whole page */

#endif
