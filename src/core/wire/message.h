/* The messages of docs/protocol.md: a line of text, and for some a binary body. */
#ifndef SMT_MESSAGE_H
#define SMT_MESSAGE_H

#include "core/query/query.h"

#define SMT_QUERY_ID_SIZE 16 /* lower-case hexadecimal digits */

typedef enum {
    SMT_USER,  /* presence; the body is the screen name */
    SMT_UB,    /* asks for the upper bound; the body is the query */
    SMT_UB_LB, /* alike, for both bounds */
    SMT_LCSS,  /* asks for the score; the body is the query, or empty once the phone has it */
    SMT_RETR,  /* asks for the matched part */
    SMT_BOUNDS,
    SMT_VAL,
    SMT_TRAJ, /* the body is a stored trace */
    SMT_ERR
} SmtVerb;

typedef enum {
    SMT_UNKNOWN_QUERY,
    SMT_DENIED,
    SMT_BAD_REQUEST,
    SMT_FAILED /* and any reason that a later release adds */
} SmtReason;

typedef struct {
    SmtVerb verb;
    char query_id[SMT_QUERY_ID_SIZE + 1]; /* all but SMT_USER */
    uint32_t upper;                       /* SMT_BOUNDS; with SMT_VAL, both are the length */
    uint32_t lower;
    SmtReason reason; /* SMT_ERR */
    const uint8_t *body;
    size_t body_size;
} SmtMessage;

bool smt_is_query_id(const char *text, size_t size);

void smt_put_message(SmtBuffer *buffer, const SmtMessage *message);

/* Safe on any bytes. The body points into them. */
bool smt_parse_message(const void *bytes, size_t size, SmtMessage *message);

/* A request's body: the query, and its time zone's offsets, since phones have no zone data. */
void smt_put_request_body(SmtBuffer *buffer, const SmtQuery *query);

/* Free the query whether this fails or not. */
bool smt_parse_request_body(SmtHost *host, const void *bytes, size_t size, SmtQuery *query);

#endif
