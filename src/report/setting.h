/* The settings in force, as a report shows them. */
#ifndef DREDGE_REPORT_SETTING_H
#define DREDGE_REPORT_SETTING_H

#include "report/console.h"

typedef struct setting {
    const char *name; /* as its flag, without the dashes in front */
    const char *text; /* NULL leaves it out of the text */
    json_t *value;
    const char *source; /* "flag", "environment", "project", "catalog", "machine" or "default" */
    const char *source_key; /* the variable, the file and line or the catalog's option, or NULL */
} setting;

typedef LIST(setting) setting_list;

void setting_list_log(const setting_list *list, console *c);
void setting_list_write(const setting_list *list, json_stream *json); /* as the member "settings" */

#endif
