/*
 * Two recordings of the same time zigzag when their fixes are sorted together. If they are of one
 * ride, the sparser one's fixes are echoes, which only repeat the denser. If they are far apart,
 * they conflict: they are of two devices, or one clock is minutes off.
 */
#ifndef SMT_ECHOES_H
#define SMT_ECHOES_H

#include "core/trace/recording.h"

/*
 * Marks the fixes to leave out, and clears no mark. The newer recording counts as the denser one
 * only where it has clearly more fixes. In a conflict the older is kept, unless only the newer
 * travels. A fix that both recordings hold is no echo.
 */
bool smt_find_echoes(SmtHost *host, SmtRecording older, SmtRecording newer);

#endif
