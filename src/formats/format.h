/* The readers, one for each format. walk.c picks among them by a file's extension. */
#ifndef SMT_FORMAT_H
#define SMT_FORMAT_H

#include <stdio.h>

#include "formats/reading.h"

/* Delivers a stream's fixes, reading it once and without seeking. False ends the run. */
typedef bool (*SmtFormatReader)(SmtReading *reading, FILE *stream);

bool smt_read_csv(SmtReading *reading, FILE *stream);
bool smt_read_plt(SmtReading *reading, FILE *stream);

#endif
