#include "pg/live/table.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_type.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"

#define MAX_COLUMNS 10

/* A geometry or a trace, whose type has no fixed OID. */
#define EXTENSION_TYPE InvalidOid

typedef struct {
    const char *name;
    Oid type;
} Column;

/* clang-format off */
static const struct {
    const char *table;
    Column columns[MAX_COLUMNS + 1];
} layouts[] = {
    {"positions", {{"object", TEXTOID}, {"at", TIMESTAMPTZOID}, {"location", EXTENSION_TYPE},
        {"state", BYTEAOID}, {"version", INT8OID}}},
    {"watch_changes", {{"number", INT8OID}, {"watch", INT8OID}, {"object", TEXTOID}}},
    {"watches", {{"name", TEXTOID}, {"area", EXTENSION_TYPE}, {"radius", FLOAT8OID},
        {"around", TEXTOID}, {"k", INT4OID}, {"counts", BOOLOID}, {"max_age", INTERVALOID},
        {"id", INT8OID}}},
    {"events", {{"seq", INT8OID}, {"at", TIMESTAMPTZOID}, {"object", TEXTOID}, {"watch", TEXTOID},
        {"kind", TEXTOID}, {"location", EXTENSION_TYPE}, {"count", INT4OID}}},
    {"fences", {{"name", TEXTOID}, {"area", EXTENSION_TYPE}, {"radius", FLOAT8OID},
        {"margin", FLOAT8OID}, {"confirm", INT4OID}, {"crossing", BOOLOID}, {"dwell", INTERVALOID},
        {"id", INT8OID}}},
    {"live_clock", {{"only_row", BOOLOID}, {"at", TIMESTAMPTZOID}}},
    {"synopsis_settings", {{"only_row", BOOLOID}, {"tolerance", FLOAT8OID},
        {"stop_metres", FLOAT8OID}, {"min_duration", INTERVALOID}, {"slow_speed", FLOAT8OID},
        {"max_gap", INTERVALOID}, {"turn_degrees", FLOAT8OID}, {"speed_change", FLOAT8OID},
        {"max_speed", FLOAT8OID}, {"smoothing", INTERVALOID}}},
    {"track_states", {{"object", TEXTOID}, {"trace", EXTENSION_TYPE},
        {"trip_start", TIMESTAMPTZOID}, {"state", BYTEAOID}}},
    {"live_critical_points", {{"seq", INT8OID}, {"object", TEXTOID}, {"at", TIMESTAMPTZOID},
        {"location", EXTENSION_TYPE}, {"kind", TEXTOID}, {"speed", FLOAT8OID},
        {"heading", FLOAT8OID}}},
    {"live_synopsis_points", {{"object", TEXTOID}, {"trip_start", TIMESTAMPTZOID},
        {"at", TIMESTAMPTZOID}, {"location", EXTENSION_TYPE}}},
};
/* clang-format on */

static bool is_column(Form_pg_attribute attribute, const Column *expected)
{
    if (!expected->name)
        return attribute->attisdropped;
    return strcmp(NameStr(attribute->attname), expected->name) == 0 &&
           (expected->type == EXTENSION_TYPE
                ? attribute->attlen == -1 && attribute->atttypid >= FirstNormalObjectId
                : attribute->atttypid == expected->type);
}

static bool has_columns(TupleDesc attributes, const Column *expected)
{
    for (int i = 0; i < attributes->natts; i++) {
        if (!is_column(TupleDescAttr(attributes, i), expected))
            return false;
        expected += expected->name != NULL;
    }
    return !expected->name;
}

void smt_check_layout(Relation table)
{
    const char *name = RelationGetRelationName(table);
    size_t i = 0;

    while (i < lengthof(layouts) && strcmp(layouts[i].table, name) != 0)
        i++;
    if (i == lengthof(layouts) || !has_columns(RelationGetDescr(table), layouts[i].columns) ||
        table->rd_tableam != GetHeapamTableAmRoutine() || table->rd_rel->relrowsecurity)
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("table \"smarttrace.%s\" is not as version %s of the library expects", name,
                       SMT_VERSION),
                errdetail("It has other columns, another access method, or row security."),
                errhint(SMT_UPDATE_HINT));
}

static void clear_new_row(SmtTable *table)
{
    ExecClearTuple(table->new_row);
    memset(table->new_row->tts_isnull, true, table->new_row->tts_tupleDescriptor->natts);
}

void smt_open_table(SmtTable *table, const char *name, LOCKMODE lock)
{
    *table = (SmtTable){table_open(smt_relation(name), lock)};
    smt_check_layout(table->relation);
    table->row = table_slot_create(table->relation, NULL);
    table->new_row = MakeSingleTupleTableSlot(RelationGetDescr(table->relation), &TTSOpsVirtual);
    clear_new_row(table);
}

static void end_scan(SmtTable *table)
{
    if (table->scan)
        table_endscan(table->scan);
    if (table->lookup) {
        index_endscan(table->lookup);
        index_close(table->index, NoLock);
    }
    table->scan = NULL;
    table->lookup = NULL;
}

void smt_use_snapshot(SmtTable *table, Snapshot snapshot)
{
    end_scan(table);
    table->snapshot = snapshot;
}

void smt_renew_snapshot(SmtTable *table)
{
    end_scan(table);
    PopActiveSnapshot();
    smt_push_latest_snapshot();
}

static Snapshot snapshot_of(const SmtTable *table)
{
    return table->snapshot ? table->snapshot : GetActiveSnapshot();
}

