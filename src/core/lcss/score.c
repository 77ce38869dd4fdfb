#include "core/lcss/score.h"

#include "core/base/sort.h"
#include "core/lcss/piece.h"

static bool feed_chain(void *chain, const SmtChunk *chunk)
{
    return smt_chain_feed(chain, chunk);
}

/* Replaces the best alignment if the piece has a longer one. */
static bool align_piece(SmtMatcher *matcher, SmtTrace *trace, const SmtPiece *piece, bool quick,
                        SmtAlignment *best)
{
    const SmtQuery *query = matcher->query;
    SmtWalk extent = quick ? SMT_WALK_NEW_GROUND : SMT_WALK_ALL;
    SmtRegion region = smt_whole_region(matcher);

    if (query->anchored) {
        int64_t start;

        if (!smt_piece_start(trace, piece, &start))
            return false;
        region = smt_band(matcher, start, start);
    } else if (query->loop || query->delta != SMT_UNLIMITED) {
        if (!smt_collect(matcher, trace, piece, extent))
            return false;
        return matcher->chunks.size == 0 ||
               (query->loop ? smt_align_loop : smt_align_offset)(matcher, quick, best);
    }

    SmtChain chain = smt_chain_start(matcher, &region, SMT_FORWARD);
    if (!smt_walk(matcher, trace, piece, extent, feed_chain, &chain))
        return false;
    if (chain.length > best->length)
        *best = (SmtAlignment){region, chain.length};
    return true;
}

static int most_promising_first(const void *a, const void *b)
{
    const SmtPiece *left = a;
    const SmtPiece *right = b;

    return left->upper != right->upper ? SMT_COMPARE(right->upper, left->upper)
                                       : SMT_COMPARE(left->number, right->number);
}

/* Tries pieces until no bound is left that could win, or tie from earlier if that matters. */
static bool find_best(SmtMatcher *matcher, SmtTrace *trace, bool earliest, SmtAlignment *best,
                      const SmtPiece **winner)
{
    *best = (SmtAlignment){0};
    *winner = NULL;
    if (!smt_find_pieces(matcher, trace, SIZE_MAX))
        return false;

    SmtPiece *pieces = (SmtPiece *)matcher->pieces.data;
    size_t count = matcher->pieces.size / sizeof *pieces;
    if (!smt_sort(matcher->host, pieces, count, sizeof *pieces, most_promising_first))
        return false;
    for (size_t i = 0; i < count; i++) {
        bool wins_ties = earliest && *winner && pieces[i].number < (*winner)->number;
        uint32_t to_beat = best->length - wins_ties;
        SmtAlignment alignment = {.length = to_beat};

        if (pieces[i].upper <= to_beat)
            break;
        if (!align_piece(matcher, trace, &pieces[i], false, &alignment))
            return false;
        if (alignment.length > to_beat) {
            *best = alignment;
            *winner = &pieces[i];
        }
    }
    return true;
}

bool smt_score(SmtMatcher *matcher, SmtTrace *trace, uint32_t *length)
{
    SmtAlignment best;
    const SmtPiece *winner;
    bool done = find_best(matcher, trace, false, &best, &winner);

    *length = best.length;
    return done;
}

bool smt_align_best(SmtMatcher *matcher, SmtTrace *trace, SmtAlignment *alignment)
{
    const SmtPiece *winner;

    return find_best(matcher, trace, true, alignment, &winner) &&
           (!winner || smt_collect(matcher, trace, winner, SMT_WALK_ALL));
}

bool smt_bounds(SmtMatcher *matcher, SmtTrace *trace, uint32_t *lower, uint32_t *upper)
{
    if (!smt_find_pieces(matcher, trace, SIZE_MAX))
        return false;

    const SmtPiece *pieces = (const SmtPiece *)matcher->pieces.data;
    const SmtPiece *favourite = NULL;
    for (size_t i = 0; i < matcher->pieces.size / sizeof *pieces; i++) {
        if (!favourite || pieces[i].upper > favourite->upper)
            favourite = &pieces[i];
    }
    *upper = favourite ? favourite->upper : 0;
    if (!lower)
        return true;

    SmtAlignment alignment = {0};
    bool done = !favourite || align_piece(matcher, trace, favourite, true, &alignment);
    *lower = alignment.length;
    return done;
}

bool smt_overlaps(SmtMatcher *matcher, SmtTrace *trace, bool *overlaps)
{
    bool done = smt_find_pieces(matcher, trace, 1);

    *overlaps = matcher->pieces.size > 0;
    return done;
}
