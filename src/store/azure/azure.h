/* What the files of the Azure Blob Storage driver share. */
#ifndef DREDGE_STORE_AZURE_AZURE_H
#define DREDGE_STORE_AZURE_AZURE_H

#include "store/azure/path.h"
#include "store/bucket/bucket.h"

/* bucket_access_open, for a path of Azure's. `rule` may be NULL. */
status azure_access_open(bucket_access *out, arena *a, const storage_settings *settings,
                         const storage_rule *rule, const char *path, error *err);
const char *azure_blob_url(arena *a, const bucket_place *place, credentials who);

status azure_publish(store_driver *d, const store_file *files, size_t count, error *err);
status azure_copy(store_driver *d, const store_pair *pairs, size_t count, error *err);

#endif
