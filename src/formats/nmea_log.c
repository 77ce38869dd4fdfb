/* A file of NMEA sentences. Unlike a live receiver, it can be read ahead for a date. */
#include "formats/format.h"
#include "formats/lines.h"
#include "formats/nmea.h"

#define LOOK_AHEAD_LINES 500

typedef struct {
    SmtReading *reading;
    SmtLines lines;
    SmtNmea decoder;
    uint64_t undated_until; /* no line up to this one has a date */
} Log;

/* A receiver may send GGA before the RMC of the same second, or RMC only now and then. */
static bool find_date_ahead(Log *log, int64_t *time)
{
    SmtHost ignored = *log->reading->host;
    SmtLines *lines = &log->lines;
    SmtNmea ahead = {0};
    SmtFix fix;

    if (lines->number < log->undated_until)
        return false;
    smt_lines_hold(lines);
    for (int i = 0; i < LOOK_AHEAD_LINES && ahead.day == SMT_NMEA_DAY_UNKNOWN &&
                    smt_lines_next(lines) && !lines->too_long;
         i++)
        smt_nmea_decode(&ignored, &ahead, lines->text, &fix);
    if (ahead.day == SMT_NMEA_DAY_UNKNOWN)
        log->undated_until = lines->number;
    smt_lines_release(lines, true);
    *time = ahead.time;
    return ahead.day != SMT_NMEA_DAY_UNKNOWN;
}

static bool read_undated(Log *log, SmtFix *fix)
{
    SmtReading *reading = log->reading;
    int64_t near;

    if (!find_date_ahead(log, &near)) {
        if (log->lines.failed)
            return false;
        if (log->decoder.day == SMT_NMEA_DAY_STATED || !reading->options->has_date) {
            if (log->decoder.day == SMT_NMEA_DAY_UNKNOWN)
                reading->host->hint = "Give the first fix's day in UTC, as in --date 2024-06-15.";
            return smt_skip_row(reading);
        }
        near = reading->options->date + fix->time;
    }
    smt_nmea_assume_day(&log->decoder, near, fix);
    return smt_deliver_fix(reading, reading->device, fix);
}

static bool read_sentence(Log *log)
{
    SmtReading *reading = log->reading;
    SmtFix fix;

    switch (smt_nmea_decode(reading->host, &log->decoder, log->lines.text, &fix)) {
    case SMT_NMEA_FIX:
        return smt_deliver_fix(reading, reading->device, &fix);
    case SMT_NMEA_UNDATED:
        return read_undated(log, &fix);
    case SMT_NMEA_VOID:
        return smt_leave_out(reading, SMT_OMIT_VOID, 1);
    case SMT_NMEA_BAD:
        return smt_skip_row(reading);
    default:
        return true;
    }
}

bool smt_read_nmea(SmtReading *reading, FILE *stream)
{
    Log log = {reading, .lines = smt_lines(reading->host, stream)};
    bool going = true;

    while (going && smt_lines_next_row(&log.lines, reading))
        going = read_sentence(&log);
    smt_lines_free(&log.lines);
    return going && !log.lines.failed;
}
