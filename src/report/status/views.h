/* The views of a lake's status. */
#ifndef DREDGE_REPORT_STATUS_VIEWS_H
#define DREDGE_REPORT_STATUS_VIEWS_H

#include "base/buffer.h"
#include "inspect/status.h"
#include "report/console.h"

/* Fits 80 columns, but for commands and long values in the YAML, which must stay whole. */
void status_print(console *c, const lake_status *s);
json_t *status_json(const lake_status *s); /* a new reference, which borrows nothing */
const char *status_prometheus(arena *a, const lake_status *s);
const char *status_html(arena *a, const lake_status *s); /* a whole page */
/* All of that page below its <h1>, for another page to embed. */
void status_html_body(buffer *page, const lake_status *s);

#endif
