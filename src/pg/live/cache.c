#include "pg/live/cache.h"

#include "access/table.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "pg/common/shared.h"
#include "pg/live/fence_file.h"
#include "pg/live/notifier.h"

/* A smaller image takes no longer to build than to find, so each backend has its own. */
#define MIN_SHARED_SIZE 262144

/*
 * The image is replaced when one in this many of its fences have changed, and at least MIN_CHANGES.
 * That bounds both a backend's own memory and the work of rebuilding for each change.
 */
#define FENCES_PER_CHANGE 64
#define MIN_CHANGES 1000

static struct {
    SmtLiveCache *cache;
    MemoryContext memory;
    Oid log;                  /* watch_changes' OID, which changes if the extension is recreated */
    bool is_valid;            /* false while watches are being read, which an error may cut short */
    SubTransactionId used_in; /* the subtransaction that is using the cache, if any */

    /* The engine's image is in one of these two. */
    SmtFenceFile file;
    SmtBuffer own_image;
    bool has_uncommitted_image;
    size_t fence_changes; /* how many have been applied since the image was built */

    /* The watches that this transaction has changed and that the cache has read, in order. */
    SmtIdArray uncommitted;
    size_t own_changes_read;
    bool must_reread; /* after a rollback, the watches in uncommitted must be read again */
} live;

static bool has_queries(void)
{
    SmtTable queries;

    smt_push_latest_snapshot();
    smt_open_table(&queries, smt_query_table.table, AccessShareLock);
    smt_seek_number(&queries, smt_query_table.ids, BTLessStrategyNumber, 0);

    bool is_found = smt_next_row(&queries, ForwardScanDirection);
    smt_close_table(&queries);
    PopActiveSnapshot();
    return is_found;
}

static bool are_events_published(void)
{
    if (!XLogLogicalInfoActive())
        return false;

    Relation events = table_open(smt_relation("events"), AccessShareLock);
    bool is_published = publishes_inserts(events);
    table_close(events, NoLock);
    return is_published;
}

void smt_lock_writers(bool exclusively)
{
    PreventCommandIfReadOnly("a change to positions or watches");
    PreventCommandIfParallelMode("a change to positions or watches");
    smt_follow_transactions();
    if (!exclusively && !are_events_published()) {
        /* No query can be added while the lock is shared. */
        smt_lock(SMT_LOCK_WRITERS, ShareLock);
        if (!has_queries())
            return;
        smt_unlock(SMT_LOCK_WRITERS, ShareLock);
    }
    smt_lock(SMT_LOCK_WRITERS, ExclusiveLock);
}

/* This runs during an abort, so it only notes what the next write batch must do. */
static void roll_back_to(SubTransactionId first)
{
    SmtLiveCache *cache = live.cache;

    if (live.used_in >= first)
        live.used_in = InvalidSubTransactionId;
    if (!cache)
        return;
    live.must_reread |= live.uncommitted.count > 0;
    cache->is_current = false;
    cache->must_drop_objects |= cache->is_changing || cache->drops_on_rollback;
    cache->is_changing = false;
    cache->engine.events.count = 0;
    while (cache->marks.count > 0 &&
           cache->marks.items[cache->marks.count - 1].subtransaction >= first)
        cache->undo = cache->marks.items[--cache->marks.count];
}

/*
 * A prepared transaction is treated as rolled back. If it commits, the log and the versions say so.
 */
static void end_transaction(XactEvent event, void *argument)
{
    if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE)
        smt_write_log();
    smt_notify_at(event);
    if (event != XACT_EVENT_COMMIT && event != XACT_EVENT_ABORT && event != XACT_EVENT_PREPARE)
        return;
    if (event != XACT_EVENT_COMMIT)
        roll_back_to(TopSubTransactionId);

    /*
     * A prepared query may leave the cache and return, while cached objects are still its members.
     */
    if (event == XACT_EVENT_PREPARE && live.cache)
        live.cache->must_drop_objects |= live.must_reread;
    smt_forget_own_changes();
    live.used_in = InvalidSubTransactionId;
    live.own_changes_read = 0;
    if (!live.must_reread)
        live.uncommitted.count = 0;
    if (live.cache) {
        live.cache->is_current = live.cache->drops_on_rollback = live.cache->has_written = false;
        live.cache->marks.count = 0;
    }
}

