#include "core/privacy/conceal.h"

#include <math.h>
#include <stdlib.h>

#include "core/base/array.h"

/*
 * Trip ends are counted in grid cells of at least this size. A trip can start 100 m and one step
 * from where the last one ended, and the two must fall in adjacent cells to count as one place.
 */
#define MIN_CELL_METRES 150

/* A trip end belongs to no place that is more than this many cells' widths away. */
#define PLACE_CELLS 2

#define FREQUENT_ARRIVALS 3
#define MAX_FREQUENT 100

struct SmtEndCell {
    uint64_t key;
    uint32_t arrivals;
    uint32_t departures;
    /* The earliest fix that ends a trip in the cell, or else the earliest that starts one. */
    SmtFix end;
};

/*
 * Returns the key of the grid cell that lies so many rows north and columns east of a fix's cell.
 * Columns span more longitude toward the poles, so that cells stay about square.
 */
static uint64_t cell_key(double radius, const SmtFix *fix, int rows, int columns)
{
    double height = fmax(radius, MIN_CELL_METRES) / SMT_METRES_PER_UNIT;
    double row = floor(((double)fix->lat + SMT_LAT_MAX) / height) + rows;
    int32_t lat = (int32_t)fmin(fmax(row * height - SMT_LAT_MAX, -SMT_LAT_MAX), SMT_LAT_MAX);
    double ratio = fmax(smt_widest_ratio((SmtBox){0, 0, lat, lat}), 0);
    double column = floor(((double)fix->lon + SMT_LON_MAX) * ratio / height) + columns;

    return (uint64_t)radius << 40 | (uint64_t)(row + 1) << 20 | (uint64_t)(column + 1);
}

bool smt_places_add(SmtPlaces *places, SmtTrace *trace)
{
    for (uint32_t i = 0; i < trace->trip_count; i++) {
        SmtTrip trip;
        SmtFix first;
        SmtFix last;

        if (!smt_trace_trip(trace, i, &trip) || !smt_trip_ends(trace, &trip, &first, &last))
            return false;

        SmtEndCell ends[] = {{cell_key(places->radius, &first, 0, 0), 0, 1, first},
                             {cell_key(places->radius, &last, 0, 0), 1, 0, last}};
        smt_array_append(&places->cells, ends, SMT_LENGTH_OF(ends));
    }
    return !places->cells.failed;
}

static int by_key(const void *a, const void *b)
{
    return SMT_COMPARE(((const SmtEndCell *)a)->key, ((const SmtEndCell *)b)->key);
}

static int earliest_arrival_first(const void *a, const void *b)
{
    const SmtEndCell *left = a;
    const SmtEndCell *right = b;

    if (left->key != right->key)
        return by_key(a, b);
    return left->arrivals != right->arrivals ? SMT_COMPARE(right->arrivals, left->arrivals)
                                             : smt_fix_compare(&left->end, &right->end);
}

bool smt_places_finish(SmtPlaces *places)
{
    SmtEndCell *cells = places->cells.items;
    size_t kept = 0;

    if (!smt_sort(places->cells.host, cells, places->cells.count, sizeof *cells,
                  earliest_arrival_first))
        return false;
    for (size_t i = 0; i < places->cells.count; i++) {
        if (kept > 0 && cells[kept - 1].key == cells[i].key) {
            cells[kept - 1].arrivals += cells[i].arrivals;
            cells[kept - 1].departures += cells[i].departures;
        } else {
            cells[kept++] = cells[i];
        }
    }
    places->cells.count = kept;
    return true;
}

/*
 * Returns whether more trips end or start in cell a. Arrivals count double: otherwise a home and
 * the corner where its trips start could take turns as the busiest, which would change the place's
 * key.
 */
static bool is_busier(const SmtEndCell *a, const SmtEndCell *b)
{
    int order = SMT_COMPARE(2 * a->arrivals + a->departures, 2 * b->arrivals + b->departures);

    return order != 0 ? order > 0 : a->key < b->key;
}

/*
 * Returns the cell that stands for a trip end's place. It climbs from the end's cell to busier
 * neighbours within reach until there is none, so the ends scattered around a place all get one.
 */
