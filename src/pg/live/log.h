/*
 * The log, the table watch_changes, tells backends what to read again. A transaction collects its
 * entries in memory, and appends them as it commits. It holds the log's lock only then, so the
 * entries are numbered in commit order, and yet an open transaction holds nobody up.
 */
#ifndef SMT_PG_LIVE_LOG_H
#define SMT_PG_LIVE_LOG_H

#include "pg/common/backend.h"

#include "nodes/pg_list.h"

/*
 * The log holds these in place of a watch's id, to make backends reload all objects or all watches.
 * No watch has such an id: fences count up from 1, and queries down from -1.
 */
#define SMT_ALL_OBJECTS 0
#define SMT_ALL_WATCHES PG_INT64_MAX

/* Notes that the watch with this id has changed. The id may be an SMT_ALL value. */
void smt_log_change(int64 id);

/* Notes that an object's row has been deleted, which other backends cannot find by its version. */
void smt_log_untracking(const char *object);

/* Returns the ids that this transaction has logged, including those of rolled-back savepoints. */
const SmtIdArray *smt_own_changes(void);

/*
 * The transaction's callback calls the first before a commit or PREPARE, and the second at the end.
 */
void smt_write_log(void);
void smt_forget_own_changes(void);

/*
 * Appends the ids and the untracked objects of the entries after *cursor that the active snapshot
 * sees, and advances *cursor. If the log no longer reaches back that far, appends SMT_ALL_WATCHES.
 */
void smt_read_log(int64 *cursor, SmtIdArray *ids, List **untracked);

/* Returns the number of the last entry that the active snapshot sees, or 0. */
int64 smt_log_end(void);

#endif
