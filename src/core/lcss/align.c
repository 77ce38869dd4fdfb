/* Both searches are branch and bound: trying every start or offset would cost a pass for each. */
#include "core/lcss/align.h"

typedef struct {
    int64_t first;
    int64_t last;
} Range;

static bool run_lap(SmtMatcher *matcher, int64_t start, SmtDirection direction, SmtChain *chain,
                    SmtAlignment *best)
{
    SmtRegion lap = smt_whole_region(matcher);

    lap.first_row += start;
    lap.end_row += start;
    *chain = smt_chain_start(matcher, &lap, direction);
    if (!smt_chain_run(chain))
        return false;
    if (chain->length > best->length)
        *best = (SmtAlignment){lap, chain->length};
    return true;
}

/*
 * Let H(x, y) be the longest chain in rows x to y - 1, and m the rows in a lap. H is submodular,
 * so for a start r between a and b,
 *
 *     H(r, r + m) <= H(r, a + m) + H(b, r + m) - H(b, a + m).
 *
 * The carries of one backward pass from a + m and one forward pass from b hold all these terms.
 */
static bool narrow_starts(SmtMatcher *matcher, Range starts, SmtBuffer *open, SmtAlignment *best)
{
    SmtChain backward;
    SmtChain forward;

    if (!run_lap(matcher, starts.first, SMT_BACKWARD, &backward, best) ||
        !run_lap(matcher, starts.last, SMT_FORWARD, &forward, best))
        return false;

    int64_t rows = matcher->rows;
    uint32_t bound = backward.length;
    uint32_t peak = best->length;
    Range below = {-1, -1}; /* the promising starts up to the most promising one */
    int64_t last = -1;
    for (int64_t start = starts.first + 1; start < starts.last; start++) {
        bound += smt_chain_gain(&forward, rows - 1 - (starts.last - start));
        bound -= smt_chain_gain(&backward, rows - (start - starts.first));
        if (bound <= best->length)
            continue;
        if (below.first < 0)
            below.first = start;
        if (bound > peak) {
            peak = bound;
            below.last = start;
        }
        last = start;
    }
    if (last > below.last)
        smt_put_bytes(open, &(Range){below.last + 1, last}, sizeof(Range));
    if (last >= 0)
        smt_put_bytes(open, &below, sizeof below);
    return !open->failed;
}

bool smt_align_loop(SmtMatcher *matcher, bool quick, SmtAlignment *best)
{
    SmtBuffer open = {.host = matcher->host};
    bool done = narrow_starts(matcher, (Range){0, matcher->rows}, &open, best);

    while (done && open.size > 0 && best->length < matcher->rows) {
        open.size -= sizeof(Range);
        done = narrow_starts(matcher, *(Range *)(open.data + open.size), &open, best);
        if (quick)
            break;
    }
    smt_buffer_free(&open);
    return done;
}

SmtRegion smt_band(const SmtMatcher *matcher, int64_t first, int64_t last)
{
    SmtRegion band = smt_whole_region(matcher);

    band.low = first - matcher->query->delta;
    band.high = last + matcher->query->delta;
    return band;
}

/* The band that joins some offsets' bands has a chain as long as any of theirs. */
static bool bound_offsets(SmtMatcher *matcher, Range offsets, uint32_t *bound)
{
    SmtRegion band = smt_band(matcher, offsets.first, offsets.last);
    SmtChain chain = smt_chain_start(matcher, &band, SMT_FORWARD);
    bool done = smt_chain_run(&chain);

    *bound = chain.length;
    return done;
}

static bool narrow_offsets(SmtMatcher *matcher, Range offsets, uint32_t bound, bool quick,
                           SmtAlignment *best)
{
    if (bound <= best->length)
        return true;
    if (offsets.first == offsets.last) {
        *best = (SmtAlignment){smt_band(matcher, offsets.first, offsets.last), bound};
        return true;
    }

    int64_t middle = offsets.first + (offsets.last - offsets.first) / 2;
    Range halves[2] = {{offsets.first, middle}, {middle + 1, offsets.last}};
    uint32_t bounds[2];
    if (!bound_offsets(matcher, halves[0], &bounds[0]) ||
        !bound_offsets(matcher, halves[1], &bounds[1]))
        return false;

    int better = bounds[1] > bounds[0];
    return narrow_offsets(matcher, halves[better], bounds[better], quick, best) &&
           (quick || narrow_offsets(matcher, halves[!better], bounds[!better], quick, best));
}

bool smt_align_offset(SmtMatcher *matcher, bool quick, SmtAlignment *best)
{
    const SmtChunk *first = (const SmtChunk *)matcher->chunks.data;
    const SmtChunk *last = first + matcher->chunks.size / sizeof *first - 1;
    int64_t delta = matcher->query->delta;
    uint32_t bound;

    /* Past these, a band only loses cells. */
    Range offsets = {first->first_column - (matcher->rows - 1) + delta,
                     last->first_column + last->count - 1 - delta};
    offsets.last = SMT_MAX(offsets.first, offsets.last);
    return bound_offsets(matcher, offsets, &bound) &&
           narrow_offsets(matcher, offsets, bound, quick, best);
}
