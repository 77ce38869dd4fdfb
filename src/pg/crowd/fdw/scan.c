/* Executes a scan of a crowd. The connection is closed before the first row is returned. */
#include "pg/crowd/fdw/fdw.h"

#include <math.h>

#include "catalog/pg_foreign_server.h"
#include "catalog/pg_type.h"
#include "commands/explain.h"
#include "executor/executor.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "pg/crowd/questions/ranking.h"
#include "pg/crowd/rights.h"
#include "pg/types/tracequery.h"

#define NO_LIMIT PG_INT32_MAX

/*
 * For a k above about this, asking the phones for bounds first saves too few exact scores to pay
 * for the extra round. See docs/benchmarks.md.
 */
#define LARGEST_PRUNED_K 50

/* The values of the expressions that were pushed down. */
typedef struct {
    Datum query; /* the tracequery, or 0 if no row can meet the conditions */
    double k;
    double min_score;
} Request;

typedef struct {
    SmtCrowdTable table;
    List *expressions;
    bool is_positioned; /* the phones' answer fits the current parameters; a rescan clears this */
    size_t next;

    MemoryContext context; /* holds the answer, which a rescan with equal parameters reuses */
    bool has_answer;
    Request request;
    SmtRanking ranking;

    int64 queries;
    SmtRun totals;
} CrowdScan;

static ForeignScan *plan_of(const ForeignScanState *node)
{
    return castNode(ForeignScan, node->ss.ps.plan);
}

static bool is_pushed(const ForeignScanState *node, SmtPushed meaning)
{
    return list_member_int(plan_of(node)->fdw_private, meaning);
}

static bool has_k(const ForeignScanState *node)
{
    return is_pushed(node, SMT_PUSHED_LIMIT) || is_pushed(node, SMT_PUSHED_RANK_TO) ||
           is_pushed(node, SMT_PUSHED_RANK_BELOW);
}

static bool has_min_score(const ForeignScanState *node)
{
    return is_pushed(node, SMT_PUSHED_SCORE_FROM) || is_pushed(node, SMT_PUSHED_SCORE_ABOVE);
}

/*
 * Chooses the top-K algorithm, unless the table's options name one. NIST's lower bounds prune only
 * with a small k. ST's upper bounds also prune with a minimum score. With neither, every phone is
 * scored.
 */
static SmtAlgorithm choose_algorithm(const ForeignScanState *node, double k)
{
    const SmtCrowdTable *table = &((CrowdScan *)node->fdw_state)->table;

    if (table->has_algorithm)
        return table->algorithm;
    if (k <= LARGEST_PRUNED_K)
        return SMT_NIST;
    return has_min_score(node) ? SMT_ST : SMT_ALL;
}

static void begin_scan(ForeignScanState *node, int flags)
{
    CrowdScan *scan = palloc0(sizeof *scan);

    scan->table = smt_describe_table(RelationGetRelid(node->ss.ss_currentRelation));
    scan->expressions = ExecInitExprList(plan_of(node)->fdw_exprs, &node->ss.ps);
    scan->context =
        AllocSetContextCreate(CurrentMemoryContext, "crowd's answer", ALLOCSET_DEFAULT_SIZES);
    node->fdw_state = scan;
}

static double number_of(Datum value, Oid type)
{
    switch (type) {
    case INT2OID:
        return DatumGetInt16(value);
    case INT4OID:
        return DatumGetInt32(value);
    case INT8OID:
        return (double)DatumGetInt64(value);
    case FLOAT4OID:
        return DatumGetFloat4(value);
    case FLOAT8OID:
        return isnan(DatumGetFloat8(value)) ? INFINITY : DatumGetFloat8(value);
    default:
        elog(ERROR, "unexpected type %u in a pushed condition", type);
    }
}

/*
 * Evaluates the pushed-down expressions. With to_explain only constants are evaluated, as EXPLAIN
 * without ANALYZE must run nothing, and a LIMIT or rank bound that is not constant counts as 1.
 */
