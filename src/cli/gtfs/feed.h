/*
 * Holds a GTFS feed in memory, without its timetable. Points are loaded only for the shapes that
 * are wanted. Texts are interned, so equal texts have one address, and an empty text is NULL.
 */
#ifndef SMT_CLI_GTFS_FEED_H
#define SMT_CLI_GTFS_FEED_H

#include "cli/gtfs/reader.h"
#include "core/base/map.h"

#define SMT_GTFS_NONE UINT32_MAX

/* An index holds records by id and in order of arrival. Each record starts with its SmtText id. */
typedef struct {
    SmtPointerArray records;
    SmtMap by_id;
    void *latest; /* caches the last record found, since rows with one id are mostly adjacent */
} SmtGtfsIndex;

typedef struct {
    SmtText id;
    size_t number; /* the route's position in routes.txt */
    const SmtText *agency, *short_name, *long_name, *color;
    uint32_t type; /* route_type, or SMT_GTFS_NONE if it is missing */
} SmtGtfsRoute;

typedef struct {
    SmtText id;
    const SmtText *name;
    SmtFix position;
} SmtGtfsStop;

typedef struct {
    SmtText id;
    bool is_wanted;
    size_t point_count;
    SmtFix first, last; /* the end points, which are known even if "points" is not loaded */
    SmtFixArray points; /* each with its shape_pt_sequence in place of a time */
} SmtGtfsShape;

typedef SMT_ARRAY(const SmtGtfsStop *) SmtGtfsStopArray;

/* A row of stop_times.txt. */
typedef struct {
    uint32_t sequence;
    const SmtGtfsStop *stop;
} SmtGtfsStopTime;

/* Two or more stops in order. All trips with the same stops share one list. */
typedef struct {
    SmtText id; /* the bytes of the "items" array, as the key for finding an equal list */
    const SmtGtfsStop *const *items;
    size_t count;
} SmtGtfsStopList;

typedef struct {
    SmtText id;
    const SmtGtfsRoute *route;
    SmtGtfsShape *shape; /* NULL if the trip has no usable shape */
    const SmtText *headsign;
    const SmtGtfsStopList *stops; /* NULL if the trip has fewer than two stops */
    uint32_t direction;           /* direction_id, or SMT_GTFS_NONE if it is missing */
    uint32_t days;                /* the number of days on which the trip runs */
    uint32_t departures;          /* departures per day in frequencies.txt, or 0 if it has none */
    uint32_t stop_time_count, stop_times_read;
    SmtGtfsStopTime *stop_times; /* the trip's rows of stop_times.txt, freed once all are read */
} SmtGtfsTrip;

typedef struct {
    SmtHost *host;
    SmtGtfsReader *reader;
    SmtGtfsIndex routes, stops, shapes, services, trips, stop_lists;
    SmtGtfsIndex texts; /* one copy of each distinct name or headsign */
    SmtGtfsStopArray stop_list;
    uint64_t flex_rows; /* the rows of stop_times.txt that name an on-demand zone and no stop */
    uint64_t unlisted_trips; /* trips whose service is in no calendar, if there is a calendar */
} SmtGtfsFeed;

/* Loads everything but the shapes' points. Free the feed even after a failure. */
bool smt_gtfs_load(SmtGtfsFeed *feed, SmtGtfsReader *reader);

/* Loads the points of the shapes that have is_wanted set, in sequence order. */
bool smt_gtfs_load_shapes(SmtGtfsFeed *feed);

void smt_gtfs_free(SmtGtfsFeed *feed);

/* Orders shorter ids first, so that numeric ids sort by value. */
int smt_gtfs_compare_ids(const SmtText *a, const SmtText *b);

#endif
