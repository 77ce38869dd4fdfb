/*
 * Sends the request LOAD, which asks each phone which stretches of a route it rides. Only the sums
 * over all phones are kept.
 */
#ifndef SMT_PG_CROWD_QUESTIONS_LOAD_H
#define SMT_PG_CROWD_QUESTIONS_LOAD_H

#include "pg/crowd/questions/turnout.h"

#include "core/load/stretch_flags.h"

/*
 * Adds the crowd's riders to the loads, of which there is one for each stretch. Of the phones that
 * declined, *count_only did so because their policy allows only counts.
 */
SmtTurnout smt_load_crowd(const SmtCrowd *crowd, const SmtQuery *query, const SmtCuts *cuts,
                          uint32 run, bool require_all, SmtLoad *loads, int *count_only);

#endif
