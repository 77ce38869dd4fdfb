#include "pg/load/table.h"

#include "executor/spi.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "pg/trace_type.h"

/* A view's traces may come whole, and be large. */
#define ROWS_AT_ONCE 16

typedef struct {
    SmtMatcher matcher;
    const SmtCuts *cuts;
    uint32 run;
    SmtLoad *loads;

    int64 device; /* the number of the latest, which is also their count */
    uint8_t marks[SMT_MAX_STRETCHES];
    MemoryContext scratch;
} TableLoad;

static void check_column(const SmtTraceTable *table, const char *name, Oid type)
{
    AttrNumber number = get_attnum(table->table, name);
    const char *hint = "The arguments device_column and trace_column name the columns.";

    if (number <= 0)
        ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
                errmsg("relation \"%s\" has no column \"%s\"", get_rel_name(table->table), name),
                errhint("%s", hint));
    if (OidIsValid(type) && getBaseType(get_atttype(table->table, number)) != type)
        ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
                errmsg("column \"%s\" must be of type trace, not %s", name,
                       format_type_be(get_atttype(table->table, number))),
                errhint("%s", hint));
}

/* The rows of one device come together, under one number. */
static Portal open_rows(const SmtTraceTable *table)
{
    const char *name = get_rel_name(table->table);

    if (!name)
        ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
                errmsg("relation with OID %u does not exist", table->table));
    check_column(table, table->device_column, InvalidOid);
    check_column(table, table->trace_column, table->trace_type);

    const char *device = quote_identifier(table->device_column);
    const char *trace = quote_identifier(table->trace_column);
    char *sql = psprintf(
        "SELECT pg_catalog.dense_rank() OVER (ORDER BY t.%s), t.%s FROM %s AS t"
        " WHERE t.%s IS NOT NULL AND t.%s IS NOT NULL ORDER BY t.%s",
        device, trace,
        quote_qualified_identifier(get_namespace_name(get_rel_namespace(table->table)), name),
        device, trace, device);
    return SPI_cursor_open_with_args(NULL, sql, 0, NULL, NULL, NULL, true, CURSOR_OPT_NO_SCROLL);
}

static void finish_device(TableLoad *scan)
{
    smt_add_marks(scan->loads, scan->marks, smt_stretch_count(scan->cuts));
    memset(scan->marks, 0, smt_stretch_count(scan->cuts));
}

static void add_row(TableLoad *scan, HeapTuple row, TupleDesc columns)
{
    MemoryContext caller = MemoryContextSwitchTo(scan->scratch);
    SmtHost host = smt_pg_host(scan->scratch);
    SmtToast toast = {scan->scratch};
    SmtTrace trace;
    bool is_null;
    int64 device = DatumGetInt64(SPI_getbinval(row, columns, 1, &is_null));

    if (device != scan->device)
        finish_device(scan);
    scan->device = device;
    smt_open_lazily(&trace, &host, &toast, SPI_getbinval(row, columns, 2, &is_null));

    bool marked = smt_mark_stretches(&scan->matcher, &trace, scan->cuts, scan->run, scan->marks);
    smt_check(host.status != SMT_OK ? &host : scan->matcher.host, marked);
    smt_toast_close(&toast);
    MemoryContextSwitchTo(caller);
    MemoryContextReset(scan->scratch);
}

int smt_load_table(const SmtTraceTable *table, const SmtQuery *query, const SmtCuts *cuts,
                   uint32 run, SmtLoad *loads)
{
    TableLoad scan = {.cuts = cuts, .run = run, .loads = loads};

    smt_check(query->host, smt_matcher_init(&scan.matcher, query, smt_chosen_kernel()));
    SPI_connect();
    scan.scratch =
        AllocSetContextCreate(CurrentMemoryContext, "route_load", ALLOCSET_DEFAULT_SIZES);

    Portal rows = open_rows(table);
    for (uint64 count = ROWS_AT_ONCE; count == ROWS_AT_ONCE; SPI_freetuptable(SPI_tuptable)) {
        SPI_cursor_fetch(rows, true, ROWS_AT_ONCE);
        count = SPI_processed;
        for (uint64 i = 0; i < count; i++)
            add_row(&scan, SPI_tuptable->vals[i], SPI_tuptable->tupdesc);
    }
    finish_device(&scan);
    SPI_cursor_close(rows);
    SPI_finish();
    return (int)scan.device;
}
