/*
 * Two recordings of the same time zigzag when their fixes are sorted together. If they are of one
 * ride, the sparser one's fixes are echoes, which only repeat the denser. If they are far apart,
 * they conflict: they are of two devices, or one clock is minutes off.
 */
#ifndef SMT_ECHOES_H
#define SMT_ECHOES_H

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

/*
 * Marks the fixes to leave out, and clears no mark. The newer recording counts as the denser one
 * only where it has clearly more fixes. In a conflict the older is kept, unless only the newer
 * travels. A fix that both recordings hold is no echo.
 */
bool smt_find_echoes(SmtHost *host, SmtRecording older, SmtRecording newer);

/* Returns the part of a recording from one time to another, with both included. */
SmtRecording smt_recording_between(SmtRecording whole, int64_t first, int64_t last);

/* Removes the marked fixes and adds them to the counts. The others keep their order. */
void smt_remove_marked(SmtFixArray *fixes, const uint8_t *marks, SmtLeftOut *counts);

#endif
