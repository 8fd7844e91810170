/* What `ATTACH 'ducklake:NAME'` takes from the secret of that name. Private to sql/. */
#ifndef DREDGE_SQL_ADDRESS_SECRET_H
#define DREDGE_SQL_ADDRESS_SECRET_H

#include "base/arena.h"

typedef struct secret_address {
    const char *address;        /* never to be shown: it may hold a password */
    const char *schema, *token; /* each may be NULL */
} secret_address;

status secret_address_read(secret_address *out, arena *a, const char *name, error *err);

#endif
