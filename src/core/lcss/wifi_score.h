/* What score.h has for a trace, for a wifi_trace. The query must be of that kind. */
#ifndef SMT_WIFI_SCORE_H
#define SMT_WIFI_SCORE_H

#include "core/lcss/matcher.h"

bool smt_wifi_score_above(SmtMatcher *matcher, const SmtWifiTrace *trace, uint32_t to_beat,
                          uint32_t *length);

/* The upper bound reads only envelopes, and the lower one, which may be NULL, one trip. */
bool smt_wifi_bounds_above(SmtMatcher *matcher, const SmtWifiTrace *trace, uint32_t to_beat,
                           uint32_t *lower, uint32_t *upper);

bool smt_wifi_count_days(SmtMatcher *matcher, const SmtWifiTrace *trace, uint32_t length,
                         uint32_t enough, uint32_t *days);

#endif
