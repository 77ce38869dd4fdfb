/* How much distinct ground a query covers, so that padding does not make a probe look large. */
#ifndef SMT_GROUND_H
#define SMT_GROUND_H

#include "core/query/query.h"

/* Some 800 km of route. It bounds the work, and a query with more is given no ground at all. */
#define SMT_MAX_PATCHES 4096

/*
 * In metres: for a route, about its length. If the query jumps from place to place, it is that of
 * the smallest part.
 */
bool smt_measure_ground(const SmtQuery *query, double *metres);

/*
 * The most points that lie in one square of that side, in metres. It may count those of a square
 * that is up to a quarter taller.
 */
bool smt_most_in_a_square(const SmtQuery *query, double side, uint32_t *most);

#endif
