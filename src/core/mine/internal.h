/*
 * The state that the steps of mining share. Each trip is cleaned into a path, and resampled into
 * evenly spaced points (paths.c). Each round then works on the points that no route has yet: it
 * counts the traffic at each point and cuts the paths into sub-trajectories (segmentation.c), picks
 * representatives and groups the paths around them (clustering.c). A representative with enough
 * members becomes a route's medoid, from which route_line.c draws the line.
 */
#ifndef SMT_MINE_INTERNAL_H
#define SMT_MINE_INTERNAL_H

#include "core/mine/mine.h"
#include "core/mine/tiles.h"

#define SMT_POINTS_PER_EPSILON 2

/* A trip without its glitches and its jitter. A trip that jumps is split into several paths. */
struct SmtTripPath {
    SmtMember whole;
    size_t first_fix;
    size_t fix_count;
    uint32_t point_count;
    const SmtFix *fixes; /* set once all traces have been added */
};

typedef struct {
    SmtFix fix;
    SmtEastNorth heading; /* a unit vector, or zero where the path reverses */
    uint32_t step;        /* the index in the path of the fix before the point */
    /* The point's weight as a voter: 1 at a real fix, and lower far from one. */
    float certainty;

    uint32_t cell;
    uint32_t passes; /* how many times paths pass nearby in this direction, counting its own */
    float vote;
    bool is_assigned;        /* the point belongs to a member of a route */
    bool was_representative; /* the point has been part of a candidate route, in any round */
} SmtPathPoint;

/* Consecutive points of one path, from first up to but not including end. */
typedef struct {
    uint32_t path;
    uint32_t first;
    uint32_t end;
} SmtPointRun;

typedef SMT_ARRAY(SmtPointRun) SmtPointRunArray;

/* A part of a path that follows a route. */
typedef struct {
    SmtPointRun run;
    uint32_t route;
    uint32_t shared;      /* how many of the route's points the run passes */
    uint32_t route_start; /* the route's point at which the run joins it */
} SmtRouteMatch;

typedef SMT_ARRAY(SmtRouteMatch) SmtRouteMatchArray;

typedef struct {
    SmtMiner *miner;
    SmtPathPoint *points;
    SmtPointRunArray unassigned; /* the points that belong to no route, in order */
    SmtPointRunArray medoids;    /* for each route, the piece of a real trip that represents it */
    SmtRouteMatchArray matches;  /* the members of all routes */

    /* These fields hold the results of the current round. */
    size_t cell_count;
    SmtPointRunArray subtrajectories;
    SmtPointRunArray representatives;
    /* The representatives' points, each labelled with the index of its representative. */
    SmtTiles representative_tiles;
} SmtMining;

static inline uint32_t smt_run_size(SmtPointRun run)
{
    return run.end - run.first;
}

static inline const SmtTripPath *smt_run_path(const SmtMiner *miner, SmtPointRun run)
{
    return &miner->paths.items[run.path];
}

/* Returns true if two headings differ by less than about 45 degrees. */
static inline bool smt_same_direction(SmtEastNorth a, SmtEastNorth b)
{
    return a.east * b.east + a.north * b.north > 0.7F;
}

/* Checks for interrupts at every 256th point of a loop. */
static inline bool smt_check_interrupts_at(const SmtMining *mining, size_t point)
{
    return point % 256 != 0 || smt_check_interrupts(mining->miner->host);
}

/* Fails if the fixes and points so far, with this many cells, would not fit in memory. */
bool smt_check_mining_memory(const SmtMiner *miner, size_t cells);

/* Orders two SmtMember by device and time. */
int smt_compare_members(const void *first, const void *second);

/* Sorts the paths, so that the order of the traces does not matter, and makes their points. */
bool smt_resample_paths(SmtMining *mining);

/* Measures the traffic at each point that no route has yet: sets its cell, passes and vote. */
bool smt_vote(SmtMining *mining);

/* Cuts what no route has yet into pieces (sub-trajectories), each with even traffic along it. */
bool smt_cut_subtrajectories(SmtMining *mining);

/* Chooses the pieces that may become routes, and indexes their points in representative_tiles. */
bool smt_choose_representatives(SmtMining *mining);

/* Makes a route of each representative that has enough members, and assigns the members' points. */
bool smt_cluster(SmtMining *mining);

/* Sets a route's line and length, from the piece that represents it and its members' fixes. */
bool smt_draw_route(const SmtMining *mining, SmtPointRun medoid, const SmtRouteMatch *matches,
                    size_t count, SmtMinedRoute *route);

#endif
