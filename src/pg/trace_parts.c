/* What a trace holds: its counts, its span, its trips and its fixes. */
#include "pg/trace_type.h"

#include "catalog/pg_type.h"
#include "funcapi.h"
#include "utils/rangetypes.h"
#include "utils/timestamp.h"

#include "core/trace/builder.h"
#include "pg/geometry.h"
#include "pg/times.h"

typedef struct {
    SmtHost host;
    SmtTrace trace;
    SmtCursor cursor;
    SmtPostgis postgis;
} Reading;

PG_FUNCTION_INFO_V1(trace_num_fixes);
Datum trace_num_fixes(PG_FUNCTION_ARGS)
{
    PG_RETURN_INT32((int32)smt_trace_header(PG_GETARG_DATUM(0)).fix_count);
}

PG_FUNCTION_INFO_V1(trace_num_trips);
Datum trace_num_trips(PG_FUNCTION_ARGS)
{
    PG_RETURN_INT32((int32)smt_trace_header(PG_GETARG_DATUM(0)).trip_count);
}

PG_FUNCTION_INFO_V1(trace_max_gap);
Datum trace_max_gap(PG_FUNCTION_ARGS)
{
    SmtTrace trace = smt_trace_header(PG_GETARG_DATUM(0));
    Interval *gap = palloc0(sizeof *gap);

    if (!trace.timed || trace.max_gap > SMT_TIME_MAX - SMT_TIME_MIN)
        PG_RETURN_NULL();
    gap->day = (int32)(trace.max_gap / SMT_DAY);
    gap->time = trace.max_gap % SMT_DAY * 1000;
    PG_RETURN_INTERVAL_P(gap);
}

Datum smt_span_datum(int64 first_time, int64 last_time, bool is_empty)
{
    TypeCacheEntry *type = lookup_type_cache(TSTZRANGEOID, TYPECACHE_RANGE_INFO);
    RangeBound first = {
        .val = TimestampTzGetDatum(smt_timestamp(first_time)), .inclusive = true, .lower = true};
    RangeBound last = {.val = TimestampTzGetDatum(smt_timestamp(last_time)), .inclusive = true};

    PG_RETURN_RANGE_P(new_range(type, &first, &last, is_empty));
}

PG_FUNCTION_INFO_V1(trace_time_span);
Datum trace_time_span(PG_FUNCTION_ARGS)
{
    SmtTrace trace = smt_trace_header(PG_GETARG_DATUM(0));

    if (!trace.timed)
        PG_RETURN_NULL();
    return smt_span_datum(trace.summary.first_time, trace.summary.last_time, trace.fix_count == 0);
}

static FuncCallContext *start_reading(FunctionCallInfo fcinfo)
{
    FuncCallContext *calls = SRF_FIRSTCALL_INIT();
    MemoryContext caller = MemoryContextSwitchTo(calls->multi_call_memory_ctx);
    Reading *reading = palloc0(sizeof *reading);
    TupleDesc columns;

    reading->host = smt_pg_host(CurrentMemoryContext);
    smt_open_whole(&reading->trace, &reading->host, PG_GETARG_DATUM(0));
    reading->cursor.trace = &reading->trace;
    if (get_call_result_type(fcinfo, NULL, &columns) == TYPEFUNC_COMPOSITE) {
        calls->tuple_desc = BlessTupleDesc(columns);
        smt_find_postgis(&reading->postgis, TupleDescAttr(columns, 1)->atttypid,
                         CurrentMemoryContext);
    }
    calls->user_fctx = reading;
    MemoryContextSwitchTo(caller);
    return calls;
}

static bool next_fix(Reading *reading)
{
    bool found = smt_cursor_next(&reading->cursor);

    smt_check(&reading->host, !reading->cursor.failed);
    return found;
}

PG_FUNCTION_INFO_V1(trace_fixes);
Datum trace_fixes(PG_FUNCTION_ARGS)
{
    FuncCallContext *calls = SRF_IS_FIRSTCALL() ? start_reading(fcinfo) : SRF_PERCALL_SETUP();
    Reading *reading = calls->user_fctx;

    if (!next_fix(reading))
        SRF_RETURN_DONE(calls);

    Datum values[] = {Int32GetDatum((int32)reading->cursor.next_trip),
                      smt_point_geometry(&reading->postgis, &reading->cursor.fix),
                      TimestampTzGetDatum(smt_timestamp(reading->cursor.fix.time))};
    bool nulls[] = {false, false, !reading->trace.timed};
    SRF_RETURN_NEXT(calls, HeapTupleGetDatum(heap_form_tuple(calls->tuple_desc, values, nulls)));
}

PG_FUNCTION_INFO_V1(trace_trips);
Datum trace_trips(PG_FUNCTION_ARGS)
{
    FuncCallContext *calls = SRF_IS_FIRSTCALL() ? start_reading(fcinfo) : SRF_PERCALL_SETUP();
    Reading *reading = calls->user_fctx;
    SmtHost host = smt_pg_host(CurrentMemoryContext);
    SmtBuilder builder;
    SmtBuffer bytes;

    if (!next_fix(reading))
        SRF_RETURN_DONE(calls);
    smt_builder_init(&builder, &host, reading->trace.timed, reading->trace.max_gap);
    do
        smt_check(&host, smt_builder_add(&builder, &reading->cursor.fix));
    while (builder.fix_count < reading->cursor.trip.fix_count && next_fix(reading));
    smt_check(&host, smt_builder_finish(&builder, &bytes));
    SRF_RETURN_NEXT(calls, smt_trace_datum(&bytes));
}
