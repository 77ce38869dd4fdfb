/* The route, coloured by its load, with north at the top. */
#include "pg/load/page.h"

#include <math.h>

#include "miscadmin.h"

#include "core/geo/sphere.h"

#define MARGIN 52
#define MOST_MARKERS 10

typedef struct {
    double x;
    double y;
} Spot;

/* From metres east and south of the route's start to pixels. */
typedef struct {
    SmtFix origin;
    double lon_ratio;
    Spot least;
    Spot size;
    double scale;
    Spot shift;
    int width;
} Projection;

static Spot in_metres(const Projection *projection, const SmtFix *point)
{
    return (Spot){(double)smt_lon_step(projection->origin.lon, point->lon) * projection->lon_ratio *
                      SMT_METRES_PER_UNIT,
                  ((double)projection->origin.lat - point->lat) * SMT_METRES_PER_UNIT};
}

static Spot project(const Projection *projection, const SmtFix *point)
{
    Spot metres = in_metres(projection, point);

    return (Spot){(metres.x - projection->least.x) * projection->scale + projection->shift.x,
                  (metres.y - projection->least.y) * projection->scale + projection->shift.y};
}

static Projection measure(const SmtProfile *profile)
{
    int32 lat = profile->stretches[profile->count / 2].points->lat;
    Projection projection = {*profile->stretches->points,
                             smt_widest_ratio((SmtBox){0, 0, lat, lat})};
    Spot most = {0, 0};

    for (int i = 0; i < profile->count; i++) {
        for (size_t j = 0; j < profile->stretches[i].point_count; j++) {
            Spot spot = in_metres(&projection, &profile->stretches[i].points[j]);

            projection.least =
                (Spot){fmin(projection.least.x, spot.x), fmin(projection.least.y, spot.y)};
            most = (Spot){fmax(most.x, spot.x), fmax(most.y, spot.y)};
        }
    }
    projection.size =
        (Spot){fmax(most.x - projection.least.x, 1), fmax(most.y - projection.least.y, 1)};
    return projection;
}

bool smt_map_is_tall(const SmtProfile *profile)
{
    Spot size = measure(profile).size;

    return size.y > 0.55 * size.x;
}

/* Points that fall within a pixel of the one before are left out. */
static void put_path(StringInfo html, const Projection *projection, const SmtStretch *stretch)
{
    Spot last = {0, 0};

    for (size_t i = 0; i < stretch->point_count; i++) {
        Spot spot = project(projection, &stretch->points[i]);

        if (i > 0 && i + 1 < stretch->point_count && hypot(spot.x - last.x, spot.y - last.y) < 1)
            continue;
        appendStringInfo(html, "%c%.1f %.1f", i == 0 ? 'M' : 'L', spot.x, spot.y);
        last = spot;
        CHECK_FOR_INTERRUPTS();
    }
}

/* It leans toward the middle, so that a long name stays on the map. */
static void put_end(StringInfo html, const Projection *projection, Spot spot, bool is_above,
                    const char *word, const char *stop)
{
    double across = spot.x / projection->width;

    appendStringInfo(html,
                     "<circle class='end' cx='%.1f' cy='%.1f' r='7'/>"
                     "<text class='name' x='%.1f' y='%.1f' text-anchor='%s'>%s%s%s</text>\n",
                     spot.x, spot.y,
                     spot.x + (across < 0.35   ? -10
                               : across > 0.65 ? 10
                                               : 0),
                     spot.y + (is_above ? -15 : 25),
                     across < 0.35   ? "start"
                     : across > 0.65 ? "end"
                                     : "middle",
                     word, stop ? ": " : "", stop ? smt_shortened(stop, 24) : "");
}

/* Of eight places around a marker, the one where a label of some 40 by 12 is clearest of the route.
 */
static Spot place_label(const Projection *projection, const SmtProfile *profile, Spot marker)
{
    Spot best = marker;
    double most_room = -1;

    for (int turn = 0; turn < 8; turn++) {
        Spot label = {marker.x + 32 * cos(turn * M_PI / 4), marker.y + 19 * sin(turn * M_PI / 4)};
        double room = INFINITY;

        for (int i = 0; i < profile->count; i++) {
            for (size_t j = 0; j < profile->stretches[i].point_count; j++) {
                Spot spot = project(projection, &profile->stretches[i].points[j]);

                room = fmin(room, fmax(fabs(spot.x - label.x) - 20, fabs(spot.y - label.y) - 6));
            }
            CHECK_FOR_INTERRUPTS();
        }
        if (room > most_room) {
            most_room = room;
            best = label;
        }
    }
    return best;
}

