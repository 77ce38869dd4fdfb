/*
 * The score and its bounds, as lengths of chains: divide by the query's size. For every trace,
 * lower <= length <= upper.
 */
#ifndef SMT_SCORE_H
#define SMT_SCORE_H

#include "core/lcss/align.h"

bool smt_score(SmtMatcher *matcher, SmtTrace *trace, uint32_t *length);

/* The upper bound reads only summaries, and the lower one, which may be NULL, part of a trip. */
bool smt_bounds(SmtMatcher *matcher, SmtTrace *trace, uint32_t *lower, uint32_t *upper);

/* The same, but all is 0 where it is not above to_beat, which spares most of the work. */
bool smt_score_above(SmtMatcher *matcher, SmtTrace *trace, uint32_t to_beat, uint32_t *length);
bool smt_bounds_above(SmtMatcher *matcher, SmtTrace *trace, uint32_t to_beat, uint32_t *lower,
                      uint32_t *upper);

/* The days on which a piece with a chain of this length starts, counted up to enough. */
bool smt_count_days(SmtMatcher *matcher, SmtTrace *trace, uint32_t length, uint32_t enough,
                    uint32_t *days);

/* Whether the upper bound is positive. */
bool smt_overlaps(SmtMatcher *matcher, SmtTrace *trace, bool *overlaps);

/* Aligns the earliest best piece, and leaves its points in matcher->chunks if it scores. */
bool smt_align_best(SmtMatcher *matcher, SmtTrace *trace, SmtAlignment *alignment);

#endif
