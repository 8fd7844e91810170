/* The request to stop, which a signal handler raises and long loops poll. It is the program's only
 * global state. */
#ifndef DREDGE_BASE_STOP_H
#define DREDGE_BASE_STOP_H

#include "base/error.h"

#include <stdbool.h>

void stop_request(void); /* safe in a signal handler */
bool stop_requested(void);
status stop_check(error *err); /* INTERRUPTED once a stop was requested */

#endif
