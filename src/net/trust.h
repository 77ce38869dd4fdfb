/* The certificate authorities that may vouch for a broker, and the check of its name. */
#ifndef SMT_TRUST_H
#define SMT_TRUST_H

#include <openssl/x509.h>

#include "core/base/host.h"

/* Those in a PEM file, or the system's for a path of NULL. X509_STORE_free frees both results. */
X509_STORE *smt_trust_file(SmtHost *host, const char *path);

/* One, in DER. */
X509_STORE *smt_trust_certificate(SmtHost *host, const uint8_t *bytes, size_t size);

bool smt_is_ip_address(const char *name);

/* Makes a verification demand a certificate for this host name or IP address. */
bool smt_expect_name(X509_VERIFY_PARAM *verification, const char *name);

/* Records in plain words why a verification ended in one of the X509_V_ERR codes, and is false. */
bool smt_refuse_certificate(SmtHost *host, long code, const char *name);

#endif
