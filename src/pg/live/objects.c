#include "pg/live/objects.h"

#include "access/xact.h"
#include "commands/sequence.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "pg/common/shared.h"
#include "pg/common/times.h"

#define BY_NAME "positions_pkey"

enum {
    COLUMN_OBJECT,
    COLUMN_AT,
    COLUMN_LOCATION,
    COLUMN_STATE,
    COLUMN_VERSION
};

enum {
    CLOCK_KEY,
    CLOCK_AT
};

/*
 * This is packed into SmtObject.tag, and holds the TID of the object's row in positions until the
 * transaction ends. It saves look-ups in the index, each of which would have to step over every
 * version of the row that the transaction has written.
 */
typedef struct {
    ItemPointerData tid; /* invalid if the object has no row */
    bool is_known;
} Tag;

StaticAssertDecl(sizeof(Tag) <= sizeof(uint64), "a tag must fit an object");

static Tag tag_of(const SmtObject *object)
{
    Tag tag;

    memcpy(&tag, &object->tag, sizeof tag);
    return tag;
}

static void set_tid(SmtLiveCache *cache, SmtObject *object, ItemPointerData tid)
{
    if (!tag_of(object).is_known)
        smt_array_push(&cache->tagged, object);
    memcpy(&object->tag, &(Tag){tid, true}, sizeof(Tag));
}

static void restore_object(SmtLiveCache *cache, const SmtTable *positions, SmtObject *object,
                           int64 now)
{
    bytea *state = DatumGetByteaPP(smt_column(positions, COLUMN_STATE));

    smt_check(&cache->host, smt_restore_object(&cache->engine, object, VARDATA_ANY(state),
                                               VARSIZE_ANY_EXHDR(state), now));
    cache->latest_time = Max(cache->latest_time, object->fix.time);
}

static bool find_row(SmtTable *positions, const char *name)
{
    smt_seek_name(positions, BY_NAME, name);
    return smt_next_row(positions, ForwardScanDirection);
}

/* Notes that the row that was read last is the one to update. */
static void adopt_row(SmtLiveCache *cache, SmtTable *positions, SmtObject *object)
{
    if (IsolationUsesXactSnapshot() &&
        !table_tuple_satisfies_snapshot(positions->relation, positions->row,
                                        GetTransactionSnapshot()))
        ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
                errmsg("could not serialize access due to concurrent update"));
    set_tid(cache, object, positions->row->tts_tid);
}

/* Returns whether an object has a row at all, and the transaction that is inserting it, if any. */
static bool find_any_row(SmtTable *positions, const char *name, TransactionId *inserter)
{
    SnapshotData dirty;

    InitDirtySnapshot(dirty);
    smt_use_snapshot(positions, &dirty);

    bool is_found = find_row(positions, name);
    *inserter = is_found ? dirty.xmin : InvalidTransactionId;
    smt_use_snapshot(positions, NULL);
    return is_found;
}

SmtObject *smt_claim_object(SmtLiveCache *cache, SmtTable *positions, const char *name, int64 now,
                            bool *may_create)
{
    SmtObject *object = smt_find_or_add_object(&cache->engine, name);
    TransactionId inserter;

    while (!cache->has_all_objects && !tag_of(object).is_known) {
        TM_Result result =
            find_row(positions, name) ? smt_lock_row(positions, LockWaitSkip) : TM_Deleted;

        if (result == TM_Ok) {
            adopt_row(cache, positions, object);
            restore_object(cache, positions, object, now);
            break;
        }
        if (result == TM_WouldBlock)
            return NULL;
        if (!*may_create)
            smt_lock(SMT_LOCK_NEW_OBJECTS, ExclusiveLock);
        *may_create = true;
        if (!find_any_row(positions, name, &inserter))
            break;
        if (TransactionIdIsValid(inserter))
            return NULL;
        smt_renew_snapshot(positions);
    }
    return object;
}

void smt_wait_for_object(SmtTable *positions, const char *name)
{
    TransactionId inserter;

    if (find_row(positions, name) && smt_lock_row(positions, LockWaitBlock) == TM_Ok)
        return;
    if (find_any_row(positions, name, &inserter) && TransactionIdIsValid(inserter))
        XactLockTableWait(inserter, NULL, NULL, XLTW_None);
}

/*
 * Opens live_clock, which stores the time against which max_age is measured. Returns that time, or
 * INT64_MIN if there is none. The scan stays on the row, so that the caller can update it.
 */
static int64 open_clock(SmtTable *clock, LOCKMODE lock)
{
    smt_open_table(clock, "live_clock", lock);
    smt_seek_all(clock);
    return smt_next_row(clock, ForwardScanDirection)
               ? smt_fix_time(DatumGetTimestampTz(smt_column(clock, CLOCK_AT)))
               : INT64_MIN;
}

static void read_clock(SmtLiveCache *cache)
{
    SmtTable clock;
    int64 stored = open_clock(&clock, AccessShareLock);

    cache->engine.clock = Max(cache->engine.clock, stored);
    smt_close_table(&clock);
}

