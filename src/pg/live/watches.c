/*
 * The SQL interface for watches: the triggers that check and log every change to a fence or a
 * continuous query, whether by SQL, a restore or replication, and the functions that start or match
 * one.
 */
#include "pg/live/batch.h"

#include "catalog/pg_type.h"
#include "commands/sequence.h"
#include "commands/trigger.h"
#include "replication/logicalworker.h"
#include "storage/lmgr.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/memutils.h"

#include "pg/live/events.h"

static bool is_on(const TriggerData *trigger, const char *table)
{
    return RelationGetRelid(trigger->tg_relation) == smt_relation(table);
}

/*
 * A new fence needs no lock, as no writer can have used it. Other changes to fences take the
 * writers' lock as tracking does, before they lock a row, so that the two cannot deadlock.
 */
static TriggerData *lock_for_trigger(FunctionCallInfo fcinfo, bool is_for_row)
{
    TriggerData *trigger = (TriggerData *)fcinfo->context;

    if (!CALLED_AS_TRIGGER(fcinfo) || !TRIGGER_FIRED_BEFORE(trigger->tg_event) ||
        (bool)TRIGGER_FIRED_FOR_ROW(trigger->tg_event) != is_for_row)
        elog(ERROR, "the function was not called by its own trigger");
    smt_check_layout(trigger->tg_relation);
    smt_follow_transactions();

    /* Logical replication fires only the row triggers. */
    bool is_fence = is_on(trigger, smt_fence_table.table);
    if ((!is_for_row || IsLogicalWorker()) &&
        !(is_fence && TRIGGER_FIRED_BY_INSERT(trigger->tg_event)))
        smt_lock_writers(!is_fence);
    return trigger;
}

/* The next ids of queries and of fences, in that order, as they were before a TRUNCATE. */
static int64 next_ids[2];

static Oid id_sequence(bool is_fence)
{
    return smt_relation(is_fence ? "fences_id_seq" : "watches_id_seq");
}

static void log_removal_of_all(const TriggerData *trigger)
{
    bool is_fence = is_on(trigger, smt_fence_table.table);
    MemoryContext scratch =
        AllocSetContextCreate(CurrentMemoryContext, "smarttrace removal", ALLOCSET_DEFAULT_SIZES);
    SmtTable table;

    next_ids[is_fence] = nextval_internal(id_sequence(is_fence), false);
    smt_push_latest_snapshot();
    smt_open_table(&table, RelationGetRelationName(trigger->tg_relation), AccessShareLock);
    smt_seek_all(&table);
    while (smt_next_row(&table, ForwardScanDirection)) {
        MemoryContext caller = MemoryContextSwitchTo(scratch);

        smt_save_removal(smt_column(&table, SMT_WATCH_NAME));
        MemoryContextSwitchTo(caller);
        MemoryContextReset(scratch);
    }
    MemoryContextDelete(scratch);
    smt_close_table(&table);
    PopActiveSnapshot();
    smt_log_change(SMT_ALL_WATCHES);
}

/* The BEFORE STATEMENT trigger on watches, fences and positions. */
PG_FUNCTION_INFO_V1(live_before_statement);
Datum live_before_statement(PG_FUNCTION_ARGS)
{
    TriggerData *trigger = lock_for_trigger(fcinfo, false);

    if (is_on(trigger, "positions"))
        smt_log_change(SMT_ALL_OBJECTS);
    else if (TRIGGER_FIRED_BY_TRUNCATE(trigger->tg_event) &&
             (is_on(trigger, smt_fence_table.table) || is_on(trigger, smt_query_table.table)))
        log_removal_of_all(trigger);
    return PointerGetDatum(NULL);
}

/*
 * The AFTER TRUNCATE trigger, which undoes RESTART IDENTITY. The rows of positions still hold the
 * ids of the old watches, so their objects would appear in new watches that reused those ids.
 */
PG_FUNCTION_INFO_V1(live_after_truncate);
Datum live_after_truncate(PG_FUNCTION_ARGS)
{
    if (!CALLED_AS_TRIGGER(fcinfo))
        elog(ERROR, "the function was not called by its own trigger");

    bool is_fence = is_on((TriggerData *)fcinfo->context, smt_fence_table.table);
    int64 id = nextval_internal(id_sequence(is_fence), false);
    if (is_fence ? id < next_ids[is_fence] : id > next_ids[is_fence])
        DirectFunctionCall2(setval_oid, ObjectIdGetDatum(id_sequence(is_fence)),
                            Int64GetDatum(next_ids[is_fence]));
    return PointerGetDatum(NULL);
}

