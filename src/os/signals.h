/* Signals as input, for a loop that waits on descriptors. One set in a process. */
#ifndef DREDGE_OS_SIGNALS_H
#define DREDGE_OS_SIGNALS_H

#include <stddef.h>

/* From now on these signals only make the descriptor readable. -1 with errno on failure. */
int signals_open(const int *numbers, size_t count);
int signals_next(int fd); /* 0 if none is waiting */

#endif
