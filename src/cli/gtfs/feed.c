/*
 * stop_times.txt and shapes.txt are large, and their rows may come in any order, so each is read
 * twice. The first pass counts the rows of each trip or shape. The second pass can then reduce a
 * trip to its list of stops as soon as its last row arrives, and skip the unwanted shapes.
 */
#include "cli/gtfs/feed.h"

#include <stdlib.h>
#include <time.h>

#include "formats/times.h"

int smt_gtfs_compare_ids(const SmtText *a, const SmtText *b)
{
    return a->size != b->size ? SMT_COMPARE(a->size, b->size) : memcmp(a->start, b->start, a->size);
}

static bool has_id(const void *record, const void *id)
{
    return smt_gtfs_compare_ids(record, id) == 0;
}

/* The hash is seeded with 1, since a seed of 0 would ignore an id's leading zero bytes. */
static uint32_t hash_id(SmtText id)
{
    return smt_hash_bytes(id.start, id.size, 1);
}

/* Returns NULL if no record has the id. */
static void *index_find(SmtGtfsIndex *index, SmtText id)
{
    if (index->latest && smt_gtfs_compare_ids(index->latest, &id) == 0)
        return index->latest;

    index->latest = smt_map_find(&index->by_id, hash_id(id), has_id, &id);
    return index->latest;
}

/*
 * Returns the record with the id, and adds a zeroed record if there is none. The record holds its
 * own copy of the id, which is aligned and followed by a NUL.
 */
static void *index_add(SmtGtfsIndex *index, SmtText id, size_t record_size)
{
    SmtHost *host = index->records.host;

    if (index_find(index, id))
        return index->latest;

    SmtText *record = smt_allocate(host, 1, record_size + id.size + 1);
    if (!record || !smt_array_push(&index->records, record)) {
        smt_free(host, record);
        return NULL;
    }
    *record = (SmtText){memcpy((char *)record + record_size, id.start, id.size), id.size};
    return smt_map_add(&index->by_id, hash_id(id), record) ? record : NULL;
}

static void index_free(SmtGtfsIndex *index)
{
    smt_map_free(&index->by_id);
    for (size_t i = 0; i < index->records.count; i++)
        smt_free(index->records.host, index->records.items[i]);
    smt_array_free(&index->records);
}

static bool refuse(SmtGtfsFeed *feed, const char *column, SmtText value, const char *problem)
{
    return smt_fail(feed->host, SMT_ERROR_MALFORMED, NULL, "%s \"%.*s\" %s", column,
                    SMT_SHOWN(value), problem);
}

/* Text must be valid UTF-8, because psql would let a broken character swallow the next quote. */
static bool check_text(SmtGtfsFeed *feed, SmtText text)
{
    if (memchr(text.start, '\0', text.size))
        return smt_fail(feed->host, SMT_ERROR_MALFORMED, NULL, "a cell holds a NUL byte");
    return mbstowcs(NULL, text.start, 0) != (size_t)-1 ||
           smt_fail(feed->host, SMT_ERROR_ARGUMENT, "Save the file as UTF-8, as GTFS requires.",
                    "the text is not valid UTF-8");
}

static bool intern_text(SmtGtfsFeed *feed, SmtText text, const SmtText **interned)
{
    *interned = NULL;
    if (text.size > 0 && check_text(feed, text))
        *interned = index_add(&feed->texts, text, sizeof **interned);
    return text.size == 0 || *interned;
}

/* Adds a copy of a record to an index. Fails if the id is empty or already there. */
static bool add_record(SmtGtfsFeed *feed, SmtGtfsIndex *index, const char *column,
                       const void *record, size_t size)
{
    SmtText id = *(const SmtText *)record;

    if (id.size == 0 || index_find(index, id))
        return refuse(feed, column, id, id.size == 0 ? "is empty" : "is there already");

    SmtText *copy = check_text(feed, id) ? index_add(index, id, size) : NULL;
    if (copy)
        memcpy(copy + 1, (const SmtText *)record + 1, size - sizeof id);
    return copy;
}