static Request evaluate_request(ForeignScanState *node, bool to_explain)
{
    CrowdScan *scan = node->fdw_state;
    Request request = {.k = NO_LIMIT};
    double limit = NO_LIMIT;
    ListCell *expression;
    ListCell *meaning;

    forboth (expression, scan->expressions, meaning, plan_of(node)->fdw_private) {
        ExprState *state = lfirst(expression);
        SmtPushed pushed = lfirst_int(meaning);

        if (to_explain && !IsA(state->expr, Const)) {
            if (pushed == SMT_PUSHED_LIMIT || pushed == SMT_PUSHED_RANK_TO ||
                pushed == SMT_PUSHED_RANK_BELOW)
                request.k = 1;
            continue;
        }

        bool is_null;
        Datum value = ExecEvalExpr(state, node->ss.ps.ps_ExprContext, &is_null);

        /* LIMIT NULL is no limit, while a comparison with NULL holds for no row. */
        if (is_null && (pushed == SMT_PUSHED_LIMIT || pushed == SMT_PUSHED_OFFSET))
            continue;
        if (is_null)
            return (Request){0};
        if (pushed == SMT_PUSHED_QUERY) {
            request.query = value;
            continue;
        }

        double number = number_of(value, getBaseType(exprType((Node *)state->expr)));
        if (pushed == SMT_PUSHED_LIMIT)
            limit = number;
        else if (pushed == SMT_PUSHED_OFFSET)
            limit += number;
        else if (pushed == SMT_PUSHED_RANK_TO || pushed == SMT_PUSHED_RANK_BELOW)
            request.k = fmin(request.k, number - (pushed == SMT_PUSHED_RANK_BELOW));
        else
            request.min_score =
                fmax(request.min_score,
                     pushed == SMT_PUSHED_SCORE_ABOVE ? nextafter(number, INFINITY) : number);
    }
    request.k = fmin(request.k, limit);
    return request.k >= 1 && request.min_score <= 1 ? request : (Request){0};
}

static bool is_same_request(const Request *a, const Request *b)
{
    if (!a->query || !b->query)
        return a->query == b->query;
    return a->k == b->k && a->min_score == b->min_score &&
           datum_image_eq(a->query, b->query, false, -1);
}

static SmtCrowd crowd_of(ForeignScanState *node)
{
    Oid view_owner = scan_user(plan_of(node), node->ss.ps.state);

    return smt_open_crowd(plan_of(node)->fs_server,
                          OidIsValid(view_owner) ? view_owner : GetUserId(), SMT_RIGHT_SCORES);
}

static void add_to_totals(SmtRun *totals, const SmtRun *run)
{
    totals->turnout.asked += run->turnout.asked;
    totals->turnout.answered += run->turnout.answered;
    totals->turnout.declined += run->turnout.declined;
    totals->turnout.timed_out += run->turnout.timed_out;
    totals->ignored += run->ignored;
    totals->rounds += run->rounds;
    totals->exact_scores += run->exact_scores;
    totals->traffic.sent += run->traffic.sent;
    totals->traffic.received += run->traffic.received;
}

static void rank_phones(ForeignScanState *node)
{
    CrowdScan *scan = node->fdw_state;
    SmtHost host = smt_pg_host(CurrentMemoryContext);
    SmtCrowd crowd = crowd_of(node);
    SmtQuery query;

    scan->request.query = PointerGetDatum(PG_DETOAST_DATUM_COPY(scan->request.query));
    smt_open_query(&query, &host, scan->request.query);

    SmtTopKOptions options = {
        choose_algorithm(node, scan->request.k), (uint32)scan->request.k, scan->table.lambda,
        smt_min_chain_length(scan->request.min_score, smt_query_size(&query))};
    scan->ranking = smt_rank_crowd(&crowd, &query, &options, scan->table.require_all);
    scan->queries++;
    add_to_totals(&scan->totals, &scan->ranking.run);
}

static void list_phones(ForeignScanState *node)
{
    CrowdScan *scan = node->fdw_state;
    SmtCrowd crowd = crowd_of(node);
    List *phones = smt_list_phones(&crowd);
    SmtRanked *rows = palloc0(sizeof *rows * list_length(phones));

    for (int i = 0; i < list_length(phones); i++)
        rows[i].owner = list_nth(phones, i);
    scan->ranking = (SmtRanking){.query_size = 1, .rows = rows, .count = list_length(phones)};
}

static void find_answer(ForeignScanState *node)
{
    CrowdScan *scan = node->fdw_state;

    if (scan->table.is_scores && !is_pushed(node, SMT_PUSHED_QUERY))
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("foreign table \"%s\" cannot be read without a query",
                       RelationGetRelationName(node->ss.ss_currentRelation)),
                errdetail("The query must reach the scan as one value: not through OR, ANY, a "
                          "VOLATILE function, or a subquery that sorts or groups."),
                errhint("Add WHERE query = route_query(...), or join query to a table of routes. "
                        "topk_nist() takes any expression."));

    Request request = evaluate_request(node, false);
    if (scan->has_answer && is_same_request(&request, &scan->request))
        return;
    scan->has_answer = false;
    MemoryContextReset(scan->context);
    scan->request = request;
    scan->ranking.count = 0;

    MemoryContext caller = MemoryContextSwitchTo(scan->context);
    if (!scan->table.is_scores)
        list_phones(node);
    else if (request.query)
        rank_phones(node);
    MemoryContextSwitchTo(caller);
    scan->has_answer = true;
}

