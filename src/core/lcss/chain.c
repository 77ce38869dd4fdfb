/*
 * A row of the LCSS table rises by 0 or 1 from cell to cell, so 64 cells fit a word, and one
 * addition turns a row into the next (Crochemore et al. 2001, Hyyrö 2004). Here the word spans
 * a chunk of the trip, and each row keeps the carry of its addition for the next chunk. The
 * memory is a bit for each row, and rows that match nothing in a chunk are not visited.
 */
#include "core/lcss/chain.h"

typedef struct {
    int64_t row;
    uint64_t mask;
} Hit;

void smt_chunk_summarise(SmtChunk *chunk)
{
    /* Across the antimeridian this box goes the long way round, which is loose but right. */
    SmtBox box = {INT32_MAX, INT32_MIN, INT32_MAX, INT32_MIN};

    for (uint32_t i = 0; i < chunk->count; i++) {
        box.west = SMT_MIN(box.west, chunk->points.lon[i]);
        box.east = SMT_MAX(box.east, chunk->points.lon[i]);
        box.south = SMT_MIN(box.south, chunk->points.lat[i]);
        box.north = SMT_MAX(box.north, chunk->points.lat[i]);
    }
    chunk->summary = (SmtSummary){box, chunk->time[0], chunk->time[chunk->count - 1]};
}

SmtChain smt_chain_start(SmtMatcher *matcher, const SmtRegion *region, SmtDirection direction)
{
    SmtChain chain = {.matcher = matcher,
                      .region = *region,
                      .direction = direction,
                      .carries = matcher->carries[direction],
                      .carry_start = matcher->rows};

    memset(chain.carries, 0,
           smt_words((uint32_t)(region->end_row - region->first_row)) * sizeof *chain.carries);
    return chain;
}

static uint64_t in_time(const SmtChunk *chunk, int64_t time, int64_t tolerance)
{
    int64_t early = 0;
    int64_t not_late = 0;

    for (uint32_t i = 0; i < chunk->count; i++) {
        early += chunk->time[i] < time - tolerance;
        not_late += chunk->time[i] <= time + tolerance;
    }
    return smt_bit_range(early, not_late);
}

/* Appends the matches of the lap whose first row has this number. */
static bool find_hits(const SmtChain *chain, const SmtChunk *chunk, int64_t lap)
{
    SmtMatcher *matcher = chain->matcher;
    const SmtQuery *query = matcher->query;
    const SmtRegion *region = &chain->region;
    int64_t origin = chunk->first_column;
    uint64_t columns = smt_bit_range(region->first_column - origin,
                                     SMT_MIN(region->end_column - origin, chunk->count));
    SmtRowScan scan = smt_scan_rows(
        matcher, &chunk->summary, SMT_MAX(region->first_row, origin - region->high) - lap,
        SMT_MIN(region->end_row, origin + chunk->count - region->low) - lap);

    while (smt_next_rows(&scan)) {
        uint64_t masks[SMT_GROUP_SIZE];
        Hit hits[SMT_GROUP_SIZE];
        size_t count = 0;

        matcher->kernel->match(&matcher->row_boxes[scan.group], scan.rows, &chunk->points,
                               chunk->count, masks);
        for (const uint64_t *next = masks; scan.rows; scan.rows &= scan.rows - 1) {
            int64_t row = (int64_t)scan.group * 64 + __builtin_ctzll(scan.rows);
            uint64_t mask = *next++ & columns;

            if (query->delta != SMT_UNLIMITED)
                mask &= smt_bit_range(row + region->low - origin, row + region->high - origin + 1);
            if (query->tolerance != SMT_UNLIMITED && mask)
                mask &= in_time(chunk, smt_query_points(query)[row].time, query->tolerance);
            hits[count] = (Hit){lap + row - region->first_row, mask};
            count += mask != 0;
        }
        smt_put_bytes(&matcher->hits, hits, count * sizeof *hits);
    }
    return !matcher->hits.failed;
}

static uint64_t reverse_bits(uint64_t bits)
{
    bits = (bits & UINT64_C(0x5555555555555555)) << 1 | (bits >> 1 & UINT64_C(0x5555555555555555));
    bits = (bits & UINT64_C(0x3333333333333333)) << 2 | (bits >> 2 & UINT64_C(0x3333333333333333));
    bits = (bits & UINT64_C(0x0f0f0f0f0f0f0f0f)) << 4 | (bits >> 4 & UINT64_C(0x0f0f0f0f0f0f0f0f));
    return __builtin_bswap64(bits);
}

static void reverse_hits(Hit *hits, size_t count, int64_t rows)
{
    for (size_t i = 0; i < (count + 1) / 2; i++) {
        Hit first = hits[i];
        Hit last = hits[count - 1 - i];

        hits[i] = (Hit){rows - 1 - last.row, reverse_bits(last.mask)};
        hits[count - 1 - i] = (Hit){rows - 1 - first.row, reverse_bits(first.mask)};
    }
}