static bool optional_number(SmtGtfsFeed *feed, const char *column, SmtText text, uint32_t *number)
{
    *number = SMT_GTFS_NONE;
    return text.size == 0 || smt_gtfs_number(feed->host, column, text, number);
}

static bool parse_position(SmtGtfsFeed *feed, SmtText lon, SmtText lat, SmtFix *position)
{
    if (smt_parse_position(feed->host, lon, lat, position) &&
        (position->lon != 0 || position->lat != 0 ||
         smt_fail(feed->host, SMT_ERROR_MALFORMED, NULL, "the position is (0, 0)")))
        return true;
    feed->host->status = SMT_ERROR_MALFORMED;
    feed->host->hint = NULL; /* The hint for a bad position does not apply to a feed. */
    return false;
}

static bool handle_route(void *context, const SmtText *cells)
{
    SmtGtfsFeed *feed = context;
    SmtGtfsRoute route = {.id = cells[0], .number = feed->routes.records.count};

    return intern_text(feed, cells[1], &route.agency) &&
           intern_text(feed, cells[2], &route.short_name) &&
           intern_text(feed, cells[3], &route.long_name) &&
           intern_text(feed, cells[4], &route.color) &&
           optional_number(feed, "route_type", cells[5], &route.type) &&
           add_record(feed, &feed->routes, "route_id", &route, sizeof route);
}

static bool handle_stop(void *context, const SmtText *cells)
{
    SmtGtfsFeed *feed = context;
    SmtGtfsStop stop = {.id = cells[0]};

    /* A stop without a position is skipped, as GTFS allows that for points inside a station. */
    if (cells[1].size == 0 && cells[2].size == 0)
        return true;
    return parse_position(feed, cells[1], cells[2], &stop.position) &&
           intern_text(feed, cells[3], &stop.name) &&
           add_record(feed, &feed->stops, "stop_id", &stop, sizeof stop);
}

static bool handle_shape_point(void *context, const SmtText *cells)
{
    SmtGtfsFeed *feed = context;
    SmtGtfsShape *shape = index_add(&feed->shapes, cells[0], sizeof *shape);
    SmtFix point;
    uint32_t sequence;

    if (!shape || (feed->reader->is_second_pass && !shape->is_wanted))
        return shape;
    if (!check_text(feed, cells[0]) || !parse_position(feed, cells[1], cells[2], &point) ||
        !smt_gtfs_number(feed->host, "shape_pt_sequence", cells[3], &sequence))
        return false;
    point.time = sequence;
    if (!feed->reader->is_second_pass) {
        if (shape->point_count == 0 || smt_fix_compare(&point, &shape->first) < 0)
            shape->first = point;
        if (shape->point_count == 0 || smt_fix_compare(&point, &shape->last) > 0)
            shape->last = point;
        shape->point_count++;
        return true;
    }
    shape->points.host = feed->host;
    return smt_array_push(&shape->points, point);
}

#define WEEK 7

typedef struct {
    SmtText id;
    int64_t first, last; /* the first and last dates, in days since 1970 */
    bool runs[WEEK];     /* whether the service runs on each day of the week, from Monday */
    int64_t days;
} Service;

static bool parse_day(SmtHost *host, SmtText text, int64_t *day)
{
    struct tm date = {0};

    if (text.size != strlen("YYYYMMDD") ||
        strptime(text.start, "%Y%m%d", &date) != text.start + text.size)
        return smt_fail(host, SMT_ERROR_MALFORMED, NULL, "date \"%.*s\" is not YYYYMMDD",
                        SMT_SHOWN(text));
    *day = timegm(&date) / SMT_SECONDS_PER_DAY;
    return true;
}

