/* The load that the traces in a table put on a route. */
#ifndef SMT_LOAD_TABLE_H
#define SMT_LOAD_TABLE_H

#include "pg/module.h"

#include "core/load/marks.h"

typedef struct {
    Oid table; /* or a view */
    const char *device_column;
    const char *trace_column;
    Oid trace_type;
} SmtTraceTable;

/* Adds to one load for each stretch, and returns the number of devices. */
int smt_load_table(const SmtTraceTable *table, const SmtQuery *query, const SmtCuts *cuts,
                   uint32 run, SmtLoad *loads);

#endif