void smt_close_table(SmtTable *table)
{
    if (!table->relation)
        return;
    end_scan(table);
    ExecDropSingleTupleTableSlot(table->row);
    ExecDropSingleTupleTableSlot(table->new_row);
    if (table->executor) {
        AfterTriggerEndQuery(table->executor);
        EvalPlanQualEnd(&table->recheck);
        ExecCloseResultRelations(table->executor);
        ExecResetTupleTable(table->executor->es_tupleTable, false);
        FreeExecutorState(table->executor);
    }
    table_close(table->relation, NoLock);
    table->relation = NULL;
}

/*
 * A scan is allocated in the table's memory context, as the caller's may be reset after each row.
 */
void smt_seek_all(SmtTable *table)
{
    MemoryContext caller = MemoryContextSwitchTo(table->row->tts_mcxt);

    end_scan(table);
    table->scan = table_beginscan(table->relation, snapshot_of(table), 0, NULL);
    MemoryContextSwitchTo(caller);
}

static void scan_index(SmtTable *table, const char *index, ScanKey key)
{
    MemoryContext caller = MemoryContextSwitchTo(table->row->tts_mcxt);

    if (!table->lookup || strcmp(RelationGetRelationName(table->index), index) != 0) {
        end_scan(table);
        table->index = index_open(smt_relation(index), AccessShareLock);
        table->lookup = begin_index_scan(table->relation, table->index, snapshot_of(table));
    }
    index_rescan(table->lookup, key, 1, NULL, 0);
    MemoryContextSwitchTo(caller);
}

/* ScanKeyInit compares text in the C collation, so the indexed column must have that collation. */
void smt_seek_name(SmtTable *table, const char *index, const char *name)
{
    ScanKeyData key;

    ScanKeyInit(&key, 1, BTEqualStrategyNumber, F_TEXTEQ, CStringGetTextDatum(name));
    scan_index(table, index, &key);
}

void smt_seek_number(SmtTable *table, const char *index, StrategyNumber comparison, int64 number)
{
    ScanKeyData key;

    ScanKeyInit(&key, 1, comparison,
                comparison == BTEqualStrategyNumber  ? F_INT8EQ
                : comparison == BTLessStrategyNumber ? F_INT8LT
                                                     : F_INT8GT,
                Int64GetDatum(number));
    scan_index(table, index, &key);
}

bool smt_next_row(SmtTable *table, ScanDirection direction)
{
    MemoryContext caller = MemoryContextSwitchTo(table->row->tts_mcxt);
    bool is_found = table->scan ? table_scan_getnextslot(table->scan, direction, table->row)
                                : index_getnext_slot(table->lookup, direction, table->row);

    MemoryContextSwitchTo(caller);
    CHECK_FOR_INTERRUPTS();
    return is_found;
}

/*
 * Prepares to write a row. The first call sets up an executor without a plan, as logical
 * replication does. Switches to the executor's memory context, and returns the previous one.
 */
static MemoryContext start_writing(SmtTable *table, const ItemPointerData *tid)
{
    MemoryContext caller = MemoryContextSwitchTo(table->row->tts_mcxt);

    if (!table->executor) {
        table->executor = CreateExecutorState();
        table->executor->es_output_cid = GetCurrentCommandId(true);
        table->executor->es_snapshot = GetActiveSnapshot();
        table->target = makeNode(ResultRelInfo);
        InitResultRelInfo(table->target, table->relation, 0, NULL, 0);
        table->executor->es_opened_result_relations = list_make1(table->target);
        ExecOpenIndices(table->target, false);
        start_recheck(&table->recheck, table->executor);
        AfterTriggerBeginQuery();
    }
    if (tid)
        table->row->tts_tid = *tid;
    ResetPerTupleExprContext(table->executor);
    MemoryContextSwitchTo(table->executor->es_query_cxt);
    return caller;
}

ItemPointerData smt_write_row(SmtTable *table, const ItemPointerData *tid)
{
    MemoryContext caller = start_writing(table, tid);

    ExecStoreVirtualTuple(table->new_row);
    if (ItemPointerIsValid(tid))
        ExecSimpleRelationUpdate(table->target, table->executor, &table->recheck, table->row,
                                 table->new_row);
    else
        ExecSimpleRelationInsert(table->target, table->executor, table->new_row);
    MemoryContextSwitchTo(caller);

    ItemPointerData written = table->new_row->tts_tid;
    clear_new_row(table);
    return written;
}

TM_Result smt_lock_row(SmtTable *table, LockWaitPolicy policy)
{
    ItemPointerData tid = table->row->tts_tid;
    TM_FailureData failure;
    TM_Result result = table_tuple_lock(table->relation, &tid, snapshot_of(table), table->row,
                                        GetCurrentCommandId(true), LockTupleNoKeyExclusive, policy,
                                        TUPLE_LOCK_FLAG_FIND_LAST_VERSION, &failure);

    if (result != TM_Ok && result != TM_Deleted && result != TM_WouldBlock)
        elog(ERROR, "unexpected result %d of locking a row", (int)result);
    return result;
}

void smt_delete_row(SmtTable *table, const ItemPointerData *tid)
{
    MemoryContext caller = start_writing(table, tid);

    ExecSimpleRelationDelete(table->target, table->executor, &table->recheck, table->row);
    MemoryContextSwitchTo(caller);
}

void smt_push_latest_snapshot(void)
{
    CommandCounterIncrement();
    PushActiveSnapshot(GetLatestSnapshot());
}
