/* The views of a lake's status. */
#ifndef DREDGE_REPORT_STATUS_REPORT_H
#define DREDGE_REPORT_STATUS_REPORT_H

#include "inspect/status.h"
#include "report/console.h"

/* Fits 80 columns, but for long values in the YAML, which must stay whole. */
void status_print(console *c, const lake_status *s);
json_t *status_json(const lake_status *s); /* a new reference, which borrows nothing */
const char *status_prometheus(arena *a, const lake_status *s);
const char *status_html(arena *a, const lake_status *s); /* a whole page */

#endif
