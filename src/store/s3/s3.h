/* What the files of the S3 driver share. */
#ifndef DREDGE_STORE_S3_S3_H
#define DREDGE_STORE_S3_S3_H

#include "store/s3/sign.h"

uint64_t s3_identity(const char *path);

status s3_list(store_driver *d, const char *folder, store_visitor visit, void *context, error *err);
status s3_publish(store_driver *d, const store_file *files, size_t count, error *err);
status s3_copy(store_driver *d, const store_pair *pairs, size_t count, error *err);

#endif
