/* The six steps, done by DuckDB's ducklake extension. dredge still decides what may go. */
#ifndef DREDGE_MAINTAIN_DELEGATED_H
#define DREDGE_MAINTAIN_DELEGATED_H

#include "lake/catalog/delegated.h"
#include "maintain/steps.h"

/* Tells what this engine cannot promise, and applies the settings. */
status delegated_begin(const step_context *step, error *err);
status delegated_step(step_context *step, maintain_step which, error *err);

status delegated_step_delete(step_context *step, deletion_call call, error *err);

#endif
