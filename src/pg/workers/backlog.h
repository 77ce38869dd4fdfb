/*
 * Tracks a worker's fixes without ever waiting long for another transaction, because the broker
 * would drop messages meanwhile. Fixes that cannot be tracked yet are committed to the table
 * tracking_backlog, and are tracked from there as soon as they can be. An object's fixes keep their
 * order, and one locked object holds no other up.
 */
#ifndef SMT_PG_WORKERS_BACKLOG_H
#define SMT_PG_WORKERS_BACKLOG_H

#include "pg/workers/worker.h"

#include "mb/pg_wchar.h"

#include "core/geo/fix.h"
#include "core/wire/topic.h"

typedef struct {
    char object[SMT_MAX_NAME_SIZE * MAX_CONVERSION_GROWTH + 1];
    SmtFix fix;
} SmtReceivedFix;

/*
 * Commits the fixes, as tracked or in the backlog, and then sets *count to 0. It also works on the
 * backlog when that is due. Returns whether any object moved.
 */
bool smt_track_or_keep(SmtWorker *worker, const SmtReceivedFix *fixes, int *count);

/*
 * Makes the next smt_track_or_keep start with the backlog, which an earlier worker may have left.
 */
void smt_look_for_backlog(void);

bool smt_has_backlog(void);

/* Makes the current transaction give up on a lock after a moment. */
void smt_limit_lock_waits(void);

#endif