/* This runs after the row is inserted, so that of two rivals at least one sees the other. */
static void check_name_is_free(const SmtWatchTable *others, const char *name)
{
    SnapshotData dirty;
    SmtTable table;

    InitDirtySnapshot(dirty);
    smt_open_table(&table, others->table, AccessShareLock);
    for (;;) {
        smt_use_snapshot(&table, &dirty);
        smt_seek_name(&table, others->names, name);
        if (!smt_next_row(&table, ForwardScanDirection))
            break;

        TransactionId rival = TransactionIdIsValid(dirty.xmin) ? dirty.xmin : dirty.xmax;
        if (!TransactionIdIsValid(rival))
            ereport(ERROR, errcode(ERRCODE_DUPLICATE_OBJECT),
                    errmsg("%s \"%s\" already exists",
                           others == &smt_fence_table ? "fence" : "query", name),
                    errhint("Fences and continuous queries share one set of names."));
        XactLockTableWait(rival, NULL, NULL, XLTW_None);
    }
    smt_close_table(&table);
}

static void watch_error_context(void *row)
{
    if (smt_has_column(row, SMT_WATCH_NAME))
        errcontext("watch \"%s\"", TextDatumGetCString(smt_column(row, SMT_WATCH_NAME)));
}

/*
 * An area that was stored before keeps its meaning, even if it would be refused as ambiguous now.
 */
static SmtWatchRow check_row(FunctionCallInfo fcinfo, TupleTableSlot *row, bool is_fence,
                             bool has_new_area)
{
    SmtPostgis *postgis = smt_call_site(fcinfo, sizeof *postgis);
    SmtTable table = {.row = row};
    ErrorContextCallback context = {error_context_stack, watch_error_context, &table};

    if (!OidIsValid(postgis->type))
        smt_find_postgis(postgis, TupleDescAttr(row->tts_tupleDescriptor, SMT_WATCH_AREA)->atttypid,
                         fcinfo->flinfo->fn_mcxt);
    error_context_stack = &context;

    SmtWatchRow watch = smt_read_watch(postgis, &table, is_fence, true);
    if (has_new_area && watch.shape && !IsLogicalWorker() && !smt_is_restoring())
        smt_check_unambiguous(postgis, smt_column(&table, SMT_WATCH_AREA));
    error_context_stack = context.previous;
    return watch;
}

PG_FUNCTION_INFO_V1(live_before_row);
Datum live_before_row(PG_FUNCTION_ARGS)
{
    TriggerData *trigger = lock_for_trigger(fcinfo, true);
    bool is_fence = is_on(trigger, smt_fence_table.table);
    SmtTable first = {.row = trigger->tg_trigslot};

    if (!is_fence && !is_on(trigger, smt_query_table.table))
        elog(ERROR, "the function was not called by its own trigger");

    int64 id = DatumGetInt64(smt_column(&first, SMT_WATCH_ID));
    if (TRIGGER_FIRED_BY_INSERT(trigger->tg_event)) {
        check_row(fcinfo, first.row, is_fence, true);
    } else if (TRIGGER_FIRED_BY_UPDATE(trigger->tg_event)) {
        SmtTable second = {.row = trigger->tg_newslot};
        bool keeps_area = smt_has_column(&first, SMT_WATCH_AREA) &&
                          smt_has_column(&second, SMT_WATCH_AREA) &&
                          datum_image_eq(smt_column(&first, SMT_WATCH_AREA),
                                         smt_column(&second, SMT_WATCH_AREA), false, -1);
        SmtWatchRow changed = check_row(fcinfo, second.row, is_fence, !keeps_area);

        if (!is_fence || changed.id != id ||
            strcmp(changed.name, TextDatumGetCString(smt_column(&first, SMT_WATCH_NAME))) != 0)
            ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                    errmsg("%s cannot be changed", is_fence ? "a fence's name or id" : "a query"),
                    errhint("Remove it, and add another."));
    }
    smt_log_change(id);
    return PointerGetDatum(TRIGGER_FIRED_BY_UPDATE(trigger->tg_event) ? trigger->tg_newtuple
                                                                      : trigger->tg_trigtuple);
}

/* Returns the name of the watch for which a row trigger has fired. */
static Datum name_in_trigger(FunctionCallInfo fcinfo)
{
    TriggerData *trigger = (TriggerData *)fcinfo->context;

    if (!CALLED_AS_TRIGGER(fcinfo) || !TRIGGER_FIRED_FOR_ROW(trigger->tg_event) ||
        !(is_on(trigger, smt_fence_table.table) || is_on(trigger, smt_query_table.table)))
        elog(ERROR, "the function was not called by its own trigger");
    return smt_column(&(SmtTable){.row = trigger->tg_trigslot}, SMT_WATCH_NAME);
}

