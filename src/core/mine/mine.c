/* Runs the steps of mining in rounds, and collects the routes and the outliers. */
#include <math.h>

#include "core/base/array.h"
#include "core/mine/internal.h"
#include "core/query/query.h"
#include "core/trace/builder.h"

/* Each round mines the points that the earlier rounds left unassigned. */
#define ROUNDS 3

/* A route shorter than this many epsilons would have no clear direction. */
#define MIN_ROUTE_EPSILONS 2

bool smt_mine_init(SmtMiner *miner, SmtHost *host, double epsilon, int32_t min_support,
                   double min_metres)
{
    *miner = (SmtMiner){host,
                        epsilon,
                        (uint32_t)min_support,
                        .max_bytes = SMT_MINING_BYTES,
                        .fixes.host = host,
                        .paths.host = host,
                        .routes.host = host,
                        .outliers.host = host};
    if (!smt_check_epsilon(host, epsilon))
        return false;
    if (min_support < 2)
        return smt_fail(host, SMT_ERROR_ARGUMENT, NULL, "min_support must be at least 2, got %d",
                        min_support);
    if (!(min_metres >= MIN_ROUTE_EPSILONS * epsilon))
        return smt_fail(host, SMT_ERROR_ARGUMENT, NULL,
                        "min_metres must be at least twice epsilon, got %.15g", min_metres);
    miner->min_points =
        (uint32_t)fmin(ceil(min_metres / epsilon * SMT_POINTS_PER_EPSILON), SMT_MAX_MINED_POINTS) +
        1;
    return true;
}

void smt_mine_free(SmtMiner *miner)
{
    for (size_t i = 0; i < miner->routes.count; i++) {
        smt_array_free(&miner->routes.items[i].line);
        smt_array_free(&miner->routes.items[i].members);
    }
    smt_array_free(&miner->fixes);
    smt_array_free(&miner->paths);
    smt_array_free(&miner->routes);
    smt_array_free(&miner->outliers);
}

/*
 * Keeps unassigned points for the next round, unless they are a leftover of a path that is too
 * short to follow half of the shortest route.
 */
static bool keep_unassigned(SmtMining *mining, SmtPointRun run)
{
    bool is_whole = smt_run_size(run) == smt_run_path(mining->miner, run)->point_count;

    return (!is_whole && 2 * smt_run_size(run) <= mining->miner->min_points) ||
           smt_array_push(&mining->unassigned, run);
}

static bool remove_assigned(SmtMining *mining)
{
    SmtPointRunArray before = mining->unassigned;
    bool ok = true;

    mining->unassigned = (SmtPointRunArray){.host = before.host};
    for (size_t i = 0; ok && i < before.count; i++) {
        SmtPointRun run = before.items[i];

        for (uint32_t point = run.first; ok && point < run.end; point++) {
            if (mining->points[point].is_assigned) {
                ok = keep_unassigned(mining, (SmtPointRun){run.path, run.first, point});
                run.first = point + 1;
            }
        }
        ok = ok && keep_unassigned(mining, run) && smt_check_interrupts_at(mining, i);
    }
    smt_array_free(&before);
    return ok;
}

static bool run_rounds(SmtMining *mining)
{
    for (int round = 0; round < ROUNDS; round++) {
        if (!smt_vote(mining) || !smt_cut_subtrajectories(mining) ||
            !smt_choose_representatives(mining))
            return false;
        if (mining->representatives.count == 0)
            break;
        if (!smt_cluster(mining) || !remove_assigned(mining))
            return false;
    }
    return true;
}

static SmtMember member_of(const SmtMining *mining, SmtPointRun run)
{
    SmtMember member = smt_run_path(mining->miner, run)->whole;

    member.first_time = mining->points[run.first].fix.time;
    member.last_time = mining->points[run.end - 1].fix.time;
    member.metres = (smt_run_size(run) - 1) * (mining->miner->epsilon / SMT_POINTS_PER_EPSILON);
    return member;
}

static bool sort_members(SmtMemberArray *members)
{
    return !members->failed && smt_sort(members->host, members->items, members->count,
                                        sizeof(SmtMember), smt_compare_members);
}

static int compare_routes(const void *first, const void *second)
{
    const SmtMinedRoute *a = first;
    const SmtMinedRoute *b = second;

    if (a->members.count != b->members.count)
        return SMT_COMPARE(b->members.count, a->members.count);
    return a->metres != b->metres ? SMT_COMPARE(b->metres, a->metres) : SMT_COMPARE(a, b);
}

