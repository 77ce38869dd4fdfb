#include "core/geo/fix.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static int compare_fixes(const void *a, const void *b)
{
    return smt_fix_compare(a, b);
}

void smt_sort_fixes(SmtFix *fixes, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        if (smt_fix_compare(&fixes[i - 1], &fixes[i]) > 0) {
            qsort(fixes, count, sizeof *fixes, compare_fixes);
            return;
        }
    }
}

static bool refuse_position(SmtHost *host, double lon, double lat)
{
    const char *hint = "Longitude runs from -180 to 180 and latitude from -90 to 90, in degrees.";

    if (!isfinite(lon) || !isfinite(lat))
        return smt_fail(host, SMT_ERROR_ARGUMENT, hint, "position (%.12g %.12g) is not finite", lon,
                        lat);
    if (fabs(lon) <= 90 && fabs(lat) <= 180)
        hint = "The axes may be swapped: longitude comes first, then latitude.";
    else if (fabs(lon) > 1000 || fabs(lat) > 1000)
        hint = "These look like projected coordinates, which need their SRID.";
    if (fabs(lon) > 180)
        return smt_fail(host, SMT_ERROR_ARGUMENT, hint, "longitude %.12g is out of range", lon);
    return smt_fail(host, SMT_ERROR_ARGUMENT, hint, "latitude %.12g is out of range", lat);
}

static bool refuse_time(SmtHost *host, double unix_seconds)
{
    return smt_fail(host, SMT_ERROR_ARGUMENT,
                    "A time lies in the years 1 to 9999, and counts seconds, not milliseconds.",
                    "Unix time %.15g is out of range", unix_seconds);
}

bool smt_fix_set_degrees(SmtHost *host, SmtFix *fix, double lon, double lat)
{
    double lon_units = round(lon * SMT_UNITS_PER_DEGREE);
    double lat_units = round(lat * SMT_UNITS_PER_DEGREE);

    if (!(fabs(lon_units) <= SMT_LON_MAX && fabs(lat_units) <= SMT_LAT_MAX))
        return refuse_position(host, lon, lat);
    fix->lon = (int32_t)lon_units;
    fix->lat = (int32_t)lat_units;
    return true;
}

bool smt_fix_set_seconds(SmtHost *host, SmtFix *fix, double unix_seconds)
{
    double time = round(unix_seconds * 1000);

    if (!(time >= (double)SMT_TIME_MIN && time <= (double)SMT_TIME_MAX))
        return refuse_time(host, unix_seconds);
    fix->time = (int64_t)time;
    return true;
}

bool smt_fix_check(SmtHost *host, const SmtFix *fix)
{
    if (llabs(fix->lon) > SMT_LON_MAX || llabs(fix->lat) > SMT_LAT_MAX)
        return refuse_position(host, (double)fix->lon / SMT_UNITS_PER_DEGREE,
                               (double)fix->lat / SMT_UNITS_PER_DEGREE);
    if (fix->time < SMT_TIME_MIN || fix->time > SMT_TIME_MAX)
        return refuse_time(host, (double)fix->time / 1000);
    return true;
}

void smt_put_decimal(SmtBuffer *buffer, int64_t value, int decimals)
{
    char digits[32];
    int length = snprintf(digits, sizeof digits, "%0*" PRId64, decimals + 1 + (value < 0), value);
    int point = length - decimals;

    while (length > point && digits[length - 1] == '0')
        length--;
    smt_put_bytes(buffer, digits, (size_t)point);
    if (length > point) {
        smt_put_string(buffer, ".");
        smt_put_bytes(buffer, digits + point, (size_t)(length - point));
    }
}

void smt_put_time(SmtBuffer *buffer, int64_t time)
{
    int milliseconds = (int)((time % 1000 + 1000) % 1000);
    time_t seconds = (time_t)((time - milliseconds) / 1000);
    struct tm civil = {0};
    char text[80];

    gmtime_r(&seconds, &civil);
    snprintf(text, sizeof text, "%04d-%02d-%02dT%02d:%02d:%02d", civil.tm_year + 1900,
             civil.tm_mon + 1, civil.tm_mday, civil.tm_hour, civil.tm_min, civil.tm_sec);
    smt_put_string(buffer, text);
    if (milliseconds != 0)
        smt_put_format(buffer, ".%03d", milliseconds);
    smt_put_string(buffer, "Z");
}
