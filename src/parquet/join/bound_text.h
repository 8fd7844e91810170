/* A bound as the catalog holds it: text that DuckDB casts back to the same value. */
#ifndef DREDGE_PARQUET_JOIN_BOUND_TEXT_H
#define DREDGE_PARQUET_JOIN_BOUND_TEXT_H

#include "parquet/join/leaf.h"

/* NULL if the plain value is absent, or has no such text. */
const char *bound_text(arena *a, const leaf *l, span value);

#endif