static void store_row(const CrowdScan *scan, size_t index, TupleTableSlot *slot)
{
    const SmtRanked *row = &scan->ranking.rows[index];
    const SmtRosterEntry *phone = row->owner;
    Datum values[SMT_COLUMN_COUNT] = {
        [SMT_COLUMN_QUERY] = scan->request.query,
        [SMT_COLUMN_RANK] = Int32GetDatum((int32)index + 1),
        [SMT_COLUMN_DEVICE] = CStringGetTextDatum(phone->device),
        [SMT_COLUMN_SCREEN_NAME] = phone->screen_name ? CStringGetTextDatum(phone->screen_name) : 0,
        [SMT_COLUMN_SCORE] = smt_score_datum(row->length, scan->ranking.query_size),
        [SMT_COLUMN_QUERY_ID] = CStringGetTextDatum(scan->ranking.run.query_id),
        [SMT_COLUMN_TURNOUT] = Float8GetDatum(smt_turnout_share(scan->ranking.run.turnout))};

    memset(slot->tts_isnull, true, slot->tts_tupleDescriptor->natts * sizeof(bool));
    for (int column = 0; column < SMT_COLUMN_COUNT; column++) {
        int number = scan->table.numbers[column];

        if (number > 0) {
            slot->tts_values[number - 1] = values[column];
            slot->tts_isnull[number - 1] = column == SMT_COLUMN_SCREEN_NAME && !phone->screen_name;
        }
    }
    ExecStoreVirtualTuple(slot);
}

static TupleTableSlot *next_row(ForeignScanState *node)
{
    CrowdScan *scan = node->fdw_state;
    TupleTableSlot *slot = ExecClearTuple(node->ss.ss_ScanTupleSlot);

    if (!scan->is_positioned) {
        find_answer(node);
        scan->is_positioned = true;
        scan->next = 0;
    }
    if (scan->next < scan->ranking.count)
        store_row(scan, scan->next++, slot);
    return slot;
}

static void restart_scan(ForeignScanState *node)
{
    ((CrowdScan *)node->fdw_state)->is_positioned = false;
}

static void end_scan(ForeignScanState *node)
{
    MemoryContextDelete(((CrowdScan *)node->fdw_state)->context);
}

static void explain_counters(const CrowdScan *scan, ExplainState *explain)
{
    const SmtRun *totals = &scan->totals;
    const struct {
        const char *label;
        int64 value;
    } counters[] = {{"Queries", scan->queries},
                    {"Asked", totals->turnout.asked},
                    {"Answered", totals->turnout.answered},
                    {"Declined", totals->turnout.declined},
                    {"Timed Out", totals->turnout.timed_out},
                    {"Ignored", totals->ignored},
                    {"Rounds", totals->rounds},
                    {"Exact Scores", totals->exact_scores},
                    {"Bytes Sent", totals->traffic.sent},
                    {"Bytes Received", totals->traffic.received}};

    for (size_t i = 0; i < lengthof(counters); i++)
        ExplainPropertyInteger(counters[i].label, NULL, counters[i].value, explain);
}

static void explain_scan(ForeignScanState *node, ExplainState *explain)
{
    const CrowdScan *scan = node->fdw_state;
    List *pushed = NIL;

    ExplainPropertyText("Crowd", GetForeignServer(scan->table.server)->servername, explain);
    if (!is_pushed(node, SMT_PUSHED_QUERY))
        return;
    pushed = lappend(pushed, "query");
    if (has_min_score(node))
        pushed = lappend(pushed, "least score");
    if (has_k(node))
        pushed = lappend(pushed, "top k");

    double k = scan->queries > 0 ? scan->request.k : evaluate_request(node, true).k;
    ExplainPropertyText("Algorithm", smt_algorithm_name(choose_algorithm(node, k)), explain);
    ExplainPropertyList("Pushed Down", pushed, explain);
    if (explain->analyze)
        explain_counters(scan, explain);
}

void smt_set_executor_callbacks(FdwRoutine *routine)
{
    routine->BeginForeignScan = begin_scan;
    routine->IterateForeignScan = next_row;
    routine->ReScanForeignScan = restart_scan;
    routine->EndForeignScan = end_scan;
    routine->ExplainForeignScan = explain_scan;
}
