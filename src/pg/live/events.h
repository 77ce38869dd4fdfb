/*
 * Writes the table events, and tells readers how far they may go. It keeps these invariants:
 *
 * - An event gets its seq and its row under a lock, which is released at once. So a reader that
 * sees an event finds the row of every earlier one, committed or not, also on a standby.
 * - Transactions commit in any order. A reader stops before the first event whose transaction is
 *   still open in its snapshot, so it never passes one that commits later.
 * - No event of a watch follows the event of its removal.
 */
#ifndef SMT_LIVE_EVENTS_H
#define SMT_LIVE_EVENTS_H

#include "pg/live/cache.h"

/*
 * Moves the engine's events to the table. The table is opened if needed, and the caller closes it.
 */
void smt_save_events(SmtLiveCache *cache, SmtTable *events);

/* Writes the event that says that a watch has been removed. */
void smt_save_removal(Datum name);

#endif