void smt_save_clock(const SmtLiveCache *cache)
{
    SmtTable clock;

    /* Another writer can have the clock only while no query depends on it, so none waits for it. */
    if (!smt_try_lock(SMT_LOCK_CLOCK, ExclusiveLock))
        return;
    smt_push_latest_snapshot();

    int64 stored = open_clock(&clock, RowExclusiveLock);
    if (cache->engine.clock > stored) {
        smt_set_column(&clock, CLOCK_KEY, BoolGetDatum(true));
        smt_set_column(&clock, CLOCK_AT, TimestampTzGetDatum(smt_timestamp(cache->engine.clock)));
        smt_write_row(&clock, stored == INT64_MIN ? NULL : &clock.row->tts_tid);
    }
    smt_close_table(&clock);
    PopActiveSnapshot();
}

/* An untracked object stays in memory until all are reloaded, which is asked for once half are. */
static void count_untracked(SmtLiveCache *cache)
{
    cache->must_drop_objects |= ++cache->untracked > cache->engine.objects.count / 2;
}

void smt_drop_object(SmtLiveCache *cache, SmtObject *object, int64 now)
{
    /* A fix from the future has set latest_time in every backend, which only a reload resets. */
    if (cache->has_all_objects && object->fix.time > now)
        smt_log_change(SMT_ALL_OBJECTS);
    else if (cache->has_all_objects)
        smt_log_untracking(object->name);
    count_untracked(cache);
    cache->is_changing = true;
    smt_check(&cache->host, smt_untrack(&cache->engine, object, now));
    cache->is_changing = false;
}

static void read_newer_rows(SmtLiveCache *cache, SmtTable *positions, int64 now,
                            MemoryContext scratch)
{
    if (cache->has_all_objects)
        smt_seek_number(positions, "positions_version_idx", BTGreaterStrategyNumber,
                        cache->version);
    else
        smt_seek_all(positions);
    while (smt_next_row(positions, ForwardScanDirection)) {
        char *name = TextDatumGetCString(smt_column(positions, COLUMN_OBJECT));

        restore_object(cache, positions, smt_find_or_add_object(&cache->engine, name), now);
        cache->version = Max(cache->version, DatumGetInt64(smt_column(positions, COLUMN_VERSION)));
        MemoryContextReset(scratch);
    }
    read_clock(cache);
}

/* Adds to cache->stale what a rollback has undone, and puts the clock back. */
static void take_undone_objects(SmtLiveCache *cache)
{
    SmtEngine *engine = &cache->engine;
    const SmtUndoMark *mark = &cache->undo;

    for (size_t i = mark->written; i < cache->written.count; i++)
        smt_array_push(&cache->stale, cache->written.items[i]);
    smt_array_append(&cache->stale, engine->changed.items, engine->changed.count);
    smt_mark_saved(engine);
    cache->written.count = mark->written;
    engine->clock = mark->clock;
    cache->latest_time = mark->latest_time;
}

static void read_stale_objects(SmtLiveCache *cache, SmtTable *positions, int64 now,
                               MemoryContext scratch)
{
    for (size_t i = 0; i < cache->stale.count; i++) {
        SmtObject *object = cache->stale.items[i];

        if (find_row(positions, object->name)) {
            restore_object(cache, positions, object, now);
        } else if (object->has_fix) {
            smt_check(&cache->host, smt_reset_object(&cache->engine, object));
            count_untracked(cache);
        }
        MemoryContextReset(scratch);
    }
    cache->stale.count = 0;
}

static void drop_objects(SmtLiveCache *cache)
{
    /*
     * An error during the clearing would leave freed objects in the engine, so the cache is marked
     * for rebuilding until the clearing is done.
     */
    cache->is_broken = true;
    smt_clear_objects(&cache->engine);
    cache->is_broken = cache->must_drop_objects = cache->has_all_objects = false;
    cache->tagged.count = cache->stale.count = cache->written.count = cache->marks.count = 0;
    cache->undo.subtransaction = InvalidSubTransactionId;
    cache->drops_on_rollback = cache->has_written;
    cache->version = 0;
    cache->untracked = 0;
    cache->latest_time = INT64_MIN;
}

static void read_others_changes(SmtLiveCache *cache, SmtTable *positions, int64 now)
{
    MemoryContext scratch =
        AllocSetContextCreate(CurrentMemoryContext, "smarttrace object", ALLOCSET_SMALL_SIZES);
    MemoryContext caller = MemoryContextSwitchTo(scratch);

    if (cache->undo.subtransaction != InvalidSubTransactionId)
        take_undone_objects(cache);
    cache->undo.subtransaction = InvalidSubTransactionId;
    read_stale_objects(cache, positions, now, scratch);
    read_newer_rows(cache, positions, now, scratch);
    MemoryContextSwitchTo(caller);
    MemoryContextDelete(scratch);
}

