/* The wheel's libraries were built for no distribution in particular. This tells them where the
 * one at hand keeps its certificates and PostgreSQL's sockets. Only the wheel links it. */
#include <curl/curl.h>
#include <stdlib.h>
#include <unistd.h>

#define POSTGRES_SOCKETS "/var/run/postgresql"

static const char *system_certificates(void) {
    static const char *const bundles[] = {
        "/etc/ssl/certs/ca-certificates.crt",                /* Debian, Ubuntu, Arch */
        "/etc/pki/tls/certs/ca-bundle.crt",                  /* Red Hat, Amazon Linux */
        "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", /* Fedora */
        "/etc/ssl/ca-bundle.pem",                            /* SUSE */
        "/etc/ssl/cert.pem",
    };
    for (size_t i = 0; i < sizeof bundles / sizeof *bundles; i++)
        if (access(bundles[i], R_OK) == 0)
            return bundles[i];
    return bundles[0]; /* for an error to name */
}

static int is_set(const char *variable) {
    const char *value = getenv(variable);
    return value && *value;
}

/* OpenSSL and libpq take defaults only from the environment, which is safe to change only before
 * there are threads. */
__attribute__((constructor)) static void set_defaults(void) {
    if (!is_set("SSL_CERT_FILE"))
        setenv("SSL_CERT_FILE", system_certificates(), 1);
    if (!is_set("PGHOST") && !is_set("PGHOSTADDR") && access(POSTGRES_SOCKETS, X_OK) == 0)
        setenv("PGHOST", POSTGRES_SOCKETS, 1);
}

/* libcurl reads no variable for this, so the linker sends its calls here. */
CURL *__real_curl_easy_init(void);
void __real_curl_easy_reset(CURL *easy);

static CURL *trusting_the_system(CURL *easy) {
    if (easy) {
        curl_easy_setopt(easy, CURLOPT_CAINFO, getenv("SSL_CERT_FILE"));
        curl_easy_setopt(easy, CURLOPT_PROXY_CAINFO, getenv("SSL_CERT_FILE"));
    }
    return easy;
}

CURL *__wrap_curl_easy_init(void) {
    return trusting_the_system(__real_curl_easy_init());
}

void __wrap_curl_easy_reset(CURL *easy) {
    __real_curl_easy_reset(easy);
    trusting_the_system(easy);
}
