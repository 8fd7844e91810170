/* Which casts and defaults may be written into a file.
 *
 * DuckLake's reader casts from a file's type to the column's, in the reader's time zone, and fills
 * in the initial default of a column that a file lacks. Doing either ahead of it is faithful only
 * if every zone gives the same value and Parquet holds that exactly. These are allow-lists, and all
 * types are DuckLake's names. */
#ifndef DREDGE_LAKE_TABLES_PROMOTION_H
#define DREDGE_LAKE_TABLES_PROMOTION_H

#include <stdbool.h>

/* The type that a column's values have when they are read back from Parquet. */
const char *type_in_parquet(const char *type);
bool type_is_integer(const char *type);

/* Whether the cast leaves each value what it was, in any time zone. */
bool promotion_keeps_values(const char *from, const char *to);
/* Whether it does, and Parquet holds the result. */
bool promotion_is_exact(const char *from, const char *to);
/* Whether a value that was promoted exactly to `from` then casts to `to` as the original would. */
bool promotion_may_follow(const char *from, const char *to);
/* Whether a default or a hive value means the same in every zone, and Parquet holds it. */
bool literal_is_exact(const char *type, const char *text);

#endif
