#include "pg/live/events.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "access/xact.h"
#include "catalog/pg_subscription_rel.h"
#include "commands/sequence.h"
#include "miscadmin.h"
#include "replication/logicalworker.h"
#include "replication/worker_internal.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "pg/common/shared.h"
#include "pg/common/sql.h"
#include "pg/common/times.h"
#include "pg/live/notifier.h"

#define EVENT_SEQUENCE "events_seq_seq"

enum {
    COLUMN_SEQ,
    COLUMN_AT,
    COLUMN_OBJECT,
    COLUMN_WATCH,
    COLUMN_KIND,
    COLUMN_LOCATION,
    COLUMN_COUNT
};

static void write_event(SmtTable *events, Oid sequence, TimestampTz at, Datum watch,
                        const char *kind)
{
    smt_note_event();
    smt_set_column(events, COLUMN_SEQ, Int64GetDatum(nextval_internal(sequence, false)));
    smt_set_column(events, COLUMN_AT, TimestampTzGetDatum(at));
    smt_set_column(events, COLUMN_WATCH, watch);
    smt_set_column(events, COLUMN_KIND, CStringGetTextDatum(kind));
    smt_write_row(events, NULL);
}

/* Returns whether a fence may have been removed since the cache was brought up to date. */
static bool may_have_lost_fences(const SmtLiveCache *cache)
{
    if (!smt_try_lock(SMT_LOCK_REMOVALS, ShareLock))
        return true;
    smt_unlock(SMT_LOCK_REMOVALS, ShareLock);
    smt_push_latest_snapshot();

    bool has_changes = smt_log_end() > cache->cursor;
    PopActiveSnapshot();
    return has_changes;
}

/* Returns whether a fence has a row that nobody is deleting. Otherwise *remover may be somebody. */
static bool find_fence(SmtTable *fences, int64 id, TransactionId *remover)
{
    *remover = InvalidTransactionId;
    smt_seek_number(fences, smt_fence_table.ids, BTEqualStrategyNumber, id);
    while (smt_next_row(fences, ForwardScanDirection)) {
        if (!TransactionIdIsValid(fences->snapshot->xmax))
            return true;
        *remover = fences->snapshot->xmax;
    }
    return false;
}

/*
 * Drops the events of fences that are gone. Returns a transaction that is removing another of their
 * fences, if there is one.
 */
static TransactionId drop_events_of_lost_fences(SmtEngine *engine, SmtTable *fences)
{
    TransactionId awaited = InvalidTransactionId;
    SnapshotData dirty;
    size_t kept = 0;

    InitDirtySnapshot(dirty);
    smt_use_snapshot(fences, &dirty);
    for (size_t i = 0; i < engine->events.count; i++) {
        TransactionId remover;

        if (!find_fence(fences, engine->events.items[i].watch->id, &remover)) {
            if (!TransactionIdIsValid(remover))
                continue;
            awaited = remover;
        }
        engine->events.items[kept++] = engine->events.items[i];
    }
    engine->events.count = kept;
    smt_use_snapshot(fences, NULL);
    return awaited;
}

/*
 * Takes the events' lock, at a moment when no fence of the engine's events has a "remove" event. It
 * waits for nothing else while it holds that lock. While a query exists, removals shut writers out.
 */
static void lock_for_events(SmtLiveCache *cache)
{
    SmtTable fences;

    smt_lock(SMT_LOCK_EVENTS, ExclusiveLock);
    if (cache->has_all_objects || !may_have_lost_fences(cache))
        return;
    smt_unlock(SMT_LOCK_EVENTS, ExclusiveLock);
    smt_open_table(&fences, smt_fence_table.table, AccessShareLock);
    for (;;) {
        smt_lock(SMT_LOCK_EVENTS, ExclusiveLock);

        TransactionId remover = drop_events_of_lost_fences(&cache->engine, &fences);
        if (!TransactionIdIsValid(remover))
            break;
        smt_unlock(SMT_LOCK_EVENTS, ExclusiveLock);
        XactLockTableWait(remover, NULL, NULL, XLTW_None);
    }
    smt_close_table(&fences);
}

