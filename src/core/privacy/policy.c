#include "core/privacy/policy.h"

#include <math.h>

#include "core/privacy/ground.h"

/* Positions are rounded, so a route of just the least extent can measure a little less. */
#define SLACK 0.999

const SmtPolicy smt_default_policy = {.answers = SMT_ANSWER_SCORES,
                                      .min_epsilon = 25,
                                      .max_epsilon = 250,
                                      .min_window = 30,
                                      .min_extent = 1000,
                                      .score_floor = 0.25,
                                      .trip_ends = 200,
                                      .daily_queries = 1000,
                                      .privacy_cost = 1,
                                      .daily_privacy = 10,
                                      .keep_days = INFINITY};

const SmtPolicy smt_open_policy = {.answers = SMT_ANSWER_SCORES,
                                   .tolerance = true,
                                   .retrieve = true,
                                   .max_epsilon = INFINITY,
                                   .daily_queries = INFINITY,
                                   .privacy_cost = 1,
                                   .daily_privacy = INFINITY,
                                   .keep_days = INFINITY};

uint32_t smt_floor_length(const SmtPolicy *policy, const SmtQuery *query)
{
    return smt_least_length(policy->score_floor, smt_query_size(query));
}

/* A period may cut the first stretch of a daily window short, and summer time the second. */
static bool is_long_enough(const SmtWindow *window, double minutes)
{
    SmtSpan span = {.end = SMT_TIME_MIN};

    if (minutes == 0)
        return true;
    if (smt_window_has_hours(window) && (double)smt_window_daily_length(window) < minutes * 60000)
        return false;
    for (int stretch = 0; stretch < 3; stretch++) {
        span = smt_window_next(window, span.end);
        if ((double)(span.end - span.start) >= minutes * 60000)
            return true;
    }
    return false;
}

/*
 * The query must cover the least extent, and so must its share of it whatever points an answer
 * could rest on: else a probe could be repeated until it alone clears the floor. A count of rides
 * shorter than the floor must rest on at least half of the extent.
 */
static bool check_extent(const SmtPolicy *policy, const SmtMessage *request, const SmtQuery *query,
                         bool *is_enough)
{
    uint32_t floor = smt_floor_length(policy, query);
    uint32_t telling = request->verb == SMT_COUNT ? request->count.length : floor;
    double share = fmax(policy->score_floor, telling < floor ? 0.5 : 0);
    double extent = policy->min_extent * SLACK;
    SmtGround ground;

    if (!smt_measure_ground(query, telling, &ground))
        return false;
    *is_enough = ground.whole >= extent && ground.least >= share * extent;
    return true;
}

bool smt_judge(const SmtPolicy *policy, const SmtMessage *request, const SmtQuery *query,
               SmtRule *broken)
{
    bool is_extensive = true;

    *broken = SMT_RULE_NONE;
    if (policy->answers < (request->verb == SMT_COUNT ? SMT_ANSWER_COUNTS : SMT_ANSWER_SCORES))
        *broken = SMT_RULE_ANSWERS;
    else if (query->epsilon < policy->min_epsilon || query->epsilon > policy->max_epsilon)
        *broken = SMT_RULE_EPSILON;
    else if (query->tolerance != SMT_UNLIMITED && !policy->tolerance)
        *broken = SMT_RULE_TOLERANCE;
    else if (!is_long_enough(&query->window, policy->min_window))
        *broken = SMT_RULE_WINDOW;
    else if (policy->min_extent > 0 && !check_extent(policy, request, query, &is_extensive))
        return false;
    else if (!is_extensive)
        *broken = SMT_RULE_EXTENT;
    return true;
}
