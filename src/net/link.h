/*
 * One attempt to reach a broker with libmosquitto, in the clear or over TLS. Nothing here waits.
 *
 * The library is handed a numeric address, so it cannot check the broker's name, and it loses the
 * reason why a handshake failed. So the TLS context is ours, and follows each handshake.
 */
#ifndef SMT_LINK_H
#define SMT_LINK_H

#include <mosquitto.h>

#include "net/trust.h"

/* Set the first two fields and zero the rest. It must stay in place as long as its client. */
typedef struct {
    X509_STORE *trust; /* NULL for no TLS */
    const char *name;  /* of the host, which its certificate must have */

    bool was_answered;  /* for the caller to set at the CONNACK */
    bool is_distrusted; /* the failure is the certificate's */
    SmtHost failure;    /* of the handshake */
} SmtLink;

/* These two return libmosquitto's status. Dial once with a client. */
int smt_link_dial(SmtLink *link, struct mosquitto *client, const char *address, int port);

/* Leaves errno at EAGAIN if there was no more to read. */
int smt_link_read(SmtLink *link, struct mosquitto *client);

bool smt_link_wants_to_write(struct mosquitto *client);

/* Says what a status other than success means. Call it before errno changes. */
const char *smt_link_problem(const SmtLink *link, int status);

#define SMT_KEEPALIVE_SECONDS 60

#endif
