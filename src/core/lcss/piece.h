/* A piece is as much of a trip as lies in one unbroken stretch of the query's window. */
#ifndef SMT_PIECE_H
#define SMT_PIECE_H

#include "core/lcss/chain.h"

typedef struct {
    SmtTrip trip;
    SmtSpan span;
    uint32_t first_block; /* the trip's first that reaches the span */
    uint32_t number;      /* in time order */
    uint32_t upper;       /* no chain in it is longer */
} SmtPiece;

/* Fills matcher->pieces with up to this many that may match, from the summaries alone. */
bool smt_find_pieces(SmtMatcher *matcher, SmtTrace *trace, size_t most);

typedef bool (*SmtChunkSink)(void *context, const SmtChunk *chunk);

typedef enum {
    SMT_WALK_ALL,
    SMT_WALK_NEW_GROUND /* passes over blocks that are near no row that is new */
} SmtWalk;

/*
 * Hands over a piece's points near the query, bridged if the query is a route. For an example,
 * a point's column is its index in the trip.
 */
bool smt_walk(SmtMatcher *matcher, SmtTrace *trace, const SmtPiece *piece, SmtWalk extent,
              SmtChunkSink sink, void *context);

/* The same, into matcher->chunks, for those who need more than one pass. */
bool smt_collect(SmtMatcher *matcher, SmtTrace *trace, const SmtPiece *piece, SmtWalk extent);

/* The index in the trip of a piece's first fix. */
bool smt_piece_start(SmtTrace *trace, const SmtPiece *piece, int64_t *index);

#endif