/* Returns whether calendar.txt runs the service on a day. Day 0, 1970-01-01, was a Thursday. */
static bool is_regular(const Service *service, int64_t day)
{
    return day >= service->first && day <= service->last &&
           service->runs[(day % WEEK + WEEK + 3) % WEEK];
}

static bool handle_calendar(void *context, const SmtText *cells)
{
    SmtGtfsFeed *feed = context;
    Service week = {0};

    if (!parse_day(feed->host, cells[1], &week.first) ||
        !parse_day(feed->host, cells[2], &week.last))
        return false;
    for (size_t i = 0; i < WEEK; i++) {
        uint32_t runs;

        if (!smt_gtfs_number(feed->host, "a weekday's", cells[3 + i], &runs))
            return false;
        week.runs[i] = runs > 0;
    }
    for (int64_t day = week.first; day < week.first + WEEK; day++)
        week.days += is_regular(&week, day) ? (week.last - day) / WEEK + 1 : 0;

    Service *service = index_add(&feed->services, cells[0], sizeof *service);
    if (service) {
        week.id = service->id;
        *service = week;
    }
    return service;
}

static bool handle_calendar_date(void *context, const SmtText *cells)
{
    SmtGtfsFeed *feed = context;
    int64_t day;
    uint32_t type;

    if (!parse_day(feed->host, cells[1], &day) ||
        !smt_gtfs_number(feed->host, "exception_type", cells[2], &type))
        return false;

    Service *service = index_add(&feed->services, cells[0], sizeof *service);
    if (service)
        service->days += (type == 1) - is_regular(service, day);
    return service;
}

/*
 * Counts the days on which each service runs. Trips are weighted by these, so that a weekday's trip
 * outweighs a holiday's when the most frequent pattern is chosen.
 */
static bool load_calendar(SmtGtfsFeed *feed)
{
    static const SmtGtfsTable weeks = {
        .name = "calendar.txt",
        .columns = {"service_id", "start_date", "end_date", "monday", "tuesday", "wednesday",
                    "thursday", "friday", "saturday", "sunday"},
        .required_columns = 10,
        .handle_row = handle_calendar,
    };
    static const SmtGtfsTable exceptions = {
        .name = "calendar_dates.txt",
        .columns = {"service_id", "date", "exception_type"},
        .required_columns = 3,
        .handle_row = handle_calendar_date,
    };

    return smt_gtfs_read(feed->reader, &weeks, feed) &&
           smt_gtfs_read(feed->reader, &exceptions, feed);
}

/* Returns the number of days on which a service runs, or 1 if the calendar lacks the service. */
static uint32_t service_days(SmtGtfsFeed *feed, SmtText service)
{
    const Service *found = index_find(&feed->services, service);

    feed->unlisted_trips += !found && feed->services.records.count > 0;
    return found ? (uint32_t)SMT_MAX(found->days, 0) : 1;
}

static bool handle_trip(void *context, const SmtText *cells)
{
    SmtGtfsFeed *feed = context;
    SmtGtfsTrip trip = {.id = cells[0],
                        .route = index_find(&feed->routes, cells[1]),
                        .days = service_days(feed, cells[2]),
                        .shape = index_find(&feed->shapes, cells[3])};

    if (!trip.route)
        return refuse(feed, "route_id", cells[1], "is not in routes.txt");
    if (trip.shape && trip.shape->point_count < 2)
        trip.shape = NULL;
    return optional_number(feed, "direction_id", cells[4], &trip.direction) &&
           intern_text(feed, cells[5], &trip.headsign) &&
           add_record(feed, &feed->trips, "trip_id", &trip, sizeof trip);
}

/* Parses HH:MM:SS as seconds. In GTFS, the hours may exceed 24. */
static bool parse_seconds(SmtGtfsFeed *feed, SmtText text, long *seconds)
{
    struct tm rest = {0};
    char *end;
    long hours = strtol(text.start, &end, 10);

    if (end == text.start || hours < 0 || hours > 999 ||
        strptime(end, ":%M:%S", &rest) != text.start + text.size)
        return refuse(feed, "time", text, "is not HH:MM:SS");
    *seconds = hours * 3600 + rest.tm_min * 60 + rest.tm_sec;
    return true;
}

