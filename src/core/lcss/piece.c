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

static bool find_in_trip(SmtMatcher *matcher, SmtTrace *trace, const SmtTrip *trip)
{
    const SmtWindow *window = &matcher->query->window;
    SmtPiece piece = {.trip = *trip, .span = smt_window_next(window, trip->summary.first_time)};

    for (; piece.span.start <= trip->summary.last_time;
         piece.span = smt_window_next(window, piece.span.end)) {
        if (!smt_proceed(matcher->host) || !bound_piece(matcher, trace, &piece))
            return false;
        piece.number = (uint32_t)(matcher->pieces.size / sizeof piece);
        if (piece.upper > 0)
            smt_put_bytes(&matcher->pieces, &piece, sizeof piece);
    }
    return !matcher->pieces.failed;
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

bool smt_find_pieces(SmtMatcher *matcher, SmtTrace *trace, size_t most)
{
    matcher->pieces.size = 0;
    if (!check_times(matcher->query, trace))
        return false;
    if (!may_match(matcher, &trace->summary))
        return true;
    for (uint32_t i = 0; i < trace->trip_count && matcher->pieces.size / sizeof(SmtPiece) < most;
         i++) {
        SmtTrip trip;

        if (!smt_trace_trip(trace, i, &trip) || (i % 1024 == 0 && !smt_proceed(matcher->host)))
            return false;
        if (may_match(matcher, &trip.summary) && !find_in_trip(matcher, trace, &trip))
            return false;
    }
    return true;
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
