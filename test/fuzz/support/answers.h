/* All that can be asked of a trace, so that two ways of asking can be compared. */
#ifndef FUZZ_ANSWERS_H
#define FUZZ_ANSWERS_H

#include "support/scoring.h"

typedef struct {
    bool overlaps;
    Lengths lengths;
    SmtMatch match;
} Answers;

/* Under a ration of work, which the caller ends. Free the match's part in any case. */
bool ask(const SmtKernel *kernel, const SmtQuery *query, SmtTrace *trace, Answers *answers);

void assert_same_answers(const Answers *a, const Answers *b);

/* For a valid trace. Checks the bounds and the matched part, and that no kernel disagrees. */
void check_scoring(const SmtQuery *query, const SmtBuffer *stored, bool is_full_match);

#endif