/* Rows without a match: each carry among them cancels the chunk's first gain. */
static uint64_t pass_rows(SmtChain *chain, uint64_t flat, int64_t row, int64_t end)
{
    for (; row < end && flat != UINT64_MAX; row = (row | 63) + 1) {
        uint64_t *word = &chain->carries[row / 64];
        uint64_t carries = *word & smt_bit_range(row % 64, end - row / 64 * 64);

        for (; carries && flat != UINT64_MAX; carries &= carries - 1) {
            *word ^= carries & -carries;
            flat |= flat + 1;
        }
    }
    return flat;
}

static void advance(SmtChain *chain, const Hit *hits, size_t count)
{
    uint64_t flat = UINT64_MAX; /* the columns at which the current row does not rise */
    int64_t next_row = 0;

    for (size_t i = 0; i < count; i++) {
        uint64_t row = (uint64_t)hits[i].row;
        uint64_t *word = &chain->carries[row / 64];
        uint64_t sum;

        if (hits[i].row > next_row)
            flat = pass_rows(chain, flat, next_row, SMT_MIN(hits[i].row, chain->carry_end));
        next_row = hits[i].row + 1;

        uint64_t carry_in = *word >> row % 64 & 1;
        uint64_t carry_out = __builtin_add_overflow(flat, flat & hits[i].mask, &sum);
        carry_out |= __builtin_add_overflow(sum, carry_in, &sum);
        flat = sum | (flat & ~hits[i].mask);
        *word ^= (carry_in ^ carry_out) << row % 64;
    }
    chain->gains = ~pass_rows(chain, flat, next_row, chain->carry_end);
    chain->length += (uint32_t)__builtin_popcountll(chain->gains);
    if (count > 0) {
        chain->carry_start = SMT_MIN(chain->carry_start, (uint32_t)hits[0].row);
        chain->carry_end = SMT_MAX(chain->carry_end, (uint32_t)next_row);
    }
}

bool smt_chain_feed(SmtChain *chain, const SmtChunk *chunk)
{
    SmtMatcher *matcher = chain->matcher;

    smt_buffer_clear(&matcher->hits);
    for (int64_t lap = 0; lap < chain->region.end_row; lap += matcher->rows) {
        if (!find_hits(chain, chunk, lap))
            return false;
    }

    Hit *hits = (Hit *)matcher->hits.data;
    size_t count = matcher->hits.size / sizeof *hits;
    if (chain->direction == SMT_BACKWARD)
        reverse_hits(hits, count, chain->region.end_row - chain->region.first_row);
    advance(chain, hits, count);
    return smt_proceed(matcher->host);
}

int64_t smt_chain_rows(const SmtChain *chain)
{
    int64_t rows = chain->carry_end;

    while (rows > 0 && !smt_chain_gain(chain, rows - 1))
        rows--;
    return rows;
}

const SmtChunk *smt_chunk_at(const SmtMatcher *matcher, int64_t column)
{
    const SmtChunk *chunks = (const SmtChunk *)matcher->chunks.data;
    size_t low = 0;
    size_t high = matcher->chunks.size / sizeof *chunks;

    while (low < high) {
        size_t middle = (low + high) / 2;

        if (chunks[middle].first_column + chunks[middle].count <= column)
            low = middle + 1;
        else
            high = middle;
    }
    return chunks + low;
}

/* The column of the latest chunk at which the chain had gained all but its last few links. */
static int64_t column_of_gain(const SmtChain *chain, const SmtChunk *chunk, uint32_t links_after)
{
    uint64_t gains = chain->gains;

    for (int skipped = __builtin_popcountll(gains) - (int)links_after; skipped > 1; skipped--)
        gains &= gains - 1;

    int bit = __builtin_ctzll(gains);
    return chunk->first_column + (chain->direction == SMT_BACKWARD ? 63 - bit : bit);
}

bool smt_chain_run_to(SmtChain *chain, uint32_t length, int64_t *column)
{
    const SmtMatcher *matcher = chain->matcher;
    const SmtRegion *region = &chain->region;
    int64_t end_column = SMT_MIN(region->end_column, region->end_row + region->high);
    const SmtChunk *first =
        smt_chunk_at(matcher, SMT_MAX(region->first_column, region->first_row + region->low));
    const SmtChunk *end = smt_chunk_at(matcher, end_column);

    if ((const uint8_t *)end < matcher->chunks.data + matcher->chunks.size &&
        end->first_column < end_column)
        end++;
    for (ptrdiff_t i = 0; i < end - first; i++) {
        const SmtChunk *chunk = chain->direction == SMT_BACKWARD ? end - 1 - i : first + i;

        if (!smt_chain_feed(chain, chunk))
            return false;
        if (chain->length >= length) {
            *column = column_of_gain(chain, chunk, chain->length - length);
            break;
        }
    }
    return true;
}

bool smt_chain_run(SmtChain *chain)
{
    int64_t column;

    return smt_chain_run_to(chain, UINT32_MAX, &column);
}
