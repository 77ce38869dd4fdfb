/* How much distinct ground a query covers, so that padding does not make a probe look large. */
#ifndef SMT_GROUND_H
#define SMT_GROUND_H

#include "core/query/query.h"

/* Some 800 km of route. It bounds the work, and a query with more is given no ground at all. */
#define SMT_MAX_PATCHES 4096

/* In metres. For a straight route, both are about the length that the points stand for. */
typedef struct {
    double whole; /* or, if the query jumps from place to place, the smallest part's */
    double least; /* under a given number of the points, taken where they lie thickest */
} SmtGround;

bool smt_measure_ground(const SmtQuery *query, uint32_t points, SmtGround *ground);

#endif