static SmtEndCell find_place(const SmtPlaces *places, const SmtFix *end)
{
    SmtEndCell best = {cell_key(places->radius, end, 0, 0), 0, 0, *end};
    double reach = PLACE_CELLS * fmax(places->radius, MIN_CELL_METRES);

    for (bool has_moved = places->cells.count > 0; has_moved;) {
        SmtFix here = best.end;

        has_moved = false;
        for (int next = 0; next < 9; next++) {
            SmtEndCell wanted = {.key =
                                     cell_key(places->radius, &here, next / 3 - 1, next % 3 - 1)};
            const SmtEndCell *cell =
                bsearch(&wanted, places->cells.items, places->cells.count, sizeof wanted, by_key);

            if (cell && is_busier(cell, &best) && smt_step_metres(end, &cell->end) <= reach) {
                best = *cell;
                has_moved = true;
            }
        }
    }
    return best;
}

void smt_frequent_places(const SmtPlaces *places, SmtFixArray *frequent)
{
    const SmtEndCell *cells = places->cells.items;
    uint64_t trips = 0;

    for (size_t i = 0; i < places->cells.count; i++)
        trips += cells[i].arrivals;
    for (size_t i = 0; i < places->cells.count; i++) {
        if (cells[i].arrivals >= FREQUENT_ARRIVALS &&
            (uint64_t)cells[i].arrivals * MAX_FREQUENT >= trips)
            smt_array_push(frequent, cells[i].end);
    }
}

/* An offset on a flat map centred on a place. Both axes are in units of latitude. */
typedef struct {
    double east;
    double north;
} Offset;

typedef struct {
    SmtZone place;
    double lon_ratio;
    Offset centre;
    double radius;
    SmtBox box;
} Circle;

typedef SMT_ARRAY(Circle) CircleArray;

/*
 * Returns the circle that hides a trip end or a zone. All the ends at a place get circles with one
 * centre. If each had an offset of its own, an asker could average them. If they had the same
 * offset from their own positions, a known bus stop would reveal it, and with it the home nearby.
 */
static Circle circle_around(const SmtFix *fix, const SmtPlaces *places,
                            const SmtConcealment *concealment)
{
    SmtEndCell cell = find_place(places, fix);
    SmtZone place = {cell.end.lon, cell.end.lat, places->radius};
    uint64_t bits = concealment->draw(concealment->context, cell.key);
    double radius = place.radius / SMT_METRES_PER_UNIT;
    double distance = radius * sqrt((double)(bits >> 32) / UINT32_MAX);
    double angle = 2 * M_PI * (uint32_t)bits / UINT32_MAX;
    double lon_ratio = smt_widest_ratio((SmtBox){0, 0, place.lat, place.lat});
    Offset centre = {distance * cos(angle), distance * sin(angle)};

    /* The radius grows in coarse steps, since an exact one would give the end's distance away. */
    double away = hypot((double)smt_lon_step(place.lon, fix->lon) * lon_ratio - centre.east,
                        (double)fix->lat - place.lat - centre.north);
    double radii = 1 + fmax(ceil(away / radius - 1e-9), 1);
    SmtExtent extent = smt_epsilon_extent(place.lon, place.lat, (radii + 1) * place.radius + 1);

    return (Circle){place, lon_ratio, centre, radii * radius, smt_extent_box(&extent)};
}

static bool touches(const Circle *circle, const SmtFix *from, const SmtFix *to)
{
    Offset start = {(double)smt_lon_step(circle->place.lon, from->lon) * circle->lon_ratio -
                        circle->centre.east,
                    (double)from->lat - circle->place.lat - circle->centre.north};
    Offset step = {(double)smt_lon_step(from->lon, to->lon) * circle->lon_ratio,
                   (double)to->lat - from->lat};
    double length = step.east * step.east + step.north * step.north;
    double along = length > 0 ? -(start.east * step.east + start.north * step.north) / length : 0;

    along = SMT_MIN(SMT_MAX(along, 0), 1);

    Offset nearest = {start.east + along * step.east, start.north + along * step.north};
    return nearest.east * nearest.east + nearest.north * nearest.north <=
           circle->radius * circle->radius;
}

static bool touches_any(const CircleArray *circles, const SmtFix *from, const SmtFix *to)
{
    for (size_t i = 0; i < circles->count; i++) {
        if (touches(circles->items + i, from, to))
            return true;
    }
    return false;
}