static bool is_at_an_end(const Projection *projection, const SmtProfile *profile, Spot spot)
{
    const SmtStretch *last = &profile->stretches[profile->count - 1];
    Spot start = project(projection, profile->stretches->points);
    Spot end = project(projection, &last->points[last->point_count - 1]);

    return fmin(hypot(spot.x - start.x, spot.y - start.y), hypot(spot.x - end.x, spot.y - end.y)) <
           45;
}

/* The same kilometres as under the profile. */
static void put_markers(StringInfo html, const Projection *projection, const SmtProfile *profile)
{
    double start = profile->stretches->from_metres;
    double end = profile->stretches[profile->count - 1].to_metres;
    double step = smt_round_step(fmax((end - start) / MOST_MARKERS, 1));
    const SmtStretch *stretch = profile->stretches;

    for (int i = 1; i <= MOST_MARKERS; i++) {
        double at = (floor(start / step) + i) * step;

        if (at > end - step / 4)
            break;
        while (stretch->to_metres < at)
            stretch++;

        double share = (at - stretch->from_metres) / (stretch->to_metres - stretch->from_metres);
        Spot spot =
            project(projection, &stretch->points[(size_t)round(
                                    fmin(fmax(share, 0), 1) * (double)(stretch->point_count - 1))]);
        if (is_at_an_end(projection, profile, spot))
            continue;

        Spot label = place_label(projection, profile, spot);
        appendStringInfo(html,
                         "<circle class='dot' cx='%.1f' cy='%.1f' r='2.5'/>"
                         "<text x='%.1f' y='%.1f' text-anchor='middle'>%g km</text>\n",
                         spot.x, spot.y, label.x, label.y + 4, at / 1000);
    }
}

static void put_scale(StringInfo html, const Projection *projection, int height)
{
    double metres = smt_round_step(45 / projection->scale);

    appendStringInfo(html,
                     "<path class='axis' d='M16 %dv5h%.1fv-5'/><text x='%.1f' y='%d'>%g %s</text>"
                     "<path class='axis' d='M%d 46v-18m-4 6l4 -6l4 6'/>"
                     "<text x='%d' y='22' text-anchor='middle'>N</text>\n",
                     height - 17, metres * projection->scale, 22 + metres * projection->scale,
                     height - 11, metres < 1000 ? metres : metres / 1000,
                     metres < 1000 ? "m" : "km", projection->width - 20, projection->width - 20);
}

void smt_draw_map(StringInfo html, const SmtProfile *profile, int width, int height)
{
    Projection projection = measure(profile);
    const SmtStretch *first = profile->stretches;
    const SmtStretch *last = first + profile->count - 1;

    projection.width = width;
    projection.scale =
        fmin((width - 2 * MARGIN) / projection.size.x, (height - 2 * MARGIN) / projection.size.y);
    projection.shift = (Spot){(width - projection.size.x * projection.scale) / 2,
                              (height - projection.size.y * projection.scale) / 2};
    appendStringInfo(html,
                     "<svg class='map' viewBox='0 0 %d %d' role='img' "
                     "aria-label='The route, coloured by its riders'>\n",
                     width, height);
    for (const SmtStretch *stretch = first; stretch <= last; stretch++) {
        appendStringInfo(html, "<path class='%s' d='", smt_shade(profile, stretch));
        put_path(html, &projection, stretch);
        appendStringInfo(html, "'>%s</path>\n", smt_tooltip(profile, stretch));
    }
    put_markers(html, &projection, profile);

    Spot start = project(&projection, first->points);
    Spot end = project(&projection, &last->points[last->point_count - 1]);
    put_end(html, &projection, start, start.y <= end.y, "Start", first->from_stop);
    put_end(html, &projection, end, start.y > end.y, "End", last->to_stop);
    put_scale(html, &projection, height);
    appendStringInfoString(html, "</svg>\n");
}
