/*
 * A device that was left at home, such as a tablet, tells nothing of its owner's trips. Sorted in
 * among a phone's fixes, it would invent rides home and back.
 */
#ifndef SMT_PARKED_H
#define SMT_PARKED_H

#include "core/trace/recording.h"

/* The six hours before and after a fix help to show whether its device was parked. */
#define SMT_PARKED_CONTEXT INT64_C(21600000)

/*
 * On the days when only one of two recordings leaves its place, marks the other's fixes as
 * conflicts where they would join a trip that is elsewhere.
 */
void smt_mark_parked(SmtRecording a, SmtRecording b);

#endif