static void add_circle(CircleArray *circles, Circle circle)
{
    smt_array_push(circles, circle);
}

/* Collects the circles that are hidden from every trip: the zones, and frequent ends of trips. */
static bool gather_permanent(const SmtConcealment *concealment, CircleArray *circles)
{
    SmtFixArray frequent = {.host = circles->host};

    for (size_t i = 0; i < concealment->zone_count; i++) {
        const SmtZone *zone = &concealment->zones[i];

        add_circle(circles, circle_around(&(SmtFix){0, zone->lon, zone->lat},
                                          &(SmtPlaces){.radius = zone->radius}, concealment));
    }
    smt_frequent_places(&concealment->ends, &frequent);
    for (size_t i = 0; i < frequent.count; i++)
        add_circle(circles, circle_around(frequent.items + i, &concealment->ends, concealment));

    bool gathered = !frequent.failed && !circles->failed;
    smt_array_free(&frequent);
    return gathered;
}

/* Collects the circles that are hidden from the trip at whose first fix the cursor stands. */
static bool gather_circles(const SmtCursor *cursor, SmtConcealment *concealment,
                           const CircleArray *permanent, CircleArray *circles)
{
    const SmtPlaces *ends = &concealment->ends;
    SmtFix first;

    smt_array_clear(circles);
    for (size_t i = 0; i < permanent->count; i++) {
        const Circle *circle = permanent->items + i;

        if (smt_boxes_overlap(circle->box, cursor->trip.summary.box))
            add_circle(circles, *circle);
    }
    if (ends->radius == 0)
        return !circles->failed;

    /*
     * If the previous trip has only just ended, its end is hidden from this trip too. A stray fix
     * during a stay can start a trip far from the phone, so this trip's own start may not hide the
     * stay.
     */
    if (concealment->has_arrived &&
        cursor->fix.time - concealment->arrival.time <= cursor->trace->max_gap)
        add_circle(circles, circle_around(&concealment->arrival, ends, concealment));
    if (!smt_trip_ends(cursor->trace, &cursor->trip, &first, &concealment->arrival))
        return false;
    concealment->has_arrived = true;
    add_circle(circles, circle_around(&first, ends, concealment));
    add_circle(circles, circle_around(&concealment->arrival, ends, concealment));
    return !circles->failed;
}

bool smt_conceal(SmtTrace *history, SmtConcealment *concealment, SmtBuilder *visible)
{
    CircleArray permanent = {.host = history->host};
    CircleArray circles = {.host = history->host};
    SmtCursor cursor = {.trace = history};
    SmtFix previous = {0};
    bool ok = gather_permanent(concealment, &permanent);

    for (; ok && smt_cursor_next(&cursor); previous = cursor.fix) {
        const SmtFix *fix = &cursor.fix;

        ok = !cursor.starts_trip || gather_circles(&cursor, concealment, &permanent, &circles);
        if (cursor.starts_trip || touches_any(&circles, &previous, fix)) {
            smt_builder_cut(visible);
            if (touches_any(&circles, fix, fix))
                continue;
        }
        ok = ok && smt_builder_add(visible, fix);
    }
    smt_array_free(&permanent);
    smt_array_free(&circles);
    return ok && !cursor.failed;
}

bool smt_add_zone_times(SmtTrace *history, const SmtConcealment *concealment, SmtZoneTimes *times)
{
    SmtSpanArray *spans = &times->spans;
    CircleArray zones = {.host = history->host};
    SmtCursor cursor = {.trace = history};
    bool gathered = gather_permanent(concealment, &zones);

    while (gathered && !spans->failed && smt_cursor_next(&cursor)) {
        int64_t time = cursor.fix.time;
        SmtSpan *open = times->is_inside ? spans->items + spans->count - 1 : NULL;
        SmtSpan span = {SMT_MAX(times->latest, time - SMT_DAY), time + SMT_DAY};

        times->is_inside = touches_any(&zones, &cursor.fix, &cursor.fix);
        times->latest = time;
        if (open)
            open->end = times->is_inside ? span.end : SMT_MIN(open->end, time);
        else if (times->is_inside)
            smt_array_push(spans, span);
    }
    smt_array_free(&zones);
    return gathered && !spans->failed && !cursor.failed;
}