static void end_subtransaction(SubXactEvent event, SubTransactionId ended, SubTransactionId parent,
                               void *argument)
{
    if (event == SUBXACT_EVENT_ABORT_SUB) {
        smt_roll_back_events(ended);
        roll_back_to(ended);
    }
}

void smt_follow_transactions(void)
{
    if (live.memory)
        return;
    live.memory =
        AllocSetContextCreate(TopMemoryContext, "smarttrace live", ALLOCSET_DEFAULT_SIZES);
    RegisterXactCallback(end_transaction, NULL);
    RegisterSubXactCallback(end_subtransaction, NULL);
}

static void reset_cache(void)
{
    uint64 seed = 0;

    live.cache = NULL;
    live.uncommitted = (SmtIdArray){0};
    live.own_image = (SmtBuffer){0};
    MemoryContextReset(live.memory);

    SmtLiveCache *cache = MemoryContextAllocZero(live.memory, sizeof *cache);
    SmtHost *host = &cache->host;
    *host = smt_pg_host(live.memory);
    cache->tagged.host = cache->stale.host = cache->written.host = cache->marks.host = host;
    live.uncommitted.host = live.own_image.host = host;
    cache->has_written = TransactionIdIsValid(GetTopTransactionIdIfAny());
    if (!pg_strong_random(&seed, sizeof seed))
        ereport(ERROR, errcode(ERRCODE_INTERNAL_ERROR),
                errmsg("could not generate a random number"));
    smt_engine_init(&cache->engine, host, seed);
    smt_find_postgis(&cache->postgis, get_atttype(smt_relation("fences"), SMT_WATCH_AREA + 1),
                     live.memory);
    live.cache = cache;
}

/* Adds the watches of a scan to the engine, or to an image if a builder is given. */
static void add_watches(SmtTable *table, bool is_fence, SmtImageBuilder *builder)
{
    SmtEngine *engine = &live.cache->engine;
    MemoryContext scratch =
        AllocSetContextCreate(CurrentMemoryContext, "smarttrace watch", ALLOCSET_DEFAULT_SIZES);

    while (smt_next_row(table, ForwardScanDirection)) {
        MemoryContext caller = MemoryContextSwitchTo(scratch);
        SmtWatchRow row = smt_read_watch(&live.cache->postgis, table, is_fence, false);

        smt_check(engine->host,
                  builder    ? smt_add_to_image(builder, row.id, row.name, row.shape, row.fence)
                  : is_fence ? smt_add_fence(engine, row.id, row.name, row.shape, row.fence)
                             : smt_add_query(engine, row.id, row.name, row.shape, row.query));
        MemoryContextSwitchTo(caller);
        MemoryContextReset(scratch);
    }
    MemoryContextDelete(scratch);
}

static void add_all_watches(bool is_fence, SmtImageBuilder *builder)
{
    SmtTable table;

    smt_open_table(&table, (is_fence ? smt_fence_table : smt_query_table).table, AccessShareLock);
    smt_seek_all(&table);
    add_watches(&table, is_fence, builder);
    smt_close_table(&table);
}

static bool is_fence_id(int64 id)
{
    return id > 0 && id != SMT_ALL_WATCHES;
}

static size_t count_fences(const SmtIdArray *ids)
{
    size_t count = 0;

    for (size_t i = 0; i < ids->count; i++)
        count += is_fence_id(ids->items[i]);
    return count;
}

static bool names_all_watches(const SmtIdArray *ids)
{
    for (size_t i = 0; i < ids->count; i++) {
        if (ids->items[i] == SMT_ALL_WATCHES)
            return true;
    }
    return false;
}

static bool are_too_many(size_t changes, const SmtFenceImage *image)
{
    return changes > Max(MIN_CHANGES, image->fences.count / FENCES_PER_CHANGE);
}

static void read_changed_fences(const SmtIdArray *ids)
{
    SmtEngine *engine = &live.cache->engine;
    SmtTable fences = {0};

    for (size_t i = 0; i < ids->count; i++) {
        if (!is_fence_id(ids->items[i]))
            continue;

        SmtWatch *fence = smt_find_watch(engine, ids->items[i]);
        if (fence)
            smt_remove_watch(engine, fence);
        if (!fences.relation)
            smt_open_table(&fences, smt_fence_table.table, AccessShareLock);
        smt_seek_number(&fences, smt_fence_table.ids, BTEqualStrategyNumber, ids->items[i]);
        add_watches(&fences, true, NULL);
        live.fence_changes++;
    }
    smt_close_table(&fences);
}

