/* Tells a catalog from its copies, which have the same rows, and knows it again under another host
 * name or after a move. It holds no secret, and never connects to the catalog that it compares. */
#ifndef DREDGE_LAKE_CATALOG_IDENTITY_H
#define DREDGE_LAKE_CATALOG_IDENTITY_H

#include "base/json.h"
#include "lake/lake.h"

/* No field is NULL. One that does not apply, or is unknown, is empty. */
typedef struct catalog_identity {
    const char *kind;     /* "file", "postgres" or "remote" */
    const char *address;  /* a file's real path, or the lake's label */
    const char *host;     /* a hash of the machine's id and name; PostgreSQL's system identifier */
    const char *database; /* a file's inode and time of birth; the database's OID */
    const char *schema;   /* its name; in PostgreSQL, the OID of its ducklake_metadata */
    const char *timeline; /* PostgreSQL's, which a recovered or promoted server changes */
} catalog_identity;

status catalog_identify(catalog_identity *out, arena *a, lake *l, error *err);
/* Whether `recorded` may be a catalog that still exists beside that of `l`, which is `own`. */
status catalog_may_be_another(bool *another, lake *l, const catalog_identity *own,
                              const catalog_identity *recorded, error *err);

json_t *catalog_identity_json(const catalog_identity *id);
bool catalog_identity_read(catalog_identity *out, const json_t *object); /* borrows from it */

#endif
