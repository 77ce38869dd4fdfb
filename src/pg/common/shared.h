/* What the backends of a server share besides tables: locks, a little memory, and files. */
#ifndef SMT_PG_COMMON_SHARED_H
#define SMT_PG_COMMON_SHARED_H

#include "pg/compat.h"

#include "storage/lockdefs.h"

/* Each lock belongs to one database. The modules that take them say what they protect. */
typedef enum {
    SMT_LOCK_WRITERS,
    SMT_LOCK_NEW_OBJECTS,
    SMT_LOCK_CLOCK,
    SMT_LOCK_LOG,
    SMT_LOCK_EVENTS,
    SMT_LOCK_REMOVALS,
    SMT_LOCK_NOTIFY,
    SMT_LOCK_FENCE_FILE,
    SMT_LOCK_CROWD_FILES,
    SMT_LOCK_CROWD_SIZES
} SmtLock;

/*
 * A lock is held until smt_unlock, or else until the transaction ends. It can be taken on a
 * standby, and PostgreSQL detects deadlocks over it.
 */
void smt_lock(SmtLock lock, LOCKMODE mode);
bool smt_try_lock(SmtLock lock, LOCKMODE mode);
void smt_unlock(SmtLock lock, LOCKMODE mode);

/*
 * Returns a piece of shared memory that starts with a spinlock, and is otherwise zeroed at first.
 * It needs no preloading, and so comes out of the 100 kB or so that the server keeps spare.
 */
void *smt_shared_memory(const char *name, size_t size);

/* Returns a number that changes whenever the server restarts, also after a crash. */
uint64 smt_server_run(void);

/*
 * Returns the path for a file that this database can do without. It is removed with the database,
 * and its name makes backups, pg_rewind and pg_checksums pass over it.
 */
char *smt_side_file(const char *name);

#endif
