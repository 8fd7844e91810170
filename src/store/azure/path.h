/* The spellings of a blob's path. Nothing here knows any credentials.
 *
 *   az://container/name                                  the credentials say which account
 *   az://account.blob.core.windows.net/container/name
 *   abfss://container@account.dfs.core.windows.net/name
 *
 * Each of az, azure, abfs, abfss, wasb and wasbs may stand before each of these. */
#ifndef DREDGE_STORE_AZURE_PATH_H
#define DREDGE_STORE_AZURE_PATH_H

#include "base/arena.h"

/* Parts of the text, of which only the name ends in a NUL. */
typedef struct azure_path {
    const char *host, *container;
    int host_bytes, container_bytes; /* 0 for a part that is left out */
    const char *name;                /* NULL unless a slash follows the container */
} azure_path;

/* Takes any start of a path too, as the prefix of a rule is. False if it is not Azure's. */
bool azure_path_parse(azure_path *out, const char *path);
const char *azure_path_host(arena *a, const azure_path *p);    /* of the Blob service, or NULL */
const char *azure_path_account(arena *a, const azure_path *p); /* or NULL */
/* With az://, and with `host` unless that is NULL. */
const char *azure_path_format(arena *a, const azure_path *p, const char *host);
/* Those that DuckDB reads, the normalized one first. */
text_list azure_path_spellings(arena *a, const azure_path *p);
/* The same for all paths that may lead to one blob, whichever account they name. */
uint64_t azure_identity(const char *path);

#endif
