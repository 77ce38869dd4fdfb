#include "core/privacy/conceal.h"

#include <math.h>

/* Places in one cell, of some 3 km, are moved alike: different moves could be averaged away. */
#define CELL_BITS 18

/* On the plane that touches the sphere at the place, in units of latitude. */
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

static uint64_t key_of(SmtZone place)
{
    return (uint64_t)((uint32_t)place.lon >> CELL_BITS) << 48 |
           (uint64_t)((uint32_t)place.lat >> CELL_BITS) << 32 | (uint32_t)place.radius;
}

static Circle circle_around(SmtZone place, const SmtConcealment *concealment)
{
    uint64_t bits = concealment->draw(concealment->context, key_of(place));
    double radius = place.radius / SMT_METRES_PER_UNIT;
    double distance = radius * sqrt((double)(bits >> 32) / UINT32_MAX);
    double angle = 2 * M_PI * (uint32_t)bits / UINT32_MAX;
    SmtExtent reach = smt_reach(place.lon, place.lat, 3 * place.radius + 1);

    return (Circle){place,
                    smt_widest_ratio((SmtBox){0, 0, place.lat, place.lat}),
                    {distance * cos(angle), distance * sin(angle)},
                    2 * radius,
                    smt_extent_box(&reach)};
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

static bool touches_any(const SmtBuffer *circles, const SmtFix *from, const SmtFix *to)
{
    for (size_t i = 0; i < circles->size / sizeof(Circle); i++) {
        if (touches((const Circle *)circles->data + i, from, to))
            return true;
    }
    return false;
}

/* For the trip whose first fix the cursor is at. */
static bool gather_circles(const SmtCursor *cursor, const SmtConcealment *concealment,
                           const Circle *zones, SmtBuffer *circles)
{
    const SmtTrip *trip = &cursor->trip;
    double radius = concealment->trip_ends;
    SmtBlock block;
    SmtColumns last;

    smt_buffer_clear(circles);
    for (size_t i = 0; i < concealment->zone_count; i++) {
        if (smt_boxes_overlap(zones[i].box, trip->summary.box))
            smt_put_bytes(circles, &zones[i], sizeof *zones);
    }
    if (radius > 0) {
        if (!smt_trace_block(cursor->trace, trip, trip->block_count - 1, &block) ||
            !smt_trace_unpack(cursor->trace, &block, &last))
            return false;

        uint32_t end = block.fix_count - 1;
        Circle ends[] = {
            circle_around((SmtZone){cursor->fix.lon, cursor->fix.lat, radius}, concealment),
            circle_around((SmtZone){last.lon[end], last.lat[end], radius}, concealment)};
        smt_put_bytes(circles, ends, sizeof ends);
    }
    return !circles->failed;
}

static bool add_visible(SmtTrace *history, const SmtConcealment *concealment, const Circle *zones,
                        SmtBuilder *builder)
{
    SmtBuffer circles = {.host = history->host};
    SmtCursor cursor = {.trace = history};
    SmtFix previous = {0};
    bool going = true;

    for (; going && smt_cursor_next(&cursor); previous = cursor.fix) {
        const SmtFix *fix = &cursor.fix;

        going = !cursor.starts_trip || gather_circles(&cursor, concealment, zones, &circles);
        if (cursor.starts_trip || touches_any(&circles, &previous, fix)) {
            smt_builder_cut(builder);
            if (touches_any(&circles, fix, fix))
                continue;
        }
        going = going && smt_builder_add(builder, fix);
    }
    smt_buffer_free(&circles);
    return going && !cursor.failed;
}

bool smt_conceal(SmtTrace *history, const SmtConcealment *concealment, SmtBuilder *visible)
{
    Circle *zones = smt_allocate(history->host, concealment->zone_count + 1, sizeof *zones);

    if (!zones)
        return false;
    for (size_t i = 0; i < concealment->zone_count; i++)
        zones[i] = circle_around(concealment->zones[i], concealment);

    bool added = add_visible(history, concealment, zones, visible);
    smt_free(history->host, zones);
    return added;
}
