#ifndef SMT_PREPARED_H
#define SMT_PREPARED_H

#include "pg/compat.h"

#include "core/lcss/matcher.h"

/* The query in this argument, ready to score. Keeps its cache in fn_extra. */
SmtMatcher *smt_prepared_query(FunctionCallInfo fcinfo, int argument);

#endif