static void use_image(const void *bytes)
{
    SmtFenceImage image = bytes ? smt_open_image(bytes) : (SmtFenceImage){0};

    smt_check(&live.cache->host, smt_set_fence_image(&live.cache->engine, image));
    live.fence_changes = 0;
}

static void drop_image(void)
{
    use_image(NULL);
    smt_unmap_fence_file(&live.file);
    smt_buffer_free(&live.own_image);
    live.has_uncommitted_image = false;
}

/*
 * Takes the fences from the shared file, with the changes since, unless those are too many. The
 * snapshot is taken after the file is opened, so that it is no older than the file.
 */
static bool adopt_shared_image(void)
{
    SmtHost host = smt_pg_host(CurrentMemoryContext);
    SmtIdArray ids = {.host = &host};
    List *untracked = NIL;

    live.file = smt_map_fence_file(live.log);
    if (!live.file.start)
        return false;

    SmtFenceImage image = smt_open_image(live.file.image);
    int64 cursor = live.file.cursor;
    smt_push_latest_snapshot();
    smt_read_log(&cursor, &ids, &untracked);
    smt_array_append(&ids, smt_own_changes()->items, smt_own_changes()->count);

    bool is_usable = !names_all_watches(&ids) && !are_too_many(count_fences(&ids), &image);
    if (is_usable) {
        use_image(live.file.image);
        smt_buffer_free(&live.own_image);
        read_changed_fences(&ids);
    }
    PopActiveSnapshot();
    smt_array_free(&ids);
    if (!is_usable)
        smt_unmap_fence_file(&live.file);
    return is_usable;
}

/* Builds an image of the latest fences. Returns the last entry of the log that it reflects. */
static int64 build_own_image(void)
{
    SmtImageBuilder builder = smt_new_image_builder(&live.cache->host);

    smt_push_latest_snapshot();

    int64 cursor = smt_log_end();
    add_all_watches(true, &builder);
    PopActiveSnapshot();
    smt_check(&live.cache->host, smt_finish_image(&builder));
    live.own_image = builder.bytes;
    use_image(live.own_image.data);
    return cursor;
}

/*
 * Replaces the engine's fences with the latest. They may be newer than the cache's cursor, which
 * only means that some are read again.
 */
static void load_fences(void)
{
    drop_image();
    if (adopt_shared_image())
        return;
    if (smt_own_changes()->count > 0) {
        build_own_image();
        live.has_uncommitted_image = live.own_image.size >= MIN_SHARED_SIZE;
        return;
    }

    /* One backend builds the image, and those that wait here then find its file. */
    smt_lock(SMT_LOCK_FENCE_FILE, ExclusiveLock);
    if (!adopt_shared_image()) {
        int64 cursor = build_own_image();

        if (live.own_image.size < MIN_SHARED_SIZE) {
            smt_remove_fence_file();
        } else {
            smt_write_fence_file(live.log, cursor, &live.own_image);
            adopt_shared_image();
        }
    }
    smt_unlock(SMT_LOCK_FENCE_FILE, ExclusiveLock);
}

/*
 * Writers update positions.version only while a continuous query exists, so cached objects are
 * valid only if one existed throughout. The removed queries are therefore taken out first.
 */
static void read_changed_queries(const SmtIdArray *ids)
{
    SmtLiveCache *cache = live.cache;
    SmtTable queries = {0};

    for (int is_adding = 0; is_adding < 2; is_adding++) {
        for (size_t i = 0; i < ids->count; i++) {
            SmtWatch *query =
                ids->items[i] < 0 ? smt_find_watch(&cache->engine, ids->items[i]) : NULL;
            size_t count = cache->engine.query_count;

            if (ids->items[i] >= 0 || (query != NULL) == is_adding)
                continue;
            if (!queries.relation)
                smt_open_table(&queries, smt_query_table.table, AccessShareLock);
            smt_seek_number(&queries, smt_query_table.ids, BTEqualStrategyNumber, ids->items[i]);
            if (is_adding)
                add_watches(&queries, false, NULL);
            else if (!smt_next_row(&queries, ForwardScanDirection))
                smt_remove_watch(&cache->engine, query);

            /* A query whose removal was rolled back has members that no newer version will show. */
            cache->must_drop_objects |= live.must_reread && cache->engine.query_count > count;
        }
        cache->must_drop_objects |= cache->engine.query_count == 0 && cache->has_all_objects;
    }
    smt_close_table(&queries);
}

