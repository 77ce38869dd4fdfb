/* The tracequery type: a varlena around the core's bytes. */
#ifndef SMT_QUERY_TYPE_H
#define SMT_QUERY_TYPE_H

#include "pg/module.h"

#include "core/query/query.h"

/* With its time zone's offsets, ready to be scored or sent. */
void smt_open_query(SmtQuery *query, SmtHost *host, Datum value);

Datum smt_query_datum(const SmtQuery *query);

static inline Datum smt_score_datum(uint32 length, uint32 query_size)
{
    return Float8GetDatum((double)length / query_size);
}

/* For k and lambda. */
uint32 smt_count_argument(FunctionCallInfo fcinfo, int argument, const char *name);

/* SMT_UNLIMITED if it is NULL. */
int64 smt_delta_argument(FunctionCallInfo fcinfo, int argument);

#endif
