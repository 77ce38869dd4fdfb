/* Drops the fixes that no receiver meant: (0, 0), and lone jumps. Every fix passes through here. */
#ifndef SMT_OUTLIERS_H
#define SMT_OUTLIERS_H

#include "formats/reading.h"

/* A fix that may be a jump waits for its device's next one. Any other reaches the sink at once. */
bool smt_deliver_fix(SmtReading *reading, const char *device, const SmtFix *fix);

/* Ends a file. What still waits never came back, and is passed on if the run is going on. */
bool smt_end_outliers(SmtReading *reading, bool going);

#endif
