/* Reads the files and folders that the user named, in a fixed order. */
#ifndef SMT_WALK_H
#define SMT_WALK_H

#include "formats/reading.h"

/*
 * Reads a file, a folder, or "-" for standard input. A failure has been shown through
 * reading->warn, with no consequence, while its place was still known.
 */
bool smt_read_path(SmtReading *reading, const char *path);

#endif
