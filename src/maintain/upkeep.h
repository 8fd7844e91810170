/* What a run does for the catalog itself, after its steps. */
#ifndef DREDGE_MAINTAIN_UPKEEP_H
#define DREDGE_MAINTAIN_UPKEEP_H

#include "maintain/steps.h"

/* Nothing depends on it, so what fails is told and left for the next run. It must come last:
 * another process may take a DuckDB file that has been written anew. */
void keep_up_catalog(const step_context *step);

#endif