static bool handle_frequency(void *context, const SmtText *cells)
{
    SmtGtfsFeed *feed = context;
    SmtGtfsTrip *trip = index_find(&feed->trips, cells[0]);
    long start = 0, end = 0;
    uint32_t headway;

    if (!trip)
        return refuse(feed, "trip_id", cells[0], "is not in trips.txt");
    if (!parse_seconds(feed, cells[1], &start) || !parse_seconds(feed, cells[2], &end) ||
        !smt_gtfs_number(feed->host, "headway_secs", cells[3], &headway))
        return false;
    if (headway > 0 && end > start)
        trip->departures += (uint32_t)(end - start - 1) / headway + 1;
    return true;
}

static int compare_stop_times(const void *first, const void *second)
{
    const SmtGtfsStopTime *a = first, *b = second;

    return a->sequence != b->sequence ? SMT_COMPARE(a->sequence, b->sequence)
                                      : smt_gtfs_compare_ids(&a->stop->id, &b->stop->id);
}

/* Reduces a trip's stop times to its list of stops, which trips with equal stops share. */
static bool finish_trip(SmtGtfsFeed *feed, SmtGtfsTrip *trip)
{
    SmtGtfsStopArray *list = &feed->stop_list;

    qsort(trip->stop_times, trip->stop_time_count, sizeof *trip->stop_times, compare_stop_times);
    smt_array_clear(list);
    for (size_t i = 0; i < trip->stop_time_count; i++) {
        if (i == 0 || compare_stop_times(&trip->stop_times[i - 1], &trip->stop_times[i]) != 0)
            smt_array_push(list, trip->stop_times[i].stop);
    }
    smt_free(feed->host, trip->stop_times);
    trip->stop_times = NULL;
    if (list->failed || list->count < 2)
        return !list->failed;

    SmtText id = {(const char *)list->items, list->count * sizeof(void *)};
    SmtGtfsStopList *stops = index_add(&feed->stop_lists, id, sizeof *stops);
    if (!stops)
        return false;
    stops->items = (const SmtGtfsStop *const *)stops->id.start;
    stops->count = list->count;
    trip->stops = stops;
    return true;
}

/*
 * A row of GTFS-Flex names a zone or a group of stops. Feeds that follow its draft put that name in
 * stop_id, and are known by their window of time.
 */
static bool is_flex_row(const SmtText *cells)
{
    return cells[3].size > 0 || cells[4].size > 0 || cells[5].size > 0;
}

static bool handle_stop_time(void *context, const SmtText *cells)
{
    SmtGtfsFeed *feed = context;
    SmtGtfsTrip *trip = index_find(&feed->trips, cells[0]);
    SmtGtfsStopTime stop_time = {.stop = index_find(&feed->stops, cells[2])};

    if (!trip)
        return refuse(feed, "trip_id", cells[0], "is not in trips.txt");
    if (!stop_time.stop && is_flex_row(cells)) {
        feed->flex_rows += !feed->reader->is_second_pass;
        return true;
    }
    if (!stop_time.stop)
        return refuse(feed, "stop_id", cells[2], "has no position in stops.txt");
    if (!smt_gtfs_number(feed->host, "stop_sequence", cells[1], &stop_time.sequence))
        return false;
    if (!feed->reader->is_second_pass) {
        trip->stop_time_count++;
        return true;
    }
    if (trip->stop_times_read == trip->stop_time_count)
        return smt_fail(feed->host, SMT_ERROR_ARGUMENT, NULL, "it changed while it was read");
    if (!trip->stop_times)
        trip->stop_times = smt_allocate(feed->host, trip->stop_time_count, sizeof stop_time);
    if (!trip->stop_times)
        return false;
    trip->stop_times[trip->stop_times_read++] = stop_time;
    return trip->stop_times_read < trip->stop_time_count || finish_trip(feed, trip);
}

