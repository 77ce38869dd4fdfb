/* Turns the blocks of a piece into chunks of points, and bridges the long steps among them. */
#include <math.h>

#include "core/lcss/piece.h"

#define MAX_METRES_PER_MILLISECOND 0.4

/* A stretch of a bridge with no more points than this is not worth a test of its box. */
#define SHORT_STRETCH 16

/* Room for the longest trace there can be, and its chunks still fit in a gigabyte. */
#define MAX_CHUNKS 400000

typedef struct {
    SmtMatcher *matcher;
    SmtSpan span;
    SmtChain *chain; /* takes the chunks; without one, matcher->chunks does */
    SmtChunk chunk;
} Walker;

typedef struct {
    SmtFix from;
    SmtFix to;
    int64_t parts;
    double place;
} Bridge;

static bool keep_chunk(SmtMatcher *matcher, const SmtChunk *chunk)
{
    if (matcher->chunks.size == MAX_CHUNKS * sizeof *chunk)
        return smt_fail(matcher->host, SMT_ERROR_LIMIT, "Use a larger epsilon, or a time window.",
                        "one trip has too many points near the route at epsilon %.15g",
                        matcher->query->epsilon);
    if (smt_is_near(matcher, &chunk->summary))
        smt_put_bytes(&matcher->chunks, chunk, sizeof *chunk);
    return !matcher->chunks.failed && smt_proceed(matcher->host);
}

static bool flush(Walker *walker)
{
    SmtChunk *chunk = &walker->chunk;

    if (chunk->count == 0)
        return true;
    smt_chunk_summarise(chunk);

    bool taken =
        walker->chain ? smt_chain_feed(walker->chain, chunk) : keep_chunk(walker->matcher, chunk);
    chunk->first_column += chunk->count;
    chunk->count = 0;
    return taken;
}

static bool add_point(Walker *walker, const SmtFix *point, double place)
{
    if (point->time < walker->span.start || point->time >= walker->span.end)
        return true;
    smt_chunk_add(&walker->chunk, point, place);
    return walker->chunk.count < SMT_GROUP_SIZE || flush(walker);
}

static bool stretch_matters(const Walker *walker, const Bridge *bridge, int64_t first, int64_t last)
{
    SmtFix from = smt_interpolate(&bridge->from, &bridge->to, first, bridge->parts);
    SmtFix to = smt_interpolate(&bridge->from, &bridge->to, last, bridge->parts);
    SmtExtent extent = SMT_EMPTY_EXTENT;

    smt_extent_add(&extent, from.lon, from.lat);
    smt_extent_add(&extent, from.lon + smt_lon_step(from.lon, to.lon), to.lat);
    return to.time >= walker->span.start && from.time < walker->span.end &&
           smt_is_near(walker->matcher, &(SmtSummary){smt_extent_box(&extent), from.time, to.time});
}

/* Halves a long bridge, so that only its stretches near the query are ever divided. */
static bool add_stretch(Walker *walker, const Bridge *bridge, int64_t first, int64_t last)
{
    if (last - first >= SHORT_STRETCH) {
        int64_t middle = (first + last) / 2;

        if (!stretch_matters(walker, bridge, first, last))
            return true;
        return add_stretch(walker, bridge, first, middle) &&
               add_stretch(walker, bridge, middle + 1, last);
    }
    for (int64_t part = first; part <= last; part++) {
        SmtFix point = smt_interpolate(&bridge->from, &bridge->to, part, bridge->parts);

        if (!add_point(walker, &point, bridge->place + (double)part / (double)bridge->parts))
            return false;
    }
    return true;
}

static bool add_bridge(Walker *walker, const SmtColumns *columns, uint32_t index, bool timed,
                       double place)
{
    Bridge bridge = {smt_columns_fix(columns, index), smt_columns_fix(columns, index + 1), 0,
                     place};
    double metres = smt_step_metres(&bridge.from, &bridge.to);

    if (timed && metres > MAX_METRES_PER_MILLISECOND * (double)(bridge.to.time - bridge.from.time))
        return true;
    bridge.parts = (int64_t)ceil(metres / walker->matcher->query->epsilon);
    return add_stretch(walker, &bridge, 1, bridge.parts - 1);
}