static void note_changed_objects(const SmtIdArray *ids, const List *untracked)
{
    SmtLiveCache *cache = live.cache;

    for (size_t i = 0; i < ids->count; i++)
        cache->must_drop_objects |= ids->items[i] == SMT_ALL_OBJECTS;
    cache->must_drop_objects |= cache->stale.count > cache->engine.objects.count;
    for (int i = 0;
         cache->has_all_objects && !cache->must_drop_objects && i < list_length(untracked); i++) {
        SmtObject *object = smt_find_object(&cache->engine, list_nth(untracked, i));

        if (object)
            smt_array_push(&cache->stale, object);
    }
}

static void rebuild(void)
{
    reset_cache();
    live.cache->cursor = smt_log_end();
    add_all_watches(false, NULL);
    load_fences();
    live.own_changes_read = 0;
}

/*
 * Applies the log's new entries and this transaction's own. Returns false if they need a rebuild.
 */
static bool apply_changes(void)
{
    SmtHost host = smt_pg_host(CurrentMemoryContext);
    const SmtIdArray *own = smt_own_changes();
    SmtIdArray ids = {.host = &host};
    List *untracked = NIL;

    smt_read_log(&live.cache->cursor, &ids, &untracked);
    if (live.must_reread)
        smt_array_append(&ids, live.uncommitted.items, live.uncommitted.count);
    for (size_t i = live.own_changes_read; i < own->count; i++)
        smt_array_push(&ids, own->items[i]);
    if (names_all_watches(&ids))
        return false;
    note_changed_objects(&ids, untracked);
    read_changed_queries(&ids);
    if (are_too_many(live.fence_changes + count_fences(&ids), &live.cache->engine.image) ||
        (live.has_uncommitted_image && own->count == 0))
        load_fences();
    else
        read_changed_fences(&ids);
    smt_array_free(&ids);
    return true;
}

static bool can_catch_up(void)
{
    return live.is_valid && live.log == smt_relation("watch_changes") && !live.cache->is_broken &&
           !live.cache->engine.failed;
}

static void catch_up(void)
{
    const SmtIdArray *own = smt_own_changes();
    bool was_usable = can_catch_up();

    live.is_valid = false;
    live.log = smt_relation("watch_changes");
    smt_push_latest_snapshot();
    if (!was_usable || !apply_changes())
        rebuild();
    PopActiveSnapshot();

    /* What is left in uncommitted is then exactly this transaction's list of changes. */
    live.uncommitted.count = live.own_changes_read;
    for (; live.own_changes_read < own->count; live.own_changes_read++)
        smt_array_push(&live.uncommitted, own->items[live.own_changes_read]);
    live.must_reread = false;
    live.is_valid = true;
}

SmtLiveCache *smt_use_cache(void)
{
    smt_follow_transactions();
    if (live.used_in != InvalidSubTransactionId)
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("positions and watches cannot be used while a position is being tracked"),
                errhint("Use an AFTER trigger, or read the events afterwards."));
    live.used_in = GetCurrentSubTransactionId();
    catch_up();
    return live.cache;
}

void smt_release_cache(void)
{
    live.used_in = InvalidSubTransactionId;
}

void smt_warm_cache(void)
{
    if (!IsInParallelMode() && !live.is_valid) {
        smt_use_cache();
        smt_release_cache();
    }
}

SmtEngine *smt_refresh_fence_cache(TimestampTz *statement)
{
    if (*statement != GetCurrentStatementStartTimestamp() || !live.is_valid || live.must_reread ||
        live.own_changes_read != smt_own_changes()->count ||
        live.used_in != InvalidSubTransactionId) {
        smt_use_cache();
        smt_release_cache();
        *statement = GetCurrentStatementStartTimestamp();
    }
    return &live.cache->engine;
}
