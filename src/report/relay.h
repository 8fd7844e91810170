/* An observer that passes progress and notices on to a console, and wants no details. */
#ifndef DREDGE_REPORT_RELAY_H
#define DREDGE_REPORT_RELAY_H

#include "report/console.h"

observer *relay_open(arena *a, console *c);

#endif