/* Flags the steps that may be longer than epsilon. Most are clearly shorter, and cost no more. */
static bool flag_long_steps(const SmtColumns *columns, double epsilon, uint8_t *flags)
{
    double units = fmin(epsilon / SMT_METRES_PER_UNIT, 1e12);
    float limit = (float)(0.999 * units * units);
    uint8_t any = 0;

    for (uint32_t i = 0; i < columns->count - 1; i++) {
        float east = (float)(int32_t)smt_eastward(columns->lon[i], columns->lon[i + 1]);
        float north = (float)(columns->lat[i + 1] - columns->lat[i]);

        flags[i] = east * east + north * north > limit;
        any |= flags[i];
    }
    return any;
}

static void copy_block(SmtChunk *chunk, const SmtColumns *columns, uint32_t count,
                       int32_t first_fix)
{
    memcpy(chunk->points.lon, columns->lon, count * sizeof *columns->lon);
    memcpy(chunk->points.lat, columns->lat, count * sizeof *columns->lat);
    memcpy(chunk->time, columns->time, count * sizeof *columns->time);
    for (int32_t i = 0; i < SMT_GROUP_SIZE; i++)
        chunk->place[i] = first_fix + i;
    chunk->count = count;
}

static bool walk_block(Walker *walker, SmtTrace *trace, const SmtBlock *block, int32_t first_fix)
{
    const SmtQuery *query = walker->matcher->query;
    uint8_t long_steps[SMT_BLOCK_FIXES] = {0};
    SmtColumns columns;
    uint32_t first = 0;

    if (!smt_trace_unpack(trace, block, &columns))
        return false;

    bool bridged =
        query->kind == SMT_ROUTE && flag_long_steps(&columns, query->epsilon, long_steps);
    if (query->kind == SMT_EXAMPLE) {
        while (first < block->fix_count && columns.time[first] < walker->span.start)
            first++;
        walker->chunk.first_column = first_fix + (int64_t)first;
    }
    if (!bridged && block->summary.first_time >= walker->span.start &&
        block->summary.last_time < walker->span.end) {
        copy_block(&walker->chunk, &columns, block->fix_count, first_fix);
        return flush(walker);
    }
    for (uint32_t i = first; i < block->fix_count; i++) {
        SmtFix fix = smt_columns_fix(&columns, i);
        double place = (double)first_fix + i;

        if (!add_point(walker, &fix, place) ||
            (long_steps[i] && !add_bridge(walker, &columns, i, trace->timed, place)))
            return false;
    }
    return flush(walker);
}

static bool walk_piece(SmtMatcher *matcher, SmtChain *chain, SmtTrace *trace, const SmtPiece *piece,
                       SmtWalk extent)
{
    Walker walker = {.matcher = matcher, .span = piece->span, .chain = chain};

    smt_forget_rows(matcher);
    for (uint32_t i = piece->first_block; i < piece->trip.block_count; i++) {
        SmtBlock block;
        bool near;

        if (!smt_trace_block(trace, &piece->trip, i, &block))
            return false;
        if (block.summary.first_time >= piece->span.end || (chain && chain->length == piece->upper))
            break;

        bool wanted = extent == SMT_WALK_ALL ? smt_is_near(matcher, &block.summary)
                                             : smt_see_rows(matcher, &block.summary, &near) > 0;
        if (wanted && !walk_block(&walker, trace, &block, (int32_t)i * SMT_BLOCK_FIXES))
            return false;
        if (!smt_proceed(matcher->host))
            return false;
    }
    return true;
}

bool smt_walk(SmtChain *chain, SmtTrace *trace, const SmtPiece *piece, SmtWalk extent)
{
    return walk_piece(chain->matcher, chain, trace, piece, extent);
}

bool smt_collect(SmtMatcher *matcher, SmtTrace *trace, const SmtPiece *piece, SmtWalk extent)
{
    smt_buffer_clear(&matcher->chunks);
    return walk_piece(matcher, NULL, trace, piece, extent);
}