static void set_undo_mark(SmtLiveCache *cache)
{
    SubTransactionId current = GetCurrentSubTransactionId();

    if (cache->marks.count == 0)
        cache->written.count = 0;
    if (cache->marks.count == 0 ||
        cache->marks.items[cache->marks.count - 1].subtransaction < current)
        smt_array_push(&cache->marks, (SmtUndoMark){current, cache->written.count,
                                                    cache->engine.clock, cache->latest_time});
}

void smt_catch_up_objects(SmtLiveCache *cache, SmtTable *positions, int64 now)
{
    Oid file = positions->relation->rd_rel->relfilenode;
    bool needs_all = cache->engine.query_count > 0;
    bool is_current = cache->is_current && file == cache->positions_file;

    cache->is_changing = true;
    if (cache->must_drop_objects || (!cache->has_all_objects && (needs_all || !is_current))) {
        drop_objects(cache);
        is_current = false;
    }
    if (!is_current) {
        for (size_t i = 0; i < cache->tagged.count; i++)
            cache->tagged.items[i]->tag = 0;
        cache->tagged.count = 0;
        cache->has_own_version = false;
    }
    if (needs_all && !is_current)
        read_others_changes(cache, positions, now);
    smt_check(&cache->host, smt_end_restoring(&cache->engine));
    if (needs_all)
        set_undo_mark(cache);

    /*
     * The clock follows the newest fix, but not past now. A fix that was in the future when it was
     * read must advance the clock later, or this backend's clock would lag behind the others'.
     */
    cache->engine.clock = Max(cache->engine.clock, Min(cache->latest_time, now));
    cache->has_all_objects = needs_all;
    cache->positions_file = file;
    cache->is_current = cache->has_written = true;
    cache->is_changing = false;
}

static void save_object(SmtLiveCache *cache, SmtTable *positions, SmtObject *object)
{
    SmtHost host = smt_pg_host(CurrentMemoryContext);
    SmtBuffer state = {.host = &host};

    if (cache->has_all_objects && !tag_of(object).is_known && find_row(positions, object->name))
        adopt_row(cache, positions, object);

    ItemPointerData tid = tag_of(object).tid;
    if (!object->has_fix) {
        if (ItemPointerIsValid(&tid))
            smt_delete_row(positions, &tid);
        set_tid(cache, object, (ItemPointerData){0});
        return;
    }
    cache->latest_time = Max(cache->latest_time, object->fix.time);
    smt_put_object(&state, object);
    smt_set_column(positions, COLUMN_OBJECT, CStringGetTextDatum(object->name));
    smt_set_column(positions, COLUMN_AT, TimestampTzGetDatum(smt_timestamp(object->fix.time)));
    smt_set_column(positions, COLUMN_LOCATION, smt_point_geometry(&cache->postgis, &object->fix));
    smt_set_column(positions, COLUMN_STATE, PointerGetDatum(smt_varlena(&state)));
    smt_set_column(positions, COLUMN_VERSION, Int64GetDatum(cache->version));
    tid = smt_write_row(positions, &tid);
    if (!ItemPointerIsValid(&tid))
        ereport(ERROR, errcode(ERRCODE_TRIGGERED_ACTION_EXCEPTION),
                errmsg("a trigger on positions must not skip a row"));
    set_tid(cache, object, tid);
}

/*
 * The column version is indexed, so only an update that leaves it unchanged can be HOT and add no
 * index entry. A transaction therefore takes at most one new version number, and none if there is
 * no continuous query.
 */
void smt_save_objects(SmtLiveCache *cache, SmtTable *positions)
{
    SmtObjectArray *changed = &cache->engine.changed;
    MemoryContext scratch =
        AllocSetContextCreate(CurrentMemoryContext, "smarttrace object", ALLOCSET_SMALL_SIZES);
    MemoryContext caller = MemoryContextSwitchTo(scratch);

    if (cache->has_all_objects && changed->count > 0 && !cache->has_own_version) {
        cache->version = nextval_internal(smt_relation("position_versions"), false);
        cache->has_own_version = true;
    }
    for (size_t i = 0; i < changed->count; i++) {
        SmtObject *object = changed->items[i];
        size_t mark = cache->marks.count;

        if (i + SMT_PREFETCH_DISTANCE < changed->count) {
            smt_prefetch_object(changed->items[i + SMT_PREFETCH_DISTANCE]);
            __builtin_prefetch(changed->items[i + 1]->memberships.items);
        }

        /* An object that was saved since the latest mark is already listed. */
        if (mark > 0 && !(object->listed_at > cache->marks.items[mark - 1].written &&
                          object->listed_at <= cache->written.count &&
                          cache->written.items[object->listed_at - 1] == object)) {
            smt_array_push(&cache->written, object);
            object->listed_at = cache->written.count;
        }
        save_object(cache, positions, object);
        MemoryContextReset(scratch);
        CHECK_FOR_INTERRUPTS();
    }
    smt_mark_saved(&cache->engine);
    MemoryContextSwitchTo(caller);
    MemoryContextDelete(scratch);
}
