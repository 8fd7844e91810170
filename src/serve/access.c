#include "serve/access.h"

#include "base/crypto.h"
#include "base/text.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static bool parse_port(int *port, const char *text) {
    const size_t digits = strspn(text, "0123456789");
    if (digits == 0 || digits > 5 || text[digits])
        return false;
    *port = (int)strtol(text, NULL, 10);
    return *port <= UINT16_MAX;
}

static bool parse_host_and_port(listen_address *out, const char *text, int port) {
    char host[INET6_ADDRSTRLEN];
    const bool bracketed = *text == '[';
    text += bracketed;
    const size_t length = strcspn(text, bracketed ? "]" : ":");
    if (length >= sizeof host || (bracketed && !text[length]))
        return false;
    snprintf(host, sizeof host, "%.*s", (int)length, text);
    const char *rest = text + length + bracketed;
    if (*rest && (*rest != ':' || !parse_port(&port, rest + 1)))
        return false;
    memset(out, 0, sizeof *out);
    out->any.sa_family = bracketed ? AF_INET6 : AF_INET;
    address_set_port(out, port);
    if (bracketed)
        return inet_pton(AF_INET6, host, &out->v6.sin6_addr) == 1;
    const bool local = strcasecmp(host, "localhost") == 0;
    return inet_pton(AF_INET, local ? "127.0.0.1" : host, &out->v4.sin_addr) == 1;
}

status address_parse(listen_address *out, const char *text, int default_port, error *err) {
    int port = 0;
    const bool only_port = parse_port(&port, text + (*text == ':'));
    if (!parse_host_and_port(out, only_port ? "localhost" : text, only_port ? port : default_port))
        return fail(err, INVALID,
                    "'%.80s' is not an address to listen on; give localhost or an IP address, and "
                    "a port up to 65535, as in 127.0.0.1:8080 or [::1]:8080",
                    text);
    return OK;
}

static bool is_v6(const listen_address *address) {
    return address->any.sa_family == AF_INET6;
}

void address_set_port(listen_address *address, int port) {
    *(is_v6(address) ? &address->v6.sin6_port : &address->v4.sin_port) = htons((uint16_t)port);
}

int address_port(const listen_address *address) {
    return ntohs(is_v6(address) ? address->v6.sin6_port : address->v4.sin_port);
}

const char *address_format(arena *a, const listen_address *address) {
    char host[INET6_ADDRSTRLEN] = "";
    if (is_v6(address))
        inet_ntop(AF_INET6, &address->v6.sin6_addr, host, sizeof host);
    else
        inet_ntop(AF_INET, &address->v4.sin_addr, host, sizeof host);
    return arena_printf(a, is_v6(address) ? "[%s]:%d" : "%s:%d", host, address_port(address));
}

static bool is_loopback(const listen_address *address) {
    return is_v6(address) ? IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr)
                          : ntohl(address->v4.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
}

status address_check(const listen_address *address, const char *token, error *err) {
    if (token || is_loopback(address))
        return OK;
    return fail(err, INVALID,
                "other machines could reach that address and start jobs, so it needs a token; set "
                "DREDGE_TOKEN or give --token-file, or listen on 127.0.0.1");
}

bool host_is_loopback(const char *host) {
    listen_address address;
    return host && parse_host_and_port(&address, host, 0) && is_loopback(&address);
}

bool origin_matches(const char *origin, const char *host) {
    if (!origin)
        return true;
    if (!host || !(text_starts_with(origin, "http://") || text_starts_with(origin, "https://")))
        return false;
    return strcasecmp(strchr(origin, '/') + 2, host) == 0;
}

bool bearer_matches(const char *authorization, const char *token) {
    static const char scheme[] = "Bearer ";
    if (!authorization || strncasecmp(authorization, scheme, strlen(scheme)) != 0)
        return false;
    const char *given = authorization + strlen(scheme);
    return crypto_equal(given + strspn(given, " "), token);
}

/* A browser reads a backslash as a slash, and drops tabs and line ends. */
bool target_is_local(const char *target) {
    for (const unsigned char *at = (const unsigned char *)target; *at; at++)
        if (*at <= ' ' || *at > '~' || *at == '\\')
            return false;
    return target[0] == '/' && target[1] != '/';
}

const char *login_begin(logins *l) {
    SCRATCH(a);
    uint8_t random[LOGIN_KEY_BYTES];
    crypto_random(random, sizeof random);
    char *key = l->keys[l->count++ % MOST_LOGINS];
    snprintf(key, sizeof l->keys[0], "%s", hex_encode(a, random, sizeof random));
    return key;
}

/* MOST_LOGINS if there is none. */
static size_t find_login(const logins *l, const char *key) {
    size_t i = 0;
    while (i < MOST_LOGINS && !(*l->keys[i] && crypto_equal(key, l->keys[i])))
        i++;
    return i;
}

bool login_is_valid(const logins *l, const char *key) {
    return find_login(l, key) < MOST_LOGINS;
}

void login_end(logins *l, const char *key) {
    const size_t i = find_login(l, key);
    if (i < MOST_LOGINS)
        *l->keys[i] = '\0';
}
