/*
 * Merges one device's files without unpacking its history as a whole. Its fixes are packed in
 * sorted runs as they are read, and the runs are merged at the end, as in an external sort. The
 * result is what importing the files into a store would give.
 */
#ifndef SMT_CLI_COMMON_RUNS_H
#define SMT_CLI_COMMON_RUNS_H

#include "core/trace/echoes.h"

/* A run is a sorted part of one device's fixes from one file, packed as a stored trace. */
typedef struct {
    SmtBuffer packed;
    uint64_t file;
    int64_t first_time;
    int64_t last_time;
} SmtPackedRun;

typedef SMT_ARRAY(SmtPackedRun) SmtPackedRunArray;

/* Sorts and packs one or more fixes as a new run, and frees them. "file" must never go down. */
bool smt_add_run(SmtPackedRunArray *runs, SmtFixArray *fixes, uint64_t file);
void smt_free_runs(SmtPackedRunArray *runs);

/* Finds whether two files cover some of the same time. There must be a run. */
bool smt_find_overlap(const SmtPackedRunArray *runs, bool *overlaps);

/* Merges one or more runs into a stored trace, frees them, and adds to the counts. */
bool smt_merge_runs(SmtPackedRunArray *runs, SmtBuffer *trace, SmtLeftOut *left_out);

/* Prints how many fixes were left out for another file, unless there were none. */
void smt_report_left_out(SmtLeftOut left_out);

#endif