static int compare_route_pointers(const void *first, const void *second)
{
    return compare_routes(*(const SmtMinedRoute *const *)first,
                          *(const SmtMinedRoute *const *)second);
}

/*
 * Sorts the routes, busiest first. It sorts pointers, because a cancelled sort may lose an item,
 * and a lost route's arrays would never be freed.
 */
static bool sort_routes(SmtMiner *miner)
{
    size_t count = miner->routes.count;
    const void **order = smt_allocate(miner->host, count, sizeof *order);
    SmtMinedRouteArray ranked = {.host = miner->host};

    if (!order)
        return false;
    for (size_t i = 0; i < count; i++)
        order[i] = &miner->routes.items[i];

    bool ok = smt_sort(miner->host, order, count, sizeof *order, compare_route_pointers);
    for (size_t i = 0; ok && i < count; i++)
        smt_array_push(&ranked, *(const SmtMinedRoute *)order[i]);
    ok = ok && !ranked.failed;
    smt_free(miner->host, order);
    smt_array_free(ok ? &miner->routes : &ranked);
    if (ok)
        miner->routes = ranked;
    return ok;
}

static int compare_by_route(const void *first, const void *second)
{
    const SmtRouteMatch *a = first;
    const SmtRouteMatch *b = second;

    return a->route != b->route ? SMT_COMPARE(a->route, b->route)
                                : SMT_COMPARE(a->run.first, b->run.first);
}

static bool collect_routes(const SmtMining *mining)
{
    SmtMiner *miner = mining->miner;
    SmtRouteMatch *matches = mining->matches.items;
    size_t count = mining->matches.count;

    if (!smt_sort(miner->host, matches, count, sizeof *matches, compare_by_route))
        return false;
    for (size_t first = 0, end = 0; first < count; first = end) {
        SmtMinedRoute *route = smt_array_extend(&miner->routes, 1);

        if (!route)
            return false;
        *route = (SmtMinedRoute){.line.host = miner->host, .members.host = miner->host};
        for (; end < count && matches[end].route == matches[first].route; end++) {
            SmtMember member = member_of(mining, matches[end].run);

            smt_array_push(&route->members, member);
        }
        if (!sort_members(&route->members) ||
            !smt_draw_route(mining, mining->medoids.items[matches[first].route], &matches[first],
                            end - first, route))
            return false;
    }
    return sort_routes(miner);
}

static bool collect_outliers(const SmtMining *mining)
{
    SmtMiner *miner = mining->miner;

    for (size_t i = 0; i < mining->unassigned.count; i++) {
        SmtPointRun run = mining->unassigned.items[i];
        const SmtTripPath *path = smt_run_path(miner, run);
        bool is_whole = smt_run_size(run) == path->point_count;
        SmtMember outlier = is_whole ? path->whole : member_of(mining, run);

        if (is_whole || smt_run_size(run) >= miner->min_points)
            smt_array_push(&miner->outliers, outlier);
    }
    return sort_members(&miner->outliers);
}

bool smt_mine_routes(SmtMiner *miner)
{
    SmtHost *host = miner->host;
    SmtMining mining = {miner,
                        .unassigned = {.host = host},
                        .medoids = {.host = host},
                        .matches = {.host = host},
                        .subtrajectories = {.host = host},
                        .representatives = {.host = host},
                        .representative_tiles = smt_new_tiles(miner->host, miner->epsilon)};
    bool ok = smt_resample_paths(&mining) && run_rounds(&mining) && collect_routes(&mining) &&
              collect_outliers(&mining);

    smt_free(miner->host, mining.points);
    smt_array_free(&mining.unassigned);
    smt_array_free(&mining.medoids);
    smt_array_free(&mining.matches);
    smt_array_free(&mining.subtrajectories);
    smt_array_free(&mining.representatives);
    smt_tiles_free(&mining.representative_tiles);
    return ok;
}

bool smt_medoid_trace(const SmtMinedRoute *route, SmtBuffer *trace)
{
    SmtBuilder builder;

    smt_builder_init(&builder, route->line.host, route->timed, SMT_UNLIMITED_GAP);
    for (size_t i = 0; i < route->line.count; i++) {
        if (!smt_builder_add(&builder, &route->line.items[i])) {
            smt_builder_free(&builder);
            return false;
        }
    }
    return smt_builder_finish(&builder, trace);
}
