/* Opens the footer of an encrypted Parquet file. */
#ifndef DREDGE_PARQUET_DECRYPT_H
#define DREDGE_PARQUET_DECRYPT_H

#include "parquet/thrift.h"

/* `key` is in base64, or NULL. A wrong key cannot be told from damage, so both are CORRUPT. Errors
 * do not name the file. */
status decrypt_footer(span *plain, arena *a, span sealed, const char *key, error *err);

#endif
