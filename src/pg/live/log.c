#include "pg/live/log.h"

#include "catalog/namespace.h"
#include "commands/sequence.h"
#include "commands/trigger.h"
#include "replication/logicalworker.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "pg/common/shared.h"
#include "pg/live/table.h"

#define CHANGES "watch_changes"
#define CHANGES_INDEX "watch_changes_pkey"

/* The log keeps this many entries. A backend that has fallen further behind rebuilds its cache. */
#define KEPT_CHANGES 50000
#define PRUNE_EVERY 1024

enum {
    COLUMN_NUMBER,
    COLUMN_WATCH,
    COLUMN_OBJECT
};

/* This transaction's entries, which are in its memory. */
static struct {
    SmtHost host;
    SmtIdArray ids;
    List *untracked;
    bool is_writing;
} own;

void smt_log_change(int64 id)
{
    own.host = smt_pg_host(TopTransactionContext);
    own.ids.host = &own.host;
    smt_array_push(&own.ids, id);
}

void smt_log_untracking(const char *object)
{
    MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

    if (list_length(own.untracked) <= KEPT_CHANGES)
        own.untracked = lappend(own.untracked, pstrdup(object));
    MemoryContextSwitchTo(caller);
}

const SmtIdArray *smt_own_changes(void)
{
    return &own.ids;
}

void smt_forget_own_changes(void)
{
    memset(&own, 0, sizeof own);
}

static void append(SmtTable *log, int64 id, const char *object)
{
    int64 number = nextval_internal(smt_relation("watch_changes_number_seq"), false);

    smt_set_column(log, COLUMN_NUMBER, Int64GetDatum(number));
    smt_set_column(log, COLUMN_WATCH, Int64GetDatum(id));
    if (object)
        smt_set_column(log, COLUMN_OBJECT, CStringGetTextDatum(object));
    smt_write_row(log, NULL);
    if (number % PRUNE_EVERY != 0)
        return;
    smt_seek_number(log, CHANGES_INDEX, BTLessStrategyNumber, number - KEPT_CHANGES);
    for (ItemPointerData *tid = &log->row->tts_tid; smt_next_row(log, ForwardScanDirection);)
        smt_delete_row(log, tid);
}

void smt_write_log(void)
{
    size_t count = own.ids.count + list_length(own.untracked);
    SmtTable log;

    /* The transaction may have gone on to drop the extension. */
    if (count == 0 ||
        !OidIsValid(get_relname_relid(CHANGES, get_namespace_oid("smarttrace", true))))
        return;
    own.is_writing = true;
    smt_lock(SMT_LOCK_LOG, ExclusiveLock);
    smt_push_latest_snapshot();
    smt_open_table(&log, CHANGES, RowExclusiveLock);
    if (count > KEPT_CHANGES)
        append(&log, SMT_ALL_WATCHES, NULL);
    for (size_t i = 0; count <= KEPT_CHANGES && i < count; i++) {
        if (i < own.ids.count)
            append(&log, own.ids.items[i], NULL);
        else
            append(&log, SMT_ALL_OBJECTS, list_nth(own.untracked, (int)(i - own.ids.count)));
    }
    smt_close_table(&log);
    PopActiveSnapshot();
}

void smt_read_log(int64 *cursor, SmtIdArray *ids, List **untracked)
{
    SmtTable log;
    int64 latest = *cursor;
    int64 id = SMT_ALL_OBJECTS;

    smt_open_table(&log, CHANGES, AccessShareLock);
    smt_seek_number(&log, CHANGES_INDEX, BTGreaterStrategyNumber, *cursor);
    while (id != SMT_ALL_WATCHES && smt_next_row(&log, BackwardScanDirection)) {
        latest = Max(latest, DatumGetInt64(smt_column(&log, COLUMN_NUMBER)));
        id = latest - *cursor > KEPT_CHANGES ? SMT_ALL_WATCHES
                                             : DatumGetInt64(smt_column(&log, COLUMN_WATCH));
        if (id == SMT_ALL_OBJECTS && smt_has_column(&log, COLUMN_OBJECT))
            *untracked = lappend(*untracked, TextDatumGetCString(smt_column(&log, COLUMN_OBJECT)));
        else
            smt_array_push(ids, id);
    }
    *cursor = latest;
    smt_close_table(&log);
}

int64 smt_log_end(void)
{
    SmtTable log;

    smt_open_table(&log, CHANGES, AccessShareLock);
    smt_seek_number(&log, CHANGES_INDEX, BTGreaterStrategyNumber, 0);

    int64 end = smt_next_row(&log, BackwardScanDirection)
                    ? DatumGetInt64(smt_column(&log, COLUMN_NUMBER))
                    : 0;
    smt_close_table(&log);
    return end;
}

/*
 * The row trigger of the tables that describe only their own server, such as the log. It discards
 * the changes that come from a publisher.
 */
PG_FUNCTION_INFO_V1(skip_replicated);
Datum skip_replicated(PG_FUNCTION_ARGS)
{
    TriggerData *trigger = (TriggerData *)fcinfo->context;

    if (!CALLED_AS_TRIGGER(fcinfo))
        elog(ERROR, "the function was not called by its own trigger");
    if (IsLogicalWorker() && !own.is_writing)
        return PointerGetDatum(NULL);
    return PointerGetDatum(TRIGGER_FIRED_BY_UPDATE(trigger->tg_event) ? trigger->tg_newtuple
                                                                      : trigger->tg_trigtuple);
}
