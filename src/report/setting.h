/* The settings in force, as a report shows them. */
#ifndef DREDGE_REPORT_SETTING_H
#define DREDGE_REPORT_SETTING_H

#include "project/settings.h"
#include "report/console.h"

void setting_list_log(const setting_list *list, console *c);
void setting_list_write(const setting_list *list, json_stream *json); /* as the member "settings" */

#endif
