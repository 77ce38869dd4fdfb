/* Removes private places from a history, before any answer is computed from it. */
#ifndef SMT_PRIVACY_CONCEAL_H
#define SMT_PRIVACY_CONCEAL_H

#include "core/query/window.h"
#include "core/trace/builder.h"
#include "core/trace/trace.h"

typedef struct SmtEndCell SmtEndCell;

/*
 * The places where a history's trips start and end. Initialise it as {.radius = metres, .cells =
 * {.host = host}}, and free its cells afterwards.
 */
typedef struct {
    double radius;
    SMT_ARRAY(SmtEndCell) cells;
} SmtPlaces;

/*
 * Call smt_places_add for each trace of a history, and then smt_places_finish once, before
 * concealing or asking for the frequent places.
 */
bool smt_places_add(SmtPlaces *places, SmtTrace *trace);
bool smt_places_finish(SmtPlaces *places);

/* Appends a fix for each place where trips often end. There are at most a hundred. */
void smt_frequent_places(const SmtPlaces *places, SmtFixArray *frequent);

typedef struct {
    int32_t lon;
    int32_t lat;
    double radius; /* metres */
} SmtZone;

typedef SMT_ARRAY(SmtZone) SmtZoneArray;

typedef struct {
    const SmtZone *zones;
    size_t zone_count;
    /* Where trips start and end, after smt_places_finish. A radius of 0 leaves them visible. */
    SmtPlaces ends;

    /*
     * Returns the secret bits that shift a place's hidden circle. They must always be the same for
     * one key, and nobody else may be able to compute them.
     */
    uint64_t (*draw)(void *context, uint64_t key);
    void *context;

    bool has_arrived;
    /* The latest trip's last fix, kept from one call of smt_conceal to the next. */
    SmtFix arrival;
} SmtConcealment;

/*
 * Adds the fixes that are not hidden to a builder, whose max_gap must be unlimited so that it cuts
 * no trips of its own. A trip is cut wherever it touches a hidden circle, even between two fixes.
 *
 * The points where trips are cut lie on the circle, and so reveal its centre. The circle therefore
 * has twice the requested radius, and its centre is moved by up to that radius in secret.
 */
bool smt_conceal(SmtTrace *history, SmtConcealment *concealment, SmtBuilder *visible);

/* Initialise this as {.spans.host = host, .latest = INT64_MIN}, and free its spans afterwards. */
typedef struct {
    SmtSpanArray spans; /* the periods spent in zones, in time order */
    int64_t latest;     /* the latest fix's time, kept from one call to the next */
    bool is_inside;
} SmtZoneTimes;

/*
 * Adds the periods in which the phone may have been in a zone, so that their Wi-Fi scans can be
 * hidden. A phone has no fixes indoors, so a period runs from the last fix before the zone to the
 * first one after it, but at most a day beyond the fixes inside.
 */
bool smt_add_zone_times(SmtTrace *history, const SmtConcealment *concealment, SmtZoneTimes *times);

#endif
