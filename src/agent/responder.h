/* Turns a request into its reply. All that ever leaves the phone is decided here. */
#ifndef SMT_RESPONDER_H
#define SMT_RESPONDER_H

#include "agent/store.h"
#include "core/wire/message.h"

typedef struct {
    bool allow_retrieve;
} SmtPolicy;

typedef struct {
    SmtHost *host;
    SmtPolicy policy;
    SmtBuffer history; /* a stored trace */
    SmtStore *store;   /* to reload it from when that changes, or NULL */

    SmtBuffer questions; /* the latest queries, oldest first */
} SmtResponder;

/* Takes over the history. The store stays the caller's. */
SmtResponder smt_new_responder(SmtHost *host, SmtPolicy policy, SmtBuffer history, SmtStore *store);
void smt_responder_free(SmtResponder *responder);

/*
 * False for bytes that are not a request, which get no reply. The reply's body lasts until the
 * next call. If the reply says that the phone failed, the host says why, the first time.
 */
bool smt_respond(SmtResponder *responder, const void *bytes, size_t size, SmtMessage *reply);

#endif
