/* Starts workers, after a commit or when the server starts, and lists the kinds of worker. */
#ifndef SMT_PG_WORKERS_LAUNCH_H
#define SMT_PG_WORKERS_LAUNCH_H

#include "pg/compat.h"

/*
 * Registers the launcher, which starts every database's workers with the server, if the library is
 * being preloaded. Otherwise this session will start its database's. _PG_init calls this.
 */
void smt_register_launcher(void);

#endif
