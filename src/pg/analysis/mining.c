/* mine_routes: finds the routes that the trips of a table share. */
#include "pg/common/backend.h"

#include "access/htup_details.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/tuplestore.h"
#include "utils/typcache.h"

#include "core/mine/mine.h"
#include "pg/common/geometry.h"
#include "pg/common/trace_table.h"
#include "pg/types/trace.h"

#define DEFAULT_MIN_SUPPORT 3
#define DEFAULT_MIN_EPSILONS 10

enum {
    ARG_TRACES,
    ARG_EPSILON,
    ARG_MIN_SUPPORT,
    ARG_MIN_METRES,
    ARG_DEVICE_COLUMN,
    ARG_TRACE_COLUMN
};

enum {
    ROUTE_NUMBER,
    ROUTE_GEOM,
    ROUTE_MEDOID,
    ROUTE_SUPPORT,
    ROUTE_METRES,
    ROUTE_MEMBERS,
    ROUTE_COLUMNS
};

enum {
    MEMBER_DEVICE,
    MEMBER_DURING,
    MEMBER_METRES,
    MEMBER_COLUMNS
};

typedef struct {
    ReturnSetInfo *result;
    TupleDesc member;
    SmtPostgis postgis;
} Output;

static Oid type_of(const Output *output, int column)
{
    return TupleDescAttr(output->result->setDesc, column)->atttypid;
}

static Output open_output(FunctionCallInfo fcinfo)
{
    InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);

    Output output = {(ReturnSetInfo *)fcinfo->resultinfo};
    if (output.result->setDesc->natts == ROUTE_COLUMNS)
        output.member =
            lookup_rowtype_tupdesc_copy(get_element_type(type_of(&output, ROUTE_MEMBERS)), -1);
    if (!output.member || output.member->natts != MEMBER_COLUMNS)
        elog(ERROR, "the type mined_route or route_member has been altered");
    smt_find_postgis(&output.postgis, type_of(&output, ROUTE_GEOM), CurrentMemoryContext);
    return output;
}

static void add_trace(void *context, Datum device, Datum value)
{
    SmtMiner *miner = context;
    SmtTrace trace;

    smt_open_whole(&trace, miner->host, value);
    smt_check(miner->host,
              smt_mine_add(miner,
                           MemoryContextStrdup(miner->host->context, TextDatumGetCString(device)),
                           &trace));
}

static Datum member_array(const Output *output, const SmtMember *members, int count)
{
    Datum *rows = palloc(sizeof *rows * count);

    for (int i = 0; i < count; i++) {
        Datum values[MEMBER_COLUMNS] = {
            [MEMBER_DEVICE] = CStringGetTextDatum(members[i].device),
            [MEMBER_DURING] = smt_span_datum(members[i].first_time, members[i].last_time, false),
            [MEMBER_METRES] = Float8GetDatum(members[i].metres)};
        bool nulls[MEMBER_COLUMNS] = {[MEMBER_DURING] = !members[i].timed};

        rows[i] = HeapTupleGetDatum(heap_form_tuple(output->member, values, nulls));
        CHECK_FOR_INTERRUPTS();
    }
    return PointerGetDatum(
        construct_array(rows, count, output->member->tdtypeid, -1, false, TYPALIGN_DOUBLE));
}

/* Adds a route's row. The number 0 stands for the row of the outliers, which has only members. */
static void add_row(Output *output, int number, const SmtMinedRoute *route)
{
    const SmtMember *members = route->members.items;
    int count = (int)route->members.count;
    Datum values[ROUTE_COLUMNS] = {[ROUTE_NUMBER] = Int32GetDatum(number),
                                   [ROUTE_SUPPORT] = Int32GetDatum(count),
                                   [ROUTE_METRES] = Float8GetDatum(route->metres),
                                   [ROUTE_MEMBERS] = member_array(output, members, count)};
    bool nulls[ROUTE_COLUMNS] = {false};

    if (number == 0) {
        nulls[ROUTE_NUMBER] = nulls[ROUTE_GEOM] = nulls[ROUTE_MEDOID] = true;
        nulls[ROUTE_SUPPORT] = nulls[ROUTE_METRES] = true;
    } else {
        SmtBuffer medoid = {.host = route->line.host};

        smt_check(route->line.host, smt_medoid_trace(route, &medoid));
        values[ROUTE_MEDOID] = smt_trace_datum(&medoid);
        values[ROUTE_GEOM] =
            smt_line_geometry(&output->postgis, route->line.items, (uint32)route->line.count);
    }
    tuplestore_putvalues(output->result->setResult, output->result->setDesc, values, nulls);
}

PG_FUNCTION_INFO_V1(mine_routes);
Datum mine_routes(PG_FUNCTION_ARGS)
{
    Output output = open_output(fcinfo);
    SmtHost host = smt_pg_host(CurrentMemoryContext);
    SmtMiner miner;

    if (PG_ARGISNULL(ARG_TRACES) || PG_ARGISNULL(ARG_EPSILON))
        return 0;

    double epsilon = PG_GETARG_FLOAT8(ARG_EPSILON);
    int support =
        PG_ARGISNULL(ARG_MIN_SUPPORT) ? DEFAULT_MIN_SUPPORT : PG_GETARG_INT32(ARG_MIN_SUPPORT);
    double metres = PG_ARGISNULL(ARG_MIN_METRES) ? DEFAULT_MIN_EPSILONS * epsilon
                                                 : PG_GETARG_FLOAT8(ARG_MIN_METRES);
    SmtTraceTable table = smt_table_arguments(fcinfo, ARG_TRACES, ARG_DEVICE_COLUMN);
    smt_check(&host, smt_mine_init(&miner, &host, epsilon, support, metres));
    miner.max_bytes = Max(miner.max_bytes, (size_t)work_mem * 1024);
    smt_scan_table(&table, SMT_DEVICE_NAMES, add_trace, &miner);
    smt_check(&host, smt_mine_routes(&miner));

    for (size_t i = 0; i < miner.routes.count; i++)
        add_row(&output, (int)i + 1, miner.routes.items + i);
    if (miner.outliers.count > 0)
        add_row(&output, 0, &(SmtMinedRoute){.members = miner.outliers});
    smt_mine_free(&miner);
    return 0;
}
