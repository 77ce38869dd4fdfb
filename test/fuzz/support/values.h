/* What must hold of a trace or a query that a parser accepted, whichever parser that was. */
#ifndef FUZZ_VALUES_H
#define FUZZ_VALUES_H

#include "core/query/query.h"

/* It survives its stored and its text form, and can be scored. */
void check_trace(const SmtBuffer *stored);
void check_query(const SmtQuery *query);

/*
 * A query of any kind along those fixes of a trace that can be read. Says whether a valid trace
 * must match all of it.
 */
SmtQuery query_along(SmtTrace *trace, bool *is_full_match);

#endif
