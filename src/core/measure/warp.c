/*
 * DTW and ERP. Cell (i, j) of their table is the distance between the first i fixes of a and the
 * first j of b. The cells with one i + j do not depend on each other, so the table is filled by
 * such diagonals, in loops that vectorise without reordering any sum.
 */
#include <math.h>

#include "core/measure/measure.h"
#include "core/measure/space.h"

#define CELLS_BETWEEN_POLLS 65536

typedef enum {
    DTW,
    DTW_OF_SQUARES,
    ERP
} Measure;

/* Four arrays in the block of x, with a spare entry for the empty prefix. */
typedef struct {
    double *x;
    double *y;
    double *z;
    double *to_gap;
} Points;

/* Along a diagonal j falls as i rises, so b is kept backwards: its fix j is at count - j. */
static bool load_points(Points *points, SmtTrace *trace, SmtVector gap, bool backwards)
{
    size_t size = (size_t)trace->fix_count + 1;
    double *block = smt_allocate(trace->host, 4 * size, sizeof *block);
    SmtCursor cursor = {.trace = trace};

    if (!block)
        return false;
    *points = (Points){block, block + size, block + 2 * size, block + 3 * size};
    for (size_t number = 1; number < size && smt_cursor_next(&cursor); number++) {
        size_t at = backwards ? size - 1 - number : number;
        SmtVector point = smt_vector(&cursor.fix);
        SmtVector step = {point.x - gap.x, point.y - gap.y, point.z - gap.z};

        points->x[at] = point.x;
        points->y[at] = point.y;
        points->z[at] = point.z;
        points->to_gap[at] = sqrt(step.x * step.x + step.y * step.y + step.z * step.z);
    }
    return !cursor.failed;
}

static inline Points points_from(Points points, int64_t first)
{
    return (Points){points.x + first, points.y + first, points.z + first, points.to_gap + first};
}

static inline double squared_distance(Points a, Points b, int64_t at)
{
    double x = a.x[at] - b.x[at];
    double y = a.y[at] - b.y[at];
    double z = a.z[at] - b.z[at];

    return x * x + y * y + z * z;
}

static inline double least(double a, double b, double c)
{
    double lesser = a < b ? a : b;

    return lesser < c ? lesser : c;
}

/* All three diagonals are indexed by i. */
static void fill_diagonal(Measure measure, Points a, Points b, int64_t count,
                          const double *before_last, const double *last, double *restrict cells)
{
    switch (measure) {
    case DTW:
        for (int64_t i = 0; i < count; i++)
            cells[i] =
                sqrt(squared_distance(a, b, i)) + least(before_last[i - 1], last[i - 1], last[i]);
        break;
    case DTW_OF_SQUARES:
        for (int64_t i = 0; i < count; i++)
            cells[i] = squared_distance(a, b, i) + least(before_last[i - 1], last[i - 1], last[i]);
        break;
    case ERP:
        for (int64_t i = 0; i < count; i++)
            cells[i] = least(before_last[i - 1] + sqrt(squared_distance(a, b, i)),
                             last[i - 1] + a.to_gap[i], last[i] + b.to_gap[i]);
        break;
    }
}

static bool fill_table(const SmtSequences *pair, Measure measure, Points a, Points b,
                       double *result)
{
    SmtHost *host = pair->a->host;
    SmtLeeway leeway = smt_leeway(pair);
    int64_t rows = pair->a->fix_count;
    int64_t columns = pair->b->fix_count;
    int64_t shortest_prefix = measure == ERP ? 0 : 1;
    size_t size = (size_t)rows + 3; /* for i from -1 to rows + 1 */
    double *block = smt_allocate(host, 3 * size, sizeof *block);

    if (!block)
        return false;
    for (size_t i = 0; i < 3 * size; i++)
        block[i] = INFINITY;

    double *before_last = block + 1;
    double *last = before_last + size;
    double *cells = last + size;
    int64_t unpolled = 0;
    bool going = true;

    last[0] = 0;
    for (int64_t sum = 1; going && sum <= rows + columns; sum++) {
        int64_t first =
            SMT_MAX(SMT_MAX(shortest_prefix, sum - columns), (sum - leeway.ahead + 1) / 2);
        int64_t end = SMT_MIN(SMT_MIN(rows, sum - shortest_prefix), (sum + leeway.behind) / 2) + 1;
        double *spent = before_last;

        fill_diagonal(measure, points_from(a, first), points_from(b, columns - sum + first),
                      end - first, before_last + first, last + first, cells + first);

        /* Each end moves by one at most, so later diagonals read no further than this. */
        cells[first - 1] = cells[end] = INFINITY;
        before_last = last;
        last = cells;
        cells = spent;
        unpolled += end - first + 1;
        if (unpolled >= CELLS_BETWEEN_POLLS) {
            unpolled = 0;
            going = smt_proceed(host);
        }
    }
    *result = last[rows];
    smt_free(host, block);
    return going;
}

static bool warp(const SmtSequences *pair, Measure measure, SmtVector gap, double *result)
{
    Points a = {0};
    Points b = {0};
    bool done = load_points(&a, pair->a, gap, false) && load_points(&b, pair->b, gap, true) &&
                fill_table(pair, measure, a, b, result);

    smt_free(pair->a->host, a.x);
    smt_free(pair->b->host, b.x);
    return done;
}

bool smt_dtw(const SmtSequences *pair, bool root_of_squares, double *metres)
{
    if (pair->a->fix_count == 0 || pair->b->fix_count == 0) {
        *metres = pair->a->fix_count == pair->b->fix_count ? 0 : INFINITY;
        return true;
    }
    if (!warp(pair, root_of_squares ? DTW_OF_SQUARES : DTW, (SmtVector){0}, metres))
        return false;
    if (root_of_squares)
        *metres = sqrt(*metres);
    return true;
}

bool smt_erp(const SmtSequences *pair, const SmtFix *gap, double *metres)
{
    return warp(pair, ERP, gap ? smt_vector(gap) : (SmtVector){0}, metres);
}
