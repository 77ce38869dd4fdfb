#include "net/trust.h"

#include <arpa/inet.h>
#include <errno.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <string.h>
#include <unistd.h>

/* Reading them takes many times as long as a query, so a process does it once. */
static X509_STORE *trust_system(SmtHost *host)
{
    static X509_STORE *authorities;

    if (!authorities && (authorities = X509_STORE_new()))
        X509_STORE_set_default_paths(authorities);
    if (authorities && X509_STORE_up_ref(authorities))
        return authorities;
    smt_set_error(host, SMT_ERROR_MEMORY, NULL, "out of memory");
    return NULL;
}

X509_STORE *smt_trust_file(SmtHost *host, const char *path)
{
    if (!path)
        return trust_system(host);

    X509_STORE *trust = X509_STORE_new();
    if (trust && X509_STORE_load_file(trust, path))
        return trust;
    X509_STORE_free(trust);
    ERR_clear_error();
    smt_set_error(host, SMT_ERROR_ARGUMENT,
                  "It must be a readable PEM file, such as the ca.crt in the broker's folder.",
                  "cannot use CA file \"%.160s\": %s", path,
                  access(path, R_OK) == 0 ? "it holds no certificate" : strerror(errno));
    return NULL;
}

X509_STORE *smt_trust_certificate(SmtHost *host, const uint8_t *bytes, size_t size)
{
    X509 *certificate = d2i_X509(NULL, &bytes, (long)size);
    X509_STORE *trust = X509_STORE_new();
    bool added = certificate && trust && X509_STORE_add_cert(trust, certificate);

    X509_free(certificate);
    if (added)
        return trust;
    X509_STORE_free(trust);
    ERR_clear_error();
    smt_set_error(host, SMT_ERROR_MALFORMED, NULL, "the CA's certificate is damaged");
    return NULL;
}

bool smt_is_ip_address(const char *name)
{
    struct in6_addr address;

    return inet_pton(AF_INET, name, &address) == 1 || inet_pton(AF_INET6, name, &address) == 1;
}

bool smt_expect_name(X509_VERIFY_PARAM *verification, const char *name)
{
    X509_VERIFY_PARAM_set_hostflags(verification, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    return smt_is_ip_address(name) ? X509_VERIFY_PARAM_set1_ip_asc(verification, name)
                                   : X509_VERIFY_PARAM_set1_host(verification, name, 0);
}

bool smt_refuse_certificate(SmtHost *host, long code, const char *name)
{
    switch (code) {
    case X509_V_ERR_HOSTNAME_MISMATCH:
    case X509_V_ERR_IP_ADDRESS_MISMATCH:
        return smt_fail(host, SMT_ERROR_ARGUMENT,
                        "Give the broker's host exactly as its certificate has it.",
                        "the certificate is not for \"%.200s\"", name);
    case X509_V_ERR_CERT_HAS_EXPIRED:
        return smt_fail(host, SMT_ERROR_ARGUMENT,
                        "If this machine's clock is right, the broker needs a new certificate.",
                        "the certificate has expired");
    case X509_V_ERR_CERT_NOT_YET_VALID:
        return smt_fail(host, SMT_ERROR_ARGUMENT, "Check this machine's clock.",
                        "the certificate is not valid yet");
    case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT:
    case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY:
    case X509_V_ERR_UNABLE_TO_VERIFY_LEAF_SIGNATURE:
    case X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT:
    case X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN:
    case X509_V_ERR_CERT_SIGNATURE_FAILURE:
        return smt_fail(host, SMT_ERROR_ARGUMENT,
                        "The CA file or invitation must hold the root of the broker's chain. "
                        "Without one, the system's CAs are trusted.",
                        "the certificate is not signed by a trusted CA");
    default:
        return smt_fail(host, SMT_ERROR_ARGUMENT, NULL, "the certificate is not valid: %s",
                        X509_verify_cert_error_string(code));
    }
}
