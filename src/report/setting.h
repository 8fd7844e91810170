/* The settings in force, as a report shows them. */
#ifndef DREDGE_REPORT_SETTING_H
#define DREDGE_REPORT_SETTING_H

#include "project/settings.h"
#include "report/console.h"

const char *setting_line(arena *a, const setting *s);
void setting_list_log(const setting_list *list, console *c);
json_t *setting_list_json(const setting_list *list, const char *table); /* NULL for the lake's */
/* As the members "settings" and "table_settings". */
void setting_list_write(const setting_list *list, json_stream *json);

#endif
