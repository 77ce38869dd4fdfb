/* One source's fixes, with marks on those that lose to another source of the same time. */
#ifndef SMT_RECORDING_H
#define SMT_RECORDING_H

#include "core/geo/fix.h"

enum {
    SMT_KEPT,
    SMT_ECHO,
    SMT_CONFLICT
};

typedef struct {
    const SmtFix *fixes; /* sorted by smt_fix_compare */
    size_t count;
    uint8_t *marks; /* SMT_KEPT, SMT_ECHO or SMT_CONFLICT for each fix */
} SmtRecording;

typedef struct {
    uint64_t echoes;
    uint64_t conflicts;
} SmtLeftOut;

/* Returns the index of the first of some fixes, sorted by time, that is not before a time. */
size_t smt_first_fix_from(const SmtFix *fixes, size_t count, int64_t time);

static inline SmtRecording smt_recording_part(SmtRecording whole, size_t first, size_t end)
{
    return (SmtRecording){whole.fixes + first, end - first, whole.marks + first};
}

/* Returns the part of a recording from one time to another, with both included. */
SmtRecording smt_recording_between(SmtRecording whole, int64_t first, int64_t last);

/* Removes the marked fixes and adds them to the counts. The others keep their order. */
void smt_remove_marked(SmtFixArray *fixes, const uint8_t *marks, SmtLeftOut *counts);

#endif
