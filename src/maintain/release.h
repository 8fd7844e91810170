/* What expiry and cleanup do for the tables that have a horizon; see lake/state/released.h. */
#ifndef DREDGE_MAINTAIN_RELEASE_H
#define DREDGE_MAINTAIN_RELEASE_H

#include "maintain/steps.h"

/* Also takes back the waiting files that a pin or a longer window has come to keep. */
status release_files(step_context *step, const horizons *h, error *err);
status delete_released_files(step_context *step, error *err);

#endif
