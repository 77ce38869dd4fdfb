/* count_riders: sends the request COUNT, to learn how many phones ride a route but not which. */
#include "pg/crowd/questions/coordinator.h"

#include <math.h>

#include "access/htup_details.h"
#include "funcapi.h"
#include "pgtime.h"

#include "core/privacy/randomised_response.h"
#include "pg/common/times.h"
#include "pg/crowd/rights.h"
#include "pg/types/tracequery.h"

#define DEFAULT_MIN_SCORE 0.5

/*
 * A count below min_group is withheld. With fewer noisy votes than this, the low end of the count's
 * interval is tested and not the estimate, because so little noise could lift a small group over
 * min_group without hiding it.
 */
#define MANY_NOISY 30

#define MAX_DAYS 100000

enum {
    ARG_CROWD,
    ARG_QUERY,
    ARG_MIN_SCORE,
    ARG_MIN_METRES,
    ARG_MIN_DAYS,
    ARG_REQUIRE_ALL
};

static bool accept_vote(SmtConversation *conversation, SmtRosterEntry *phone,
                        const SmtMessage *reply)
{
    if (reply->verb != SMT_VERB_RIDES)
        return false;
    phone->answer = palloc(sizeof(SmtVote));
    *(SmtVote *)phone->answer = reply->vote;
    return true;
}

static const SmtQuestionKind count_question = {
    .accept_reply = accept_vote,
    .partial_hint = "Only the phones that answered are counted.",
    .require_all_hint = "Without require_all, the phones that answered are counted.",
};

static uint32 length_for_score(double score, const SmtQuery *query)
{
    if (!(score >= 0 && score <= 1))
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("min_score must be from 0 to 1, got %g", score),
                errhint("It is the share of the route that one trip must cover."));
    return smt_min_chain_length(score, smt_query_size(query));
}

/*
 * Converts min_metres to the number of query points that a trip must match. For more metres than
 * the route has, returns more points than the query has, so that no phone counts.
 */
static uint32 length_for_metres(double metres, const SmtQuery *query)
{
    if (query->kind != SMT_ROUTE)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("min_metres needs a query made by route_query"),
                errhint("Use min_score, or pass the example to route_query as a geometry."));
    if (!(metres >= 0))
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("min_metres must not be negative, got %g", metres));
    if (metres > query->length)
        return smt_query_size(query) + 1;
    return (uint32)fmin(ceil(metres / query->epsilon), smt_query_size(query));
}

static SmtThreshold threshold_argument(FunctionCallInfo fcinfo, const SmtQuery *query)
{
    int32 days = PG_ARGISNULL(ARG_MIN_DAYS) ? 1 : PG_GETARG_INT32(ARG_MIN_DAYS);
    double score = PG_ARGISNULL(ARG_MIN_METRES) ? DEFAULT_MIN_SCORE : 0;
    uint32 for_score = length_for_score(
        PG_ARGISNULL(ARG_MIN_SCORE) ? score : PG_GETARG_FLOAT8(ARG_MIN_SCORE), query);
    uint32 for_metres = PG_ARGISNULL(ARG_MIN_METRES)
                            ? 0
                            : length_for_metres(PG_GETARG_FLOAT8(ARG_MIN_METRES), query);

    if (days < 1 || days > MAX_DAYS)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("min_days must be from 1 to %d, got %d", MAX_DAYS, days));
    return (SmtThreshold){Max(Max(for_score, for_metres), 1), days};
}

/*
 * Sums the phones' votes in the roster's order, so that floating-point rounding does not depend on
 * the order in which they arrived.
 */
static SmtTally tally_votes(const SmtConversation *conversation)
{
    SmtTally tally = {0};
    ListCell *cell;

    foreach (cell, conversation->roster.phones) {
        const SmtRosterEntry *phone = lfirst(cell);

        if (phone->answered)
            smt_tally_add(&tally, *(SmtVote *)phone->answer);
    }
    return tally;
}

static Datum result_row(FunctionCallInfo fcinfo, const SmtConversation *conversation)
{
    SmtTally tally = tally_votes(conversation);
    SmtEstimate estimate = smt_estimate(&tally);
    SmtTurnout turnout = conversation->turnout;
    bool withheld =
        tally.votes > 0 && (tally.noisy_votes < MANY_NOISY ? estimate.low : estimate.riders) <
                               conversation->crowd->min_group;
    Datum values[] = {
        Int32GetDatum((int32)estimate.riders),  Int32GetDatum((int32)estimate.low),
        Int32GetDatum((int32)estimate.high),    BoolGetDatum(withheld),
        Int32GetDatum((int32)tally.votes),      Int32GetDatum((int32)tally.noisy_votes),
        Int32GetDatum(turnout.declined),        Int32GetDatum(turnout.timed_out),
        BoolGetDatum(smt_is_complete(turnout)), Float8GetDatum(smt_turnout_share(turnout))};
    bool is_unknown = withheld || tally.votes == 0;
    bool nulls[lengthof(values)] = {is_unknown, is_unknown, is_unknown};
    TupleDesc columns;

    if (get_call_result_type(fcinfo, NULL, &columns) != TYPEFUNC_COMPOSITE)
        elog(ERROR, "return type must be a row type");
    return HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(columns), values, nulls));
}

PG_FUNCTION_INFO_V1(crowd_count_riders);
Datum crowd_count_riders(PG_FUNCTION_ARGS)
{
    SmtHost host = smt_pg_host(CurrentMemoryContext);
    SmtQuery query;

    if (PG_ARGISNULL(ARG_CROWD) || PG_ARGISNULL(ARG_QUERY))
        PG_RETURN_NULL();

    SmtCrowd crowd = smt_crowd_argument(fcinfo, SMT_RIGHT_COUNTS);
    smt_open_query(&query, &host, PG_GETARG_DATUM(ARG_QUERY));

    /*
     * With min_days, phones need a time zone to tell days apart. A query without hours or weekdays
     * has none, so the session's time zone is sent.
     */
    SmtThreshold threshold = threshold_argument(fcinfo, &query);
    if (threshold.days > 1 && !smt_window_is_local(&query.window))
        smt_load_zone_offsets(&query.window, pg_get_timezone_name(session_timezone));

    SmtConversation *conversation = smt_new_conversation(&crowd, &count_question, NULL);
    conversation->request.verb = SMT_VERB_COUNT;
    conversation->request.count = threshold;
    smt_put_request_body(&conversation->body, &query);
    smt_poll_crowd(conversation, !PG_ARGISNULL(ARG_REQUIRE_ALL) && PG_GETARG_BOOL(ARG_REQUIRE_ALL));
    return result_row(fcinfo, conversation);
}
