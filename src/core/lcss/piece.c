#include "core/lcss/piece.h"

/* The upper bound: no chain has more links than there are rows near the piece's blocks. */
static bool bound_piece(SmtMatcher *matcher, SmtTrace *trace, SmtPiece *piece)
{
    uint32_t rows = 0;
    uint32_t fixes = 0;

    smt_forget_rows(matcher);
    for (uint32_t i = piece->first_block; i < piece->trip.block_count; i++) {
        SmtBlock block;
        bool near;

        if (!smt_trace_block(trace, &piece->trip, i, &block))
            return false;
        if (block.summary.first_time >= piece->span.end)
            break;
        if (block.summary.last_time < piece->span.start) {
            piece->first_block = i + 1;
        } else if (smt_boxes_overlap(matcher->box, block.summary.box)) {
            rows += smt_see_rows(matcher, &block.summary, &near);
            fixes += near ? block.fix_count : 0;
            if (!smt_proceed(matcher->host))
                return false;
        }
    }
    piece->upper = matcher->query->kind == SMT_ROUTE ? rows : SMT_MIN(rows, fixes);
    return true;
}

static bool may_match(const SmtMatcher *matcher, const SmtSummary *summary)
{
    const SmtSpan *during = &matcher->query->window.during;

    return smt_boxes_overlap(matcher->box, summary->box) && summary->last_time >= during->start &&
           summary->first_time < during->end && smt_is_near(matcher, summary);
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

SmtPieceScan smt_scan_pieces(SmtMatcher *matcher, SmtTrace *trace)
{
    SmtPieceScan scan = {matcher, trace, .failed = !check_times(matcher->query, trace)};

    if (!may_match(matcher, &trace->summary))
        scan.next_trip = trace->trip_count;
    return scan;
}

/* Moves to the window's next stretch, or to the next trip. scan->in_trip says if it is a piece. */
static bool take_step(SmtPieceScan *scan)
{
    SmtMatcher *matcher = scan->matcher;
    SmtPiece *piece = &scan->piece;

    if (!scan->in_trip) {
        if (!smt_trace_trip(scan->trace, scan->next_trip++, &piece->trip))
            return false;
        if (!may_match(matcher, &piece->trip.summary))
            return scan->next_trip % 1024 != 0 || smt_proceed(matcher->host);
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
    while (!scan->failed && (scan->in_trip || scan->next_trip < scan->trace->trip_count)) {
        scan->failed = !take_step(scan);
        if (!scan->failed && scan->in_trip && scan->piece.upper > 0) {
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
