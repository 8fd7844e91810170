/* Where the dashboard listens, and whom it answers. Nothing here touches the network. */
#ifndef DREDGE_SERVE_ACCESS_H
#define DREDGE_SERVE_ACCESS_H

#include "base/arena.h"

#include <netinet/in.h>

typedef struct listen_address {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    };
} listen_address;

/* "HOST:PORT", "HOST" or "PORT". A host is `localhost` or an IP address; names are not looked up.
 */
status address_parse(listen_address *out, const char *text, int default_port, error *err);
void address_set_port(listen_address *address, int port);
int address_port(const listen_address *address);
const char *address_format(arena *a, const listen_address *address); /* "[::1]:8080" */
/* Refuses an address other than loopback without a token, which may be NULL. */
status address_check(const listen_address *address, const char *token, error *err);

/* Each takes a request's headers, NULL where one is missing. */
bool host_is_loopback(const char *host);
bool origin_matches(const char *origin, const char *host); /* true if there is no origin */
bool bearer_matches(const char *authorization, const char *token);

/* Whether a login may lead there: a path of this site, which is safe in a header. */
bool target_is_local(const char *target);

enum {
    MOST_LOGINS = 256,
    LOGIN_KEY_BYTES = 32
};

/* The keys that browsers hold in the place of the token. One too many ends the oldest. */
typedef struct logins {
    char keys[MOST_LOGINS][2 * LOGIN_KEY_BYTES + 1]; /* in hex, or empty */
    size_t count;                                    /* of all that there ever were */
} logins;

const char *login_begin(logins *l);
/* `key` may be NULL. */
bool login_is_valid(const logins *l, const char *key);
void login_end(logins *l, const char *key);

#endif
