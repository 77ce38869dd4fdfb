/* The score and its bounds, for one wifi_trace at a time. */
#include "pg/query_type.h"

#include "core/lcss/wifi_score.h"
#include "pg/prepared.h"
#include "pg/wifi_type.h"

typedef enum {
    LOWER,
    SCORE,
    UPPER
} Wanted;

static Datum measure(FunctionCallInfo fcinfo, Wanted wanted)
{
    SmtMatcher *matcher = smt_prepared_query(fcinfo, 0);
    SmtWifiTrace trace = smt_open_wifi(matcher->host, PG_GETARG_DATUM(1));
    uint32 lengths[UPPER + 1];

    smt_check(matcher->host, wanted == SCORE
                                 ? smt_wifi_score_above(matcher, &trace, 0, &lengths[SCORE])
                                 : smt_wifi_bounds_above(matcher, &trace, 0,
                                                         wanted == LOWER ? &lengths[LOWER] : NULL,
                                                         &lengths[UPPER]));
    return smt_score_datum(lengths[wanted], matcher->rows);
}

PG_FUNCTION_INFO_V1(lcss_wifi_score);
Datum lcss_wifi_score(PG_FUNCTION_ARGS)
{
    return measure(fcinfo, SCORE);
}

PG_FUNCTION_INFO_V1(lcss_wifi_upper);
Datum lcss_wifi_upper(PG_FUNCTION_ARGS)
{
    return measure(fcinfo, UPPER);
}

PG_FUNCTION_INFO_V1(lcss_wifi_lower);
Datum lcss_wifi_lower(PG_FUNCTION_ARGS)
{
    return measure(fcinfo, LOWER);
}
