/* Checks the values of a project's lakes, which a command checks only for the lake that it uses. */
#ifndef DREDGE_PROJECT_CHECK_H
#define DREDGE_PROJECT_CHECK_H

#include "project/project.h"

/* `maintain` are that command's options. A value whose variable is not set is passed over, as a job
 * may bring the variable. */
status project_check_lakes(const project *p, const option_set *maintain, error *err);

#endif
