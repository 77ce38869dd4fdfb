/*
 * Finds the routes that many trips share, by sub-trajectory clustering after S2T. See
 * docs/guide/mining.md.
 */
#ifndef SMT_MINE_H
#define SMT_MINE_H

#include "core/trace/trace.h"

/* The limit on the points of all trips, which are resampled every half epsilon. */
#define SMT_MAX_MINED_POINTS 30000000

/* Mining may use this much memory, unless the caller raises SmtMiner.max_bytes. */
#define SMT_MINING_BYTES ((size_t)1 << 30)

typedef struct SmtTripPath SmtTripPath;

/* A part of a trip that belongs to a route, or that is an outlier. */
typedef struct {
    const char *device;
    bool timed;
    int64_t first_time;
    int64_t last_time;
    double metres;
} SmtMember;

typedef SMT_ARRAY(SmtMember) SmtMemberArray;

typedef struct {
    SmtFixArray line;       /* a representative trip's line, refined by the members' fixes */
    bool timed;             /* whether the line's fixes have times */
    double metres;          /* the length of the line */
    SmtMemberArray members; /* sorted by device and time */
} SmtMinedRoute;

typedef SMT_ARRAY(SmtMinedRoute) SmtMinedRouteArray;

typedef struct {
    SmtHost *host;
    double epsilon;
    uint32_t min_support;
    uint32_t min_points; /* min_metres, as a number of resampled points */

    SmtFixArray fixes; /* the fixes of all trips, without glitches and jitter */
    SMT_ARRAY(SmtTripPath) paths;
    size_t point_count;
    size_t max_bytes;

    SmtMinedRouteArray routes; /* sorted with the busiest first */
    SmtMemberArray outliers;   /* sorted by device and time */
} SmtMiner;

/* Call smt_mine_free afterward, even if this function fails. */
bool smt_mine_init(SmtMiner *miner, SmtHost *host, double epsilon, int32_t min_support,
                   double min_metres);

/* Adds a trace. The device's name must outlive the miner. The order of traces does not matter. */
bool smt_mine_add(SmtMiner *miner, const char *device, SmtTrace *trace);

/* Fills in the miner's routes and outliers. Call it only once. */
bool smt_mine_routes(SmtMiner *miner);

/* Encodes a route's line as a stored trace of one trip. */
bool smt_medoid_trace(const SmtMinedRoute *route, SmtBuffer *trace);

void smt_mine_free(SmtMiner *miner);

#endif
