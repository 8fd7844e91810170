/* The grammar of a command line. */
#ifndef DREDGE_PROJECT_ARGUMENTS_H
#define DREDGE_PROJECT_ARGUMENTS_H

#include "project/settings.h"

/* Takes "--flag value", "--flag=value", "-v", "--" and positional arguments, in any order. Reads
 * them all, and returns the first error. */
status arguments_read(settings *s, int count, const char *const *arguments, error *err);
/* In quotes if it is a plain word. Otherwise it may be an address with a password in it. */
const char *argument_mention(arena *a, const char *argument);

#endif
