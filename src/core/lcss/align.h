/* Where a loop is best started, and at which offset an example fits best. */
#ifndef SMT_ALIGN_H
#define SMT_ALIGN_H

#include "core/lcss/chain.h"

/* A region, and the length of its longest chain. */
typedef struct {
    SmtRegion region;
    uint32_t length;
} SmtAlignment;

/*
 * Both search matcher->chunks, and replace the best alignment if they find a longer one. A quick
 * search follows only its first guess.
 */
bool smt_align_loop(SmtMatcher *matcher, bool quick, SmtAlignment *best);
bool smt_align_offset(SmtMatcher *matcher, bool quick, SmtAlignment *best);

/* The cells that an example may use at any offset from first to last. */
SmtRegion smt_band(const SmtMatcher *matcher, int64_t first, int64_t last);

#endif
