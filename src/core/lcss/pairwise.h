/*
 * The paper's own measure and bounds: two whole sequences, anchored at their first fixes, with
 * trips and times ignored. a is the query. Each gives a length, to be divided by the shorter
 * sequence's, and lower <= length <= upper.
 */
#ifndef SMT_PAIRWISE_H
#define SMT_PAIRWISE_H

#include "core/lcss/matcher.h"

typedef struct {
    SmtTrace *a;
    SmtTrace *b;
    double epsilon;
    int64_t delta; /* or SMT_UNLIMITED */
    const SmtKernel *kernel;
} SmtPair;

bool smt_pair_length(const SmtPair *pair, uint32_t *length);

/* Counts the points of a that match the box around b's fixes within delta of their index. */
bool smt_pair_upper(const SmtPair *pair, uint32_t *upper);

/* Counts the matches on the diagonal. */
bool smt_pair_lower(const SmtPair *pair, uint32_t *lower);

#endif
