#include "pg/live/synopses.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "commands/sequence.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "nodes/value.h"
#include "parser/parse_func.h"
#include "storage/bufmgr.h"
#include "utils/builtins.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "core/base/map.h"
#include "core/synopsis/stream.h"
#include "pg/analysis/synopsis.h"
#include "pg/common/shared.h"
#include "pg/common/times.h"
#include "pg/live/cache.h"
#include "pg/types/trace.h"

/* These are the columns of synopsis_settings. */
enum {
    COLUMN_ONLY_ROW,
    COLUMN_TOLERANCE,
    COLUMN_FIRST_OPTION
};

/* These are the columns of track_states. */
enum {
    COLUMN_OBJECT,
    COLUMN_TRACE,
    COLUMN_TRIP_START,
    COLUMN_STATE
};

/* These are the columns of live_critical_points. */
enum {
    POINT_SEQ,
    POINT_OBJECT,
    POINT_AT
};

/* These are the columns of live_synopsis_points. */
enum {
    KEPT_OBJECT,
    KEPT_TRIP_START,
    KEPT_AT,
    KEPT_LOCATION
};

/* A row of track_states, while a write batch holds it in memory. */
typedef struct {
    SmtTrack track;
    ItemPointerData tid; /* invalid if the object has no row */
    char object[FLEXIBLE_ARRAY_MEMBER];
} TrackState;

typedef struct {
    SmtTable table;
    SmtMap by_object;
    MemoryContext scratch; /* reset after each row */
} TrackStates;

typedef struct {
    uint32 hash;
    ItemPointerData tid;
} Hint;

typedef SMT_ARRAY(const char *) NameArray;

struct SmtTracks {
    SmtHost host;
    MemoryContext scratch;
    SmtPostgis *postgis;
    SmtTrackOptions options;
    TrackStates states;

    SmtSynopsisOutput output;
    NameArray point_owners; /* the object of each point in the output */
    NameArray kept_owners;

    SmtTable points;
    SmtTable kept;
    int64 first_seq; /* 0 if no critical point was written */
    int64 last_seq;
};

/*
 * The OID of synopsis_settings while that table is known to be empty, which means that synopses are
 * off. Otherwise it is InvalidOid, and the table must be read.
 */
static Oid empty_table;

/*
 * Maps a hash of an object's name to the TID of the row of track_states that this transaction wrote
 * for it. This saves look-ups in the index, each of which would have to step over every version of
 * that row. The row is checked before use, so a rollback need not remove its entry.
 */
static HTAB *hints;

static void invalidate_settings(Datum unused, Oid relation)
{
    if (relation == empty_table || !OidIsValid(relation))
        empty_table = InvalidOid;
}

static void remember_empty(Oid relation)
{
    static bool is_registered;

    if (!is_registered)
        CacheRegisterRelcacheCallback(invalidate_settings, 0);
    is_registered = true;
    empty_table = relation;
}

static void read_settings_row(const SmtTable *table, SmtTrackOptions *options)
{
    SmtHost host = smt_pg_host(CurrentMemoryContext);
    NullableDatum given[SMT_CRITICAL_OPTIONS];

    for (int i = 0; i < SMT_CRITICAL_OPTIONS; i++)
        given[i] = (NullableDatum){smt_column(table, COLUMN_FIRST_OPTION + i),
                                   !smt_has_column(table, COLUMN_FIRST_OPTION + i)};
    options->tolerance = DatumGetFloat8(smt_column(table, COLUMN_TOLERANCE));
    options->critical = smt_read_critical_options(given);
    smt_check(&host, smt_check_tolerance(&host, options->tolerance) &&
                         smt_check_critical_options(&host, &options->critical));
}

/*
 * Reads synopsis_settings. Returns false if it is empty, which means that synopses are off. That is
 * remembered, so asking again costs nothing.
 */
