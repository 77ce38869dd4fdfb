/* Where a phone finds its crowd: mqtt://host:port,host:port/crowd. */
#ifndef SMT_ENDPOINT_H
#define SMT_ENDPOINT_H

#include "core/wire/topic.h"

#define SMT_MAX_NODES 16

/* A broker, or one of a cluster. */
typedef struct {
    char host[256];
    int port;
} SmtNode;

typedef struct {
    SmtNode nodes[SMT_MAX_NODES];
    unsigned node_count;
    char crowd[SMT_MAX_NAME_SIZE + 1];
    const char *username; /* or NULL, as is the password */
    const char *password;
} SmtEndpoint;

/* Leaves the login alone. */
bool smt_parse_endpoint(SmtHost *host, const char *url, SmtEndpoint *endpoint);

/* The noun says in the error what kind of name it is. */
bool smt_check_name(SmtHost *host, const char *noun, const char *name);

#endif
