/* Looks for damage between a file's magic and its footer, without decoding any value. */
#ifndef DREDGE_PARQUET_PAGES_H
#define DREDGE_PARQUET_PAGES_H

#include "parquet/metadata.h"

/* CORRUPT unless the pages of each chunk fit it, hold as many values as the footer says, and match
 * their checksums where they have them. The file must be spliceable. Errors name it. */
status pages_check(const source *from, const file_metadata *metadata, error *err);

#endif