static bool read_settings(SmtTrackOptions *options)
{
    SmtTable table;

    if (OidIsValid(empty_table))
        return false;
    smt_open_table(&table, "synopsis_settings", AccessShareLock);
    smt_seek_all(&table);

    bool is_on = smt_next_row(&table, ForwardScanDirection);
    if (is_on)
        read_settings_row(&table, options);
    else
        remember_empty(RelationGetRelid(table.relation));
    smt_close_table(&table);
    return is_on;
}

/*
 * The trigger on synopsis_settings, which makes every backend forget that the table was empty. A
 * backend handles such invalidations when it takes a lock, so the next writer sees the change.
 */
PG_FUNCTION_INFO_V1(live_settings_change);
Datum live_settings_change(PG_FUNCTION_ARGS)
{
    if (!CALLED_AS_TRIGGER(fcinfo))
        elog(ERROR, "the function was not called by its own trigger");
    smt_lock_writers(true);
    CacheInvalidateRelcache(((TriggerData *)fcinfo->context)->tg_relation);
    return PointerGetDatum(NULL);
}

static uint32 hash_of(const char *object)
{
    return smt_hash_text(object, (uint64)MyStartTimestamp);
}

static void drop_hints(void *unused)
{
    hints = NULL;
}

static void save_hint(const TrackState *state)
{
    static MemoryContextCallback on_end = {drop_hints};
    uint32 hash = hash_of(state->object);

    if (!hints) {
        hints = hash_create("smarttrace track hints", 16,
                            &(HASHCTL){.keysize = sizeof hash,
                                       .entrysize = sizeof(Hint),
                                       .hcxt = TopTransactionContext},
                            HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
        MemoryContextRegisterResetCallback(TopTransactionContext, &on_end);
    }
    ((Hint *)hash_search(hints, &hash, HASH_ENTER, NULL))->tid = state->tid;
}

static bool follow_hint(SmtTable *table, const char *object)
{
    uint32 hash = hash_of(object);
    Hint *hint = hints ? hash_search(hints, &hash, HASH_FIND, NULL) : NULL;

    return hint &&
           ItemPointerGetBlockNumber(&hint->tid) < RelationGetNumberOfBlocks(table->relation) &&
           table_tuple_fetch_row_version(table->relation, &hint->tid, GetActiveSnapshot(),
                                         table->row) &&
           strcmp(TextDatumGetCString(smt_column(table, COLUMN_OBJECT)), object) == 0;
}

static void open_states(TrackStates *states, SmtHost *host, MemoryContext scratch)
{
    *states = (TrackStates){.by_object.host = host, .scratch = scratch};
    smt_open_table(&states->table, "track_states", RowExclusiveLock);
}

static void read_state(SmtTable *table, TrackState *state)
{
    SmtHost host = smt_pg_host(CurrentMemoryContext);
    SmtTrace recent;

    if (!follow_hint(table, state->object)) {
        smt_seek_name(table, "track_states_pkey", state->object);
        if (!smt_next_row(table, ForwardScanDirection))
            return;
    }

    bytea *bytes = DatumGetByteaPP(smt_column(table, COLUMN_STATE));
    smt_open_whole(&recent, &host, smt_column(table, COLUMN_TRACE));
    smt_check(&host, smt_restore_track(&state->track, &recent, VARDATA_ANY(bytes),
                                       VARSIZE_ANY_EXHDR(bytes)));
    state->tid = table->row->tts_tid;
}

static bool has_name(const void *state, const void *object)
{
    return strcmp(((const TrackState *)state)->object, object) == 0;
}

/*
 * Returns an object's state, which is read on first use. An object without a row gets an empty
 * track.
 */
static TrackState *load_state(TrackStates *states, const char *object)
{
    SmtHost *host = states->by_object.host;
    TrackState *state = smt_map_find(&states->by_object, hash_of(object), has_name, object);
    size_t size = strlen(object) + 1;

    if (state)
        return state;
    state = smt_allocate(host, 1, sizeof *state + size);
    memcpy(state->object, object, size);
    smt_check(host, smt_map_add(&states->by_object, hash_of(object), state));

    MemoryContext caller = MemoryContextSwitchTo(states->scratch);
    read_state(&states->table, state);
    MemoryContextSwitchTo(caller);
    MemoryContextReset(states->scratch);
    return state;
}

static void write_state(SmtTable *table, TrackState *state, int64 max_gap)
{
    SmtHost host = smt_pg_host(CurrentMemoryContext);
    SmtBuffer bytes = {.host = &host};
    SmtBuffer recent;

    smt_check(&host, smt_store_track(&state->track, max_gap, &recent, &bytes));
    smt_set_column(table, COLUMN_OBJECT, CStringGetTextDatum(state->object));
    smt_set_column(table, COLUMN_TRACE, smt_trace_datum(&recent));
    smt_set_column(table, COLUMN_TRIP_START,
                   TimestampTzGetDatum(smt_timestamp(state->track.trip_start)));
    smt_set_column(table, COLUMN_STATE, PointerGetDatum(smt_varlena(&bytes)));
    state->tid = smt_write_row(table, &state->tid);
    if (!ItemPointerIsValid(&state->tid))
        ereport(ERROR, errcode(ERRCODE_TRIGGERED_ACTION_EXCEPTION),
                errmsg("a trigger on track_states must not skip a row"));
    save_hint(state);
}

/* Writes every state that was loaded, and deletes the row of an empty track. */
static void save_states(TrackStates *states, int64 max_gap)
{
    MemoryContext caller = MemoryContextSwitchTo(states->scratch);

    for (size_t i = 0; i < states->by_object.capacity; i++) {
        TrackState *state = states->by_object.items[i];

        if (state && state->track.fix_count > 0)
            write_state(&states->table, state, max_gap);
        else if (state && ItemPointerIsValid(&state->tid))
            smt_delete_row(&states->table, &state->tid);
        MemoryContextReset(states->scratch);
        CHECK_FOR_INTERRUPTS();
    }
    MemoryContextSwitchTo(caller);
}

SmtTracks *smt_open_tracks(SmtPostgis *postgis)
{
    SmtTrackOptions options;

    if (!read_settings(&options))
        return NULL;

    MemoryContext memory =
        AllocSetContextCreate(CurrentMemoryContext, "smarttrace tracks", ALLOCSET_DEFAULT_SIZES);
    SmtTracks *tracks = MemoryContextAllocZero(memory, sizeof *tracks);
    tracks->host = smt_pg_host(memory);
    tracks->scratch = AllocSetContextCreate(memory, "smarttrace track", ALLOCSET_DEFAULT_SIZES);
    tracks->postgis = postgis;
    tracks->options = options;
    tracks->output.points.host = tracks->output.kept.host = &tracks->host;
    tracks->point_owners.host = tracks->kept_owners.host = &tracks->host;
    open_states(&tracks->states, &tracks->host, tracks->scratch);
    return tracks;
}

/* Extends owners to count names, so that each point just output is recorded as this object's. */
static void add_owners(NameArray *owners, size_t count, const char *object)
{
    while (owners->count < count)
        smt_array_push(owners, object);
}

static void add_output_owners(SmtTracks *tracks, const TrackState *state)
{
    add_owners(&tracks->point_owners, tracks->output.points.count, state->object);
    add_owners(&tracks->kept_owners, tracks->output.kept.count, state->object);
}

void smt_add_to_track(SmtTracks *tracks, const char *object, const SmtFix *fix)
{
    TrackState *state = load_state(&tracks->states, object);

    smt_extend_track(&state->track, &tracks->options, fix, &tracks->output);
    add_output_owners(tracks, state);
}

void smt_finish_track(SmtTracks *tracks, const char *object)
{
    TrackState *state = load_state(&tracks->states, object);

    smt_end_track(&state->track, &tracks->output);
    add_output_owners(tracks, state);
}

static void write_row(SmtTracks *tracks, SmtTable *table)
{
    smt_write_row(table, NULL);
    MemoryContextReset(tracks->scratch);
    CHECK_FOR_INTERRUPTS();
}

static void save_points(SmtTracks *tracks)
{
    const SmtCriticalPoint *points = tracks->output.points.items;
    const char **owners = tracks->point_owners.items;
    Oid sequence = smt_relation("live_critical_points_seq_seq");
    SmtTable *table = &tracks->points;

    smt_open_table(table, "live_critical_points", RowExclusiveLock);

    /* Under the events' lock, no other writer gets a number between this batch's first and last. */
    smt_lock(SMT_LOCK_EVENTS, ExclusiveLock);

    MemoryContext caller = MemoryContextSwitchTo(tracks->scratch);
    for (size_t i = 0; i < tracks->point_owners.count; i++) {
        tracks->last_seq = nextval_internal(sequence, false);
        if (i == 0)
            tracks->first_seq = tracks->last_seq;
        smt_set_column(table, POINT_SEQ, Int64GetDatum(tracks->last_seq));
        smt_set_column(table, POINT_OBJECT, CStringGetTextDatum(owners[i]));
        smt_critical_row(tracks->postgis, &points[i], table->new_row->tts_values + POINT_AT,
                         table->new_row->tts_isnull + POINT_AT);
        write_row(tracks, table);
    }
    MemoryContextSwitchTo(caller);
    smt_unlock(SMT_LOCK_EVENTS, ExclusiveLock);
}

static void save_kept(SmtTracks *tracks)
{
    const SmtKeptFix *kept = tracks->output.kept.items;
    const char **owners = tracks->kept_owners.items;
    SmtTable *table = &tracks->kept;

    smt_open_table(table, "live_synopsis_points", RowExclusiveLock);

    MemoryContext caller = MemoryContextSwitchTo(tracks->scratch);
    for (size_t i = 0; i < tracks->kept_owners.count; i++) {
        smt_set_column(table, KEPT_OBJECT, CStringGetTextDatum(owners[i]));
        smt_set_column(table, KEPT_TRIP_START,
                       TimestampTzGetDatum(smt_timestamp(kept[i].trip_start)));
        smt_set_column(table, KEPT_AT, TimestampTzGetDatum(smt_timestamp(kept[i].fix.time)));
        smt_set_column(table, KEPT_LOCATION, smt_point_geometry(tracks->postgis, &kept[i].fix));
        write_row(tracks, table);
    }
    MemoryContextSwitchTo(caller);
}

void smt_save_tracks(SmtTracks *tracks)
{
    save_states(&tracks->states, tracks->options.critical.gap);
    if (tracks->kept_owners.count > 0)
        save_kept(tracks);
    if (tracks->point_owners.count > 0)
        save_points(tracks);
}

/*
 * Fills live_links with the map features that the new critical points are within or near. A trigger
 * on live_critical_points would do so a second time during a restore, so none is used.
 */
static void link_points(const SmtTracks *tracks)
{
    List *name = list_make2(makeString("smarttrace"), makeString("_live_link_points"));

    CommandCounterIncrement();
    OidFunctionCall2(LookupFuncName(name, 2, (Oid[]){INT8OID, INT8OID}, false),
                     Int64GetDatum(tracks->first_seq), Int64GetDatum(tracks->last_seq));
}

void smt_close_tracks(SmtTracks *tracks)
{
    MemoryContext caller = MemoryContextSwitchTo(tracks->host.context);

    if (tracks->first_seq != 0)
        link_points(tracks);
    smt_close_table(&tracks->points);
    smt_close_table(&tracks->kept);
    smt_close_table(&tracks->states.table);
    MemoryContextSwitchTo(caller);
    MemoryContextDelete(tracks->host.context);
}
