/*
 * Wakes the listeners of smarttrace_events whenever more events can be read.
 *
 * A transaction sends the NOTIFY itself if it can. But PostgreSQL lets only one notifying
 * transaction commit at a time, and one that rolls back cannot notify, although readers may have
 * been waiting behind its events. In those two cases a background process, the notifier, sends it.
 * The notifier exits when it has been idle for a second.
 */
#ifndef SMT_PG_LIVE_NOTIFIER_H
#define SMT_PG_LIVE_NOTIFIER_H

#include "pg/compat.h"

#include "access/xact.h"

/* Call this before writing an event. */
void smt_note_event(void);

/* The callbacks for transactions and subtransactions call these two. */
void smt_notify_at(XactEvent event);
void smt_roll_back_events(SubTransactionId first);

#endif
