/* The type that DuckDB gives to a leaf of a file's schema. */
#ifndef DREDGE_PARQUET_VALUE_TYPE_H
#define DREDGE_PARQUET_VALUE_TYPE_H

#include "parquet/thrift.h"

/* DuckLake's name for it, or NULL if it is not known. `element` is an encoded SchemaElement. */
const char *parquet_value_type(arena *a, span element);

#endif
