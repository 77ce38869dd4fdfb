/* A trace as a plain array, and the ways to store and open it. */
#ifndef TEST_HISTORY_H
#define TEST_HISTORY_H

#include "core/trace/builder.h"

#define MAX_HISTORY 700

typedef struct {
    bool timed;
    int64_t max_gap;
    size_t count;
    SmtFix fixes[MAX_HISTORY];
    bool cuts[MAX_HISTORY]; /* a trip starts here, whatever the gap */
} History;

bool build_history(const History *history, SmtBuffer *stored);

/* These three fail the test where the core fails. */
SmtBuffer store_history(const History *history);
SmtBuffer store_text(const char *text);
SmtTrace open_trace(const SmtBuffer *stored);

/* A stored trace behind a fetch that counts. */
typedef struct {
    const SmtBuffer *stored;
    size_t fetched;
} Source;

/* Close the trace whether this fails or not. */
bool open_sliced(SmtTrace *trace, Source *source);

void assert_same_fix(const SmtFix *a, const SmtFix *b);

#endif
