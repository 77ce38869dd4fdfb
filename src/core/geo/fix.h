/* A fix: a WGS84 position in units of 1e-7 degree, and a time in Unix milliseconds. */
#ifndef SMT_FIX_H
#define SMT_FIX_H

#include "core/base/bytes.h"

#define SMT_UNITS_PER_DEGREE 10000000
#define SMT_LON_MAX 1800000000
#define SMT_LAT_MAX 900000000

/* Times must lie in the years 1 to 9999. */
#define SMT_TIME_MIN INT64_C(-62135596800000)
#define SMT_TIME_MAX INT64_C(253402300799999)
#define SMT_DAY 86400000

typedef struct {
    int64_t time; /* 0 in a trace without times */
    int32_t lon;
    int32_t lat;
} SmtFix;

typedef SMT_ARRAY(SmtFix) SmtFixArray;

/*
 * Orders fixes by time, longitude and latitude, for finding equal ones. A trace's order differs for
 * fixes with equal times: see core/trace/order.h.
 */
static inline int smt_fix_compare(const SmtFix *a, const SmtFix *b)
{
    if (a->time != b->time)
        return SMT_COMPARE(a->time, b->time);
    return a->lon != b->lon ? SMT_COMPARE(a->lon, b->lon) : SMT_COMPARE(a->lat, b->lat);
}

/* Sorts fixes by smt_fix_compare. Unlike smt_sort, this cannot be cancelled. */
void smt_sort_fixes(SmtFix *fixes, size_t count);

/*
 * These round to the nearest 1e-7 degree or millisecond, and refuse a value that is out of range or
 * not finite.
 */
bool smt_fix_set_degrees(SmtHost *host, SmtFix *fix, double lon, double lat);
bool smt_fix_set_seconds(SmtHost *host, SmtFix *fix, double unix_seconds);

bool smt_fix_check(SmtHost *host, const SmtFix *fix);

/* Writes value / 10^decimals without trailing zeros. Degrees have 7 decimals, and seconds 3. */
void smt_put_decimal(SmtBuffer *buffer, int64_t value, int decimals);

/* Writes a time as ISO 8601 in UTC, with milliseconds only if they are not zero. */
void smt_put_time(SmtBuffer *buffer, int64_t time);

#endif
