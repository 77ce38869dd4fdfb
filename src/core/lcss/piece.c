#include "core/lcss/piece.h"

/* Trips are passed over this many at a time, between two chances to be cancelled. */
#define TRIPS_AT_ONCE 65536

/* Takes up to count of a word's lowest bits off it, and returns how many it lacked. */
static uint32_t drop_lowest(uint64_t *word, uint32_t count)
{
    for (; count > 0 && *word; count--)
        *word &= *word - 1;
    return count;
}

/*
 * Extends the longest chain there would be if a block matched all the rows near it, as often as
 * needed, and returns its gain. matcher->seen holds the rows that give a link, up to end_group. A
 * new one displaces the next later one from an earlier block, and is a gain only if there is none.
 */
static uint32_t chain_block(SmtMatcher *matcher, const SmtSummary *summary, uint32_t *end_group,
                            uint32_t *near)
{
    SmtRowScan scan = smt_scan_rows(matcher, summary, 0, matcher->rows);
    uint64_t *linked = matcher->seen;
    uint32_t gain = 0;
    uint32_t group = 0;

    for (*near = 0; smt_next_rows(&scan); *near += smt_count_bits(scan.rows)) {
        for (; gain > 0 && group < scan.group; group++)
            gain = drop_lowest(&linked[group], gain);

        uint64_t earlier = linked[scan.group] & ~scan.rows;
        uint64_t added = scan.rows & ~linked[scan.group];
        gain = drop_lowest(&earlier, gain);
        for (uint64_t later; (later = earlier & -(added & -added)); added &= added - 1)
            earlier ^= later & -later;
        gain += smt_count_bits(added);
        linked[scan.group] = earlier | scan.rows;
        group = scan.group + 1;
    }
    for (; gain > 0 && group < *end_group; group++)
        gain = drop_lowest(&linked[group], gain);
    *end_group = SMT_MAX(*end_group, group);
    return gain;
}

/* The upper bound. A loop may start anywhere, so its rows count in any order. */
static bool bound_piece(SmtMatcher *matcher, SmtTrace *trace, SmtPiece *piece)
{
    const SmtSummary *trip = &piece->trip.summary;
    bool is_whole_trip = piece->span.start <= trip->first_time && trip->last_time < piece->span.end;
    uint32_t rows = 0;
    uint32_t fixes = 0;
    uint32_t end_group = 0;

    piece->nearness = 0;
    smt_forget_rows(matcher);
    for (uint32_t i = piece->first_block; i < piece->trip.block_count; i++) {
        SmtBlock block;
        uint32_t near;

        if (is_whole_trip && !smt_trace_skip_blocks(trace, &piece->trip, matcher->box, &i))
            return false;
        if (i == piece->trip.block_count)
            break;
        if (!smt_trace_block(trace, &piece->trip, i, &block))
            return false;
        if (block.summary.first_time >= piece->span.end)
            break;
        if (block.summary.last_time < piece->span.start) {
            piece->first_block = i + 1;
        } else if (smt_boxes_overlap(matcher->box, block.summary.box)) {
            rows += matcher->query->loop ? smt_see_rows(matcher, &block.summary, &near)
                                         : chain_block(matcher, &block.summary, &end_group, &near);
            if (piece->nearness == 0)
                piece->first_near = i;
            piece->nearness += near;
            fixes += near ? block.fix_count : 0;
            if (!smt_proceed(matcher->host))
                return false;
        }
    }
    piece->upper = matcher->query->kind == SMT_ROUTE ? rows : SMT_MIN(rows, fixes);
    return true;
}

bool smt_may_match(const SmtMatcher *matcher, const SmtSummary *summary)
{
    return smt_is_near(matcher, summary) &&
           smt_window_next(&matcher->query->window, summary->first_time).start <=
               summary->last_time;
}

static bool may_beat(const SmtPieceScan *scan, const SmtSummary *summary)
{
    const SmtSpan *during = &scan->matcher->query->window.during;

    return summary->last_time >= during->start && summary->first_time < during->end &&
           smt_count_near(scan->matcher, summary) > scan->to_beat;
}

static bool check_times(const SmtQuery *query, const SmtTrace *trace)
{
    bool windowed = smt_window_has_period(&query->window) || smt_window_is_local(&query->window);

    if (trace->timed || (!windowed && query->tolerance == SMT_UNLIMITED))
        return true;
    return smt_fail(query->host, SMT_ERROR_ARGUMENT,
                    "Build the trace with trace_agg, or from a line with M in Unix seconds.",
                    "the query has a %s, but the trace has no times",
                    windowed ? "time window" : "tolerance");
}

SmtPieceScan smt_scan_pieces(SmtMatcher *matcher, SmtTrace *trace, uint32_t to_beat)
{
    SmtPieceScan scan = {matcher, trace, to_beat,
                         .failed = !smt_check_query_fits(matcher->query, false) ||
                                   !check_times(matcher->query, trace)};

    if (scan.failed || !may_beat(&scan, &trace->summary))
        scan.next_trip = trace->trip_count;
    return scan;
}

/* Moves to the window's next stretch, or to the next trip. scan->in_trip says if it is a piece. */
static bool take_step(SmtPieceScan *scan)
{
    SmtMatcher *matcher = scan->matcher;
    SmtPiece *piece = &scan->piece;

    if (!scan->in_trip) {
        uint32_t end = SMT_MIN(scan->next_trip + TRIPS_AT_ONCE, scan->trace->trip_count);

        if (!smt_trace_skip_trips(scan->trace, matcher->box, &scan->next_trip, end) ||
            !smt_proceed(matcher->host))
            return false;
        if (scan->next_trip == end)
            return true;
        if (!smt_trace_trip(scan->trace, scan->next_trip++, &piece->trip))
            return false;
        if (!may_beat(scan, &piece->trip.summary))
            return true;
        piece->first_block = 0;
        piece->span.end = piece->trip.summary.first_time;
    }
    piece->span = smt_window_next(&matcher->query->window, piece->span.end);
    scan->in_trip = piece->span.start <= piece->trip.summary.last_time;
    return smt_proceed(matcher->host) &&
           (!scan->in_trip || bound_piece(matcher, scan->trace, piece));
}

bool smt_next_piece(SmtPieceScan *scan)
{
    while (!scan->failed && scan->to_beat < scan->matcher->rows &&
           (scan->in_trip || scan->next_trip < scan->trace->trip_count)) {
        scan->failed = !take_step(scan);
        if (!scan->failed && scan->in_trip && scan->piece.upper > scan->to_beat) {
            scan->piece.number++;
            return true;
        }
    }
    return false;
}

bool smt_piece_start(SmtTrace *trace, const SmtPiece *piece, int64_t *index)
{
    SmtBlock block;
    SmtColumns columns;

    *index = (int64_t)piece->first_block * SMT_BLOCK_FIXES;
    if (piece->span.start <= piece->trip.summary.first_time)
        return true;
    if (!smt_trace_block(trace, &piece->trip, piece->first_block, &block) ||
        !smt_trace_unpack(trace, &block, &columns))
        return false;
    for (uint32_t i = 0; i < columns.count; i++)
        *index += columns.time[i] < piece->span.start;
    return true;
}
