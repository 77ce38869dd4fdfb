/* As much of a store's history as its owner lets questions see. */
#ifndef SMT_HISTORY_H
#define SMT_HISTORY_H

#include "agent/settings.h"

/* A stored trace without the zones, an array of SmtZone, and the trips' ends. The caller frees it.
 */
bool smt_load_visible_history(SmtStore *store, const SmtPolicy *policy, const SmtBuffer *zones,
                              SmtBuffer *visible);

#endif