PG_FUNCTION_INFO_V1(live_after_insert);
Datum live_after_insert(PG_FUNCTION_ARGS)
{
    const char *name = TextDatumGetCString(name_in_trigger(fcinfo));
    bool is_fence = is_on((TriggerData *)fcinfo->context, smt_fence_table.table);

    check_name_is_free(is_fence ? &smt_query_table : &smt_fence_table, name);
    return PointerGetDatum(NULL);
}

/*
 * The AFTER DELETE trigger. If a watch's "remove" event came before the delete, a user's trigger on
 * events could still track an object into the watch.
 */
PG_FUNCTION_INFO_V1(live_after_delete);
Datum live_after_delete(PG_FUNCTION_ARGS)
{
    smt_save_removal(name_in_trigger(fcinfo));
    return PointerGetDatum(NULL);
}

PG_FUNCTION_INFO_V1(live_start_watch);
Datum live_start_watch(PG_FUNCTION_ARGS)
{
    SmtWriteBatch batch;

    smt_begin_write_batch(&batch, NULL, 0, false);
    smt_start_watch(&batch, PG_GETARG_INT64(0));
    smt_end_write_batch(&batch);
    PG_RETURN_VOID();
}

/*
 * The state of a call of fences_at. It holds a copy of the matching fences' names, because the
 * cached fences may change while the rows are being returned.
 */
typedef struct {
    SmtPostgis postgis;
    SmtHost host;
    SmtBuffer names;
    size_t next;
    bool is_listing;
    bool has_callback; /* end_list is registered, to reset the state if the caller stops early */
    TimestampTz statement;
} FenceMatches;

static void end_list(Datum matches)
{
    ((FenceMatches *)DatumGetPointer(matches))->is_listing = false;
    ((FenceMatches *)DatumGetPointer(matches))->has_callback = false;
}

static void find_fences(FunctionCallInfo fcinfo, FenceMatches *matches)
{
    SmtFix fix = {0};

    smt_find_postgis_by_argument(&matches->postgis, fcinfo, 0);
    matches->host = smt_pg_host(fcinfo->flinfo->fn_mcxt);
    matches->names.host = &matches->host;
    matches->names.size = matches->next = 0;
    if (!smt_read_point(&matches->postgis, &matches->host, PG_GETARG_DATUM(0), &fix))
        return;

    SmtEngine *engine = smt_refresh_fence_cache(&matches->statement);
    smt_check(engine->host, smt_match_fences(engine, &fix));
    for (size_t i = 0; i < engine->found.count; i++) {
        const char *name = smt_watch_name(engine->found.items[i]);

        smt_put_bytes(&matches->names, name, strlen(name) + 1);
    }
}

/*
 * fences_at returns its rows without the SRF_ macros, which would create a memory context for each
 * location that is looked up.
 */
PG_FUNCTION_INFO_V1(live_fences_at);
Datum live_fences_at(PG_FUNCTION_ARGS)
{
    FenceMatches *matches = smt_call_site(fcinfo, sizeof *matches);
    ReturnSetInfo *result = (ReturnSetInfo *)fcinfo->resultinfo;

    if (!result || !IsA(result, ReturnSetInfo))
        elog(ERROR, "set-valued function called in context that cannot accept a set");
    if (!matches->has_callback)
        RegisterExprContextCallback(result->econtext, end_list, PointerGetDatum(matches));
    matches->has_callback = true;
    if (!matches->is_listing)
        find_fences(fcinfo, matches);
    matches->is_listing = matches->next < matches->names.size;
    result->isDone = matches->is_listing ? ExprMultipleResult : ExprEndResult;
    if (!matches->is_listing)
        PG_RETURN_NULL();

    const char *name = (const char *)matches->names.data + matches->next;
    matches->next += strlen(name) + 1;
    PG_RETURN_TEXT_P(cstring_to_text(name));
}

PG_FUNCTION_INFO_V1(live_watch_ids);
Datum live_watch_ids(PG_FUNCTION_ARGS)
{
    bytea *state = PG_GETARG_BYTEA_PP(0);
    SmtHost host = smt_pg_host(CurrentMemoryContext);
    SmtIdArray ids = {.host = &host};

    smt_check(&host, smt_get_watch_ids(VARDATA_ANY(state), VARSIZE_ANY_EXHDR(state), &ids));

    int count = (int)ids.count;
    Datum *items = palloc(count * sizeof *items);
    for (int i = 0; i < count; i++)
        items[i] = Int64GetDatum(ids.items[i]);
    PG_RETURN_ARRAYTYPE_P(
        construct_array(items, count, INT8OID, sizeof(int64), FLOAT8PASSBYVAL, TYPALIGN_DOUBLE));
}
