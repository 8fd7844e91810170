/* Turns an inlined value, as its catalog returns it, into Parquet's plain encoding. */
#ifndef DREDGE_COMPACT_PLAN_PLAIN_VALUE_H
#define DREDGE_COMPACT_PLAN_PLAIN_VALUE_H

#include "parquet/join/values.h"
#include "sql/sql.h"

typedef struct plain_type {
    const char *name;
    bool (*add)(buffer *plain, const struct plain_type *type, sql_value value);
    int bytes;
    bool is_unsigned;
    int digits, scale; /* of a decimal */
    int bits;          /* of an integer */
} plain_type;

/* False for a type that is left to DuckDB. */
bool plain_type_find(plain_type *out, const char *name);
/* `value` is NULL, text or a blob, with a NUL after it. False, and `column` is spoilt, unless it is
 * in the usual spelling of its type: what any other spelling means is for DuckDB to say. */
bool plain_value_add(column_values *column, const plain_type *type, sql_value value);

#endif