static const SmtGtfsTable routes = {
    .name = "routes.txt",
    .is_required = true,
    .columns = {"route_id", "agency_id", "route_short_name", "route_long_name", "route_color",
                "route_type"},
    .required_columns = 1,
    .handle_row = handle_route,
};

static const SmtGtfsTable stops = {
    .name = "stops.txt",
    .columns = {"stop_id", "stop_lon", "stop_lat", "stop_name"},
    .required_columns = 3,
    .handle_row = handle_stop,
};

static const SmtGtfsTable shapes = {
    .name = "shapes.txt",
    .columns = {"shape_id", "shape_pt_lon", "shape_pt_lat", "shape_pt_sequence"},
    .required_columns = 4,
    .handle_row = handle_shape_point,
};

static const SmtGtfsTable trips = {
    .name = "trips.txt",
    .is_required = true,
    .columns = {"trip_id", "route_id", "service_id", "shape_id", "direction_id", "trip_headsign"},
    .required_columns = 2,
    .handle_row = handle_trip,
};

static const SmtGtfsTable frequencies = {
    .name = "frequencies.txt",
    .columns = {"trip_id", "start_time", "end_time", "headway_secs"},
    .required_columns = 4,
    .handle_row = handle_frequency,
};

static const SmtGtfsTable stop_times = {
    .name = "stop_times.txt",
    .columns = {"trip_id", "stop_sequence", "stop_id", "location_id", "location_group_id",
                "start_pickup_drop_off_window"},
    .required_columns = 2,
    .handle_row = handle_stop_time,
};

static bool read_again(SmtGtfsFeed *feed, const SmtGtfsTable *table)
{
    feed->reader->is_second_pass = true;
    return smt_gtfs_read(feed->reader, table, feed);
}

bool smt_gtfs_load(SmtGtfsFeed *feed, SmtGtfsReader *reader)
{
    *feed = (SmtGtfsFeed){.host = reader->host, .reader = reader, .stop_list.host = reader->host};
    feed->routes = feed->stops = feed->shapes = feed->services = feed->trips = feed->stop_lists =
        feed->texts = (SmtGtfsIndex){.records.host = reader->host, .by_id.host = reader->host};
    return smt_gtfs_read(reader, &routes, feed) && smt_gtfs_read(reader, &stops, feed) &&
           smt_gtfs_read(reader, &shapes, feed) && load_calendar(feed) &&
           smt_gtfs_read(reader, &trips, feed) && smt_gtfs_read(reader, &frequencies, feed) &&
           smt_gtfs_read(reader, &stop_times, feed) && read_again(feed, &stop_times);
}

bool smt_gtfs_load_shapes(SmtGtfsFeed *feed)
{
    if (!read_again(feed, &shapes))
        return false;
    for (size_t i = 0; i < feed->shapes.records.count; i++) {
        SmtFixArray *points = &((SmtGtfsShape *)feed->shapes.records.items[i])->points;

        if (points->count > 0)
            smt_sort_fixes(points->items, points->count);
    }
    return true;
}

void smt_gtfs_free(SmtGtfsFeed *feed)
{
    for (size_t i = 0; i < feed->shapes.records.count; i++)
        smt_array_free(&((SmtGtfsShape *)feed->shapes.records.items[i])->points);
    for (size_t i = 0; i < feed->trips.records.count; i++)
        smt_free(feed->host, ((SmtGtfsTrip *)feed->trips.records.items[i])->stop_times);
    index_free(&feed->routes);
    index_free(&feed->stops);
    index_free(&feed->shapes);
    index_free(&feed->services);
    index_free(&feed->trips);
    index_free(&feed->stop_lists);
    index_free(&feed->texts);
    smt_array_free(&feed->stop_list);
}