void smt_save_events(SmtLiveCache *cache, SmtTable *events)
{
    static const char *const kinds[] = {
        [SMT_LEAVE] = "leave",           [SMT_CROSS] = "cross",
        [SMT_ENTER] = "enter",           [SMT_DWELL] = "dwell",
        [SMT_COUNT_CHANGE] = "count",    [SMT_LATE_LEAVE] = "late_leave",
        [SMT_LATE_ENTER] = "late_enter", [SMT_LATE_DWELL] = "late_dwell"};
    SmtEngine *engine = &cache->engine;

    if (engine->events.count == 0)
        return;
    if (!events->relation)
        smt_open_table(events, "events", RowExclusiveLock);
    lock_for_events(cache);

    Oid sequence = smt_relation(EVENT_SEQUENCE);
    MemoryContext scratch =
        AllocSetContextCreate(CurrentMemoryContext, "smarttrace event", ALLOCSET_SMALL_SIZES);
    MemoryContext caller = MemoryContextSwitchTo(scratch);
    for (size_t i = 0; i < engine->events.count; i++) {
        const SmtLiveEvent *event = &engine->events.items[i];

        if (event->object) {
            smt_set_column(events, COLUMN_OBJECT, CStringGetTextDatum(event->object->name));
            smt_set_column(events, COLUMN_LOCATION,
                           smt_point_geometry(&cache->postgis, &event->fix));
        } else {
            smt_set_column(events, COLUMN_COUNT, Int32GetDatum((int32)event->count));
        }
        write_event(events, sequence, smt_timestamp(event->fix.time),
                    CStringGetTextDatum(smt_watch_name(event->watch)), kinds[event->kind]);
        MemoryContextReset(scratch);
        CHECK_FOR_INTERRUPTS();
    }
    smt_unlock(SMT_LOCK_EVENTS, ExclusiveLock);
    MemoryContextSwitchTo(caller);
    MemoryContextDelete(scratch);
    engine->events.count = 0;
}

static bool are_events_subscribed(void)
{
    XLogRecPtr position;

    return IsLogicalWorker() && GetSubscriptionRelState(MySubscription->oid, smt_relation("events"),
                                                        &position) != SUBREL_STATE_UNKNOWN;
}

void smt_save_removal(Datum name)
{
    SmtTable events;

    /* The publisher's own event is on its way. */
    if (are_events_subscribed())
        return;
    smt_open_table(&events, "events", RowExclusiveLock);
    smt_lock(SMT_LOCK_REMOVALS, RowExclusiveLock);
    smt_lock(SMT_LOCK_EVENTS, ExclusiveLock);
    write_event(&events, smt_relation(EVENT_SEQUENCE), GetCurrentTimestamp(), name, "remove");
    smt_unlock(SMT_LOCK_EVENTS, ExclusiveLock);
    smt_close_table(&events);
}

PG_FUNCTION_INFO_V1(events_check_place);
Datum events_check_place(PG_FUNCTION_ARGS)
{
    SmtRows pruned = smt_sql("SELECT seq FROM event_horizon WHERE seq > $1", true,
                             SMT_PARAMETERS({INT8OID, PG_GETARG_DATUM(0)}));

    if (pruned.count > 0) {
        long long horizon = DatumGetInt64(smt_cell(&pruned, 0, 0));

        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("the events after %lld have been pruned, up to %lld",
                       (long long)PG_GETARG_INT64(0), horizon),
                errhint("Start again from watch_answers, or accept the gap and continue after "
                        "%lld. Use move_cursor to move a cursor.",
                        horizon));
    }
    PG_RETURN_VOID();
}

/* Returns whether a row that a snapshot does not see is a new event that may yet be seen. */
static bool is_pending(TupleTableSlot *row, Snapshot snapshot)
{
    HeapTupleHeader header = ExecFetchSlotHeapTuple(row, false, NULL)->t_data;
    TransactionId writer = HeapTupleHeaderGetXmin(header);

    if (header->t_infomask & HEAP_UPDATED || !TransactionIdIsNormal(writer))
        return false;
    if (TransactionIdIsCurrentTransactionId(writer))
        return HeapTupleHeaderGetCmin(header) >= snapshot->curcid;
    return XidInMVCCSnapshot(writer, snapshot) && !TransactionIdDidAbort(writer);
}

/*
 * Returns the seq of the first pending event after a seq, or NULL. It gives up after passing so
 * many events that the active snapshot sees.
 */
PG_FUNCTION_INFO_V1(events_first_pending);
Datum events_first_pending(PG_FUNCTION_ARGS)
{
    Snapshot snapshot = GetActiveSnapshot();
    int64 remaining = PG_GETARG_INT64(1);
    Datum seq = 0;
    SmtTable events;

    smt_open_table(&events, "events", AccessShareLock);
    smt_use_snapshot(&events, SnapshotAny);
    smt_seek_number(&events, "events_pkey", BTGreaterStrategyNumber, PG_GETARG_INT64(0));
    fcinfo->isnull = true;
    while (fcinfo->isnull && remaining > 0 && smt_next_row(&events, ForwardScanDirection)) {
        if (table_tuple_satisfies_snapshot(events.relation, events.row, snapshot)) {
            remaining--;
        } else if (is_pending(events.row, snapshot)) {
            seq = Int64GetDatum(DatumGetInt64(smt_column(&events, COLUMN_SEQ)));
            fcinfo->isnull = false;
        }
    }
    smt_close_table(&events);
    return seq;
}
