/* The riders along the route, and under them those who join and leave. */
#include "pg/load/page.h"

#include <math.h>

#define LEFT 40
#define RIGHT 16
#define TOP 24
#define BOTTOM 26
#define BETWEEN 44

typedef struct {
    StringInfo html;
    const SmtProfile *profile;
    int width;
    double start; /* metres */
    double length;
} Chart;

static double x_of(const Chart *chart, double metres)
{
    return LEFT + (metres - chart->start) / chart->length * (chart->width - LEFT - RIGHT);
}

static void put_level(const Chart *chart, double y, double value)
{
    appendStringInfo(chart->html,
                     "<path class='%s' d='M%d %.1fH%d'/>"
                     "<text x='%d' y='%.1f' text-anchor='end'>%.0f</text>\n",
                     value == 0 ? "axis" : "grid", LEFT, y, chart->width - RIGHT, LEFT - 7, y + 4,
                     value);
}

static void put_bar(const Chart *chart, const SmtStretch *stretch, const char *shade, double x,
                    double width, double base, double rise)
{
    appendStringInfo(
        chart->html, "<rect class='%s' x='%.1f' y='%.1f' width='%.1f' height='%.1f'>%s</rect>\n",
        shade, x, fmin(base, base - rise), width, fabs(rise), smt_tooltip(chart->profile, stretch));
}

static double bar_width(const Chart *chart, const SmtStretch *stretch)
{
    double width = x_of(chart, stretch->to_metres) - x_of(chart, stretch->from_metres);

    return width > 4 ? width - 1 : width;
}

/* A withheld bar is an outline, as high as it could be. */
static void put_riders(const Chart *chart, double top, double base)
{
    const SmtProfile *profile = chart->profile;
    double most = fmax(fmax(profile->busiest->riders, profile->min_group - 1), 1);
    double step = smt_round_step(fmax(most / 7, 1));
    int levels = (int)ceil(most / step);
    double unit = (base - top) / (levels * step);

    appendStringInfo(chart->html, "<text class='name' x='%d' y='%.1f'>Riding</text>", LEFT,
                     top - 10);
    if (profile->min_group > 1)
        appendStringInfo(chart->html,
                         "<text x='%d' y='%.1f' text-anchor='end'>dotted: under %d</text>",
                         chart->width - RIGHT, top - 10, profile->min_group);
    for (int level = 0; level <= levels; level++)
        put_level(chart, base - level * step * unit, level * step);
    for (int i = 0; i < profile->count; i++) {
        const SmtStretch *stretch = &profile->stretches[i];

        put_bar(chart, stretch,
                stretch->riders == SMT_WITHHELD ? "withheld" : smt_shade(profile, stretch),
                x_of(chart, stretch->from_metres), bar_width(chart, stretch), base,
                unit *
                    (stretch->riders == SMT_WITHHELD ? profile->min_group - 1 : stretch->riders));
    }
}

static void put_changes(const Chart *chart, double top, double bottom)
{
    const SmtProfile *profile = chart->profile;
    double base = (top + bottom) / 2;
    double most = 1;

    for (int i = 0; i < profile->count; i++)
        most = fmax(most, Max(profile->stretches[i].joining, profile->stretches[i].leaving));
    most = ceil(most / smt_round_step(fmax(most / 5, 1))) * smt_round_step(fmax(most / 5, 1));
    appendStringInfo(
        chart->html,
        "<text class='name' x='%d' y='%.1f'><tspan class='joining'>Joining &#9650;</tspan>"
        "<tspan class='leaving' dx='14'>Leaving &#9660;</tspan></text>",
        LEFT, top - 10);
    put_level(chart, top, most);
    put_level(chart, bottom, most);
    for (int i = 0; i < profile->count; i++) {
        const SmtStretch *stretch = &profile->stretches[i];
        double x = x_of(chart, stretch->from_metres);

        if (stretch->joining > 0)
            put_bar(chart, stretch, "joining", x, bar_width(chart, stretch), base,
                    stretch->joining / most * (base - top));
        if (stretch->leaving > 0)
            put_bar(chart, stretch, "leaving", x, bar_width(chart, stretch), base,
                    stretch->leaving / most * (top - base));
    }
    put_level(chart, base, 0);
}

static void put_distances(const Chart *chart, double y)
{
    double step = smt_round_step(fmax(chart->length / 10, 1));

    for (int i = 0; i <= 10; i++) {
        double at = (ceil(chart->start / step) + i) * step;

        if (at <= chart->start + chart->length)
            appendStringInfo(chart->html,
                             "<text x='%.1f' y='%.1f' text-anchor='middle'>%g%s</text>",
                             x_of(chart, at), y, at / 1000, i == 0 ? " km" : "");
    }
}

void smt_draw_profile(StringInfo html, const SmtProfile *profile, int width, int height)
{
    double start = profile->stretches->from_metres;
    Chart chart = {html, profile, width, start,
                   fmax(profile->stretches[profile->count - 1].to_metres - start, 1)};
    double divide = TOP + (height - TOP - BOTTOM - BETWEEN) * 0.6;

    appendStringInfo(html,
                     "<svg class='profile' viewBox='0 0 %d %d' role='img' "
                     "aria-label='Riders, and those who join and leave, along the route'>\n",
                     width, height);
    put_riders(&chart, TOP, divide);
    put_changes(&chart, divide + BETWEEN, height - BOTTOM);
    put_distances(&chart, height - 6);
    appendStringInfoString(html, "</svg>\n");
}
