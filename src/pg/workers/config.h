/* A worker's configuration: its row of the table worker_store, and the role that it runs as. */
#ifndef SMT_PG_WORKERS_CONFIG_H
#define SMT_PG_WORKERS_CONFIG_H

#include "pg/compat.h"

#include "nodes/pg_list.h"
#include "utils/jsonb.h"

#include "pg/workers/registry.h"

typedef struct {
    SmtWorkerKey key;
    NameData role;
    Jsonb *settings;
} SmtWorkerConfig;

/*
 * Returns an SmtWorkerConfig for each worker that is turned on, or NIL if the database lacks the
 * extension. This checks no privilege and runs no SQL.
 */
List *smt_read_worker_configs(void);

/*
 * The first marks this database as the workers' home, unlike its copies and restored dumps. The
 * second returns their configurations only there, and never waits.
 */
void smt_enable_autostart(void);
List *smt_read_autostart_configs(void);

/* Raises an error unless the setting is a positive integer. */
int smt_config_number(const SmtWorkerConfig *config, const char *name);

/* Returns a setting's string, or its array of strings, as a list in UTF-8. Needs a transaction. */
List *smt_config_strings(const SmtWorkerConfig *config, const char *name);

/*
 * Returns the OID of a worker's role. Raises an error if the role has any privilege other than on
 * foreign servers, schemas and databases.
 */
Oid smt_worker_role(const char *name);

#endif
