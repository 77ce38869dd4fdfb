/* A line on the terminal that tells how far the reading has come. */
#ifndef SMT_PROGRESS_H
#define SMT_PROGRESS_H

#include "formats/reading.h"

/* Shows nothing unless stderr is a terminal, and the input is large. */
void smt_show_progress(const SmtReading *reading, size_t size);

/* Makes room for a message. */
void smt_clear_progress(void);

/* For the rest of the run. */
void smt_hide_progress(void);

#endif
