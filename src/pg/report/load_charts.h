/*
 * Draws the load page's map and chart, and formats the counts and names that its table also shows.
 */
#ifndef SMT_PG_REPORT_LOAD_CHARTS_H
#define SMT_PG_REPORT_LOAD_CHARTS_H

#include "pg/compat.h"

#include "core/geo/fix.h"
#include "pg/report/map.h"

#define SMT_WITHHELD (-1)

typedef struct {
    double from_metres;
    double to_metres;
    const char *from_stop; /* the stops' names in UTF-8, or NULL */
    const char *to_stop;
    int riders; /* riders, joining and leaving may each be SMT_WITHHELD */
    int joining;
    int leaving;
    const SmtFix *points;
    size_t point_count;
} SmtStretch;

/* A route's load, as read from the rows of route_load. It has at least one stretch. */
typedef struct {
    const SmtStretch *stretches;
    int count;
    const SmtStretch *busiest;
    int min_group;
    int64 shade_step; /* each shade of colour covers a range of this many riders */

    int answered;
    int count_only;
    int declined;
    int timed_out;
    int offline;
} SmtProfile;

/* These return markup for a number of riders, a number who join or leave, and a stretch's name. */
const char *smt_riders_html(const SmtProfile *profile, int count);
const char *smt_change_html(int count);
const char *smt_stretch_name_html(const SmtStretch *stretch);

/* Returns true if the route's extent suits an upright map better than a wide one. */
bool smt_map_is_tall(const SmtProfile *profile);

/* These return an SVG element of the given size in pixels. */
const char *smt_draw_map(const SmtProfile *profile, int width, int height);
const char *smt_draw_profile(const SmtProfile *profile, int width, int height);

#endif
