/*
 * EDR by Myers's bit-parallel edit distance. The fixes of a are the table's rows, and those of b
 * its columns, which are taken in strips of 64. Neighbouring cells differ by one at most, so only
 * those differences are kept.
 *
 * A strip visits only the rows that the band reaches. Cells beyond them count as one more than
 * their neighbour, which is the cost of a real path, and no cheaper than the band's own edge.
 */
#include "core/measure/measure.h"

typedef struct {
    SmtHost *host;
    const SmtKernel *kernel;
    SmtLeeway leeway;
    int64_t rows;
    SmtBoxGroup *reaches;
    int8_t *steps; /* down the right edge of the latest strip, into each row */
} Table;

typedef struct {
    SmtPointGroup points;
    uint32_t width;
    int64_t first_column;
    uint64_t rises; /* the columns of the latest row that are one more than their left neighbour */
    uint64_t falls;
} Strip;

static bool load_rows(Table *table, SmtTrace *trace, double epsilon)
{
    size_t rows = trace->fix_count;
    SmtCursor cursor = {.trace = trace};

    table->reaches = smt_allocate(table->host, rows / SMT_GROUP_SIZE + 1, sizeof *table->reaches);
    table->steps = table->reaches ? smt_allocate(table->host, rows + 1, 1) : NULL;
    if (!table->steps)
        return false;
    for (uint32_t row = 0; row < rows && smt_cursor_next(&cursor); row++) {
        SmtExtent reach = smt_reach(cursor.fix.lon, cursor.fix.lat, epsilon);

        smt_group_set(&table->reaches[row / SMT_GROUP_SIZE], row % SMT_GROUP_SIZE,
                      smt_extent_box(&reach));
        table->steps[row] = 1;
    }
    return !cursor.failed;
}

/* Takes the step down at the strip's left edge, and gives the one at its right. */
static inline int8_t advance_row(Strip *strip, uint64_t matches, int8_t step)
{
    uint64_t fell_in = step < 0;
    uint64_t free_across = matches | strip->falls;
    uint64_t starts = matches | fell_in;
    uint64_t free_down = (((starts & strip->rises) + strip->rises) ^ strip->rises) | starts;
    uint64_t rose = strip->falls | ~(free_down | strip->rises);
    uint64_t fell = strip->rises & free_down;
    uint32_t edge = (strip->width - 1) % SMT_GROUP_SIZE;
    int step_out = (int)(rose >> edge & 1) - (int)(fell >> edge & 1);

    rose = rose << 1 | (step > 0);
    fell = fell << 1 | fell_in;
    strip->rises = fell | ~(free_across | rose);
    strip->falls = rose & free_across;
    return (int8_t)step_out;
}

static void fill_strip(const Table *table, Strip *strip, int64_t row)
{
    SmtLeeway leeway = table->leeway;
    int64_t end = SMT_MIN(table->rows, strip->first_column + strip->width + leeway.behind);
    int8_t *restrict steps = table->steps;
    uint64_t masks[SMT_GROUP_SIZE];

    strip->rises = UINT64_MAX;
    strip->falls = 0;
    while (row < end) {
        int64_t base = row - row % SMT_GROUP_SIZE;

        table->kernel->match(&table->reaches[base / SMT_GROUP_SIZE],
                             smt_bit_range(row - base, end - base), &strip->points, strip->width,
                             masks);
        for (; row < SMT_MIN(end, base + SMT_GROUP_SIZE); row++) {
            int64_t diagonal = row - strip->first_column;
            uint64_t band = smt_bit_range(diagonal - leeway.behind, diagonal + leeway.ahead + 1);

            steps[row] = advance_row(strip, masks[row - base] & band, steps[row]);
        }
    }
}

static bool fill_table(const Table *table, SmtTrace *trace, uint32_t *edits)
{
    SmtCursor cursor = {.trace = trace};
    Strip strip = {0};
    int64_t row = 0;
    int64_t corner = 0; /* the cell above that row, left of the strip */

    for (;; strip.first_column += strip.width) {
        for (strip.width = 0; strip.width < SMT_GROUP_SIZE && smt_cursor_next(&cursor);
             strip.width++) {
            strip.points.lon[strip.width] = cursor.fix.lon;
            strip.points.lat[strip.width] = cursor.fix.lat;
        }
        if (cursor.failed || !smt_proceed(table->host))
            return false;
        if (strip.width == 0)
            break;
        for (; row < SMT_MIN(table->rows, strip.first_column - table->leeway.ahead); row++)
            corner += table->steps[row];
        fill_strip(table, &strip, row);
        corner += strip.width;
    }
    for (; row < table->rows; row++)
        corner += table->steps[row];
    *edits = (uint32_t)corner;
    return true;
}

bool smt_edr(const SmtSequences *pair, double epsilon, const SmtKernel *kernel, uint32_t *edits)
{
    Table table = {.host = pair->a->host,
                   .kernel = kernel,
                   .leeway = smt_leeway(pair),
                   .rows = pair->a->fix_count};
    bool done = smt_check_epsilon(table.host, epsilon) && load_rows(&table, pair->a, epsilon) &&
                fill_table(&table, pair->b, edits);

    smt_free(table.host, table.reaches);
    smt_free(table.host, table.steps);
    return done;
}
