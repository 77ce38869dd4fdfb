/* GeoLife: six lines of header, then latitude,longitude,0,altitude,days,date,time in GMT. */
#include "formats/format.h"
#include "formats/lines.h"

#define HEADER_LINES 6

enum {
    FIELD_LAT = 0,
    FIELD_LON = 1,
    FIELD_DATE = 5,
    FIELD_TIME = 6,
    FIELD_COUNT = 7
};

static size_t split_fields(SmtText line, SmtText *fields)
{
    for (size_t count = 1;; count++) {
        const char *comma = memchr(line.start, ',', line.size);
        size_t size = comma ? (size_t)(comma - line.start) : line.size;

        if (count <= FIELD_COUNT)
            fields[count - 1] = (SmtText){line.start, size};
        if (!comma)
            return count;
        line = (SmtText){comma + 1, line.size - size - 1};
    }
}

static bool parse_row(SmtHost *host, SmtText line, SmtFix *fix)
{
    SmtText fields[FIELD_COUNT];
    size_t count = split_fields(line, fields);

    if (count != FIELD_COUNT)
        return smt_fail(host, SMT_ERROR_MALFORMED, NULL, "a GeoLife row has %d fields, got %zu",
                        FIELD_COUNT, count);
    return smt_parse_position(host, fields[FIELD_LON], fields[FIELD_LAT], fix) &&
           smt_parse_date_and_time(host, fields[FIELD_DATE], fields[FIELD_TIME],
                                   (SmtClock){.kind = SMT_CLOCK_FIXED}, fix) == SMT_TIME_CALENDAR;
}

bool smt_read_plt(SmtReading *reading, FILE *stream)
{
    SmtLines lines = smt_lines(reading->host, stream);
    int header_lines_left = HEADER_LINES;
    bool going = true;

    /* The header's lines are tried too, so that a file that lacks them loses no fix. */
    while (going && smt_lines_next_row(&lines, reading)) {
        SmtFix fix;

        if (parse_row(reading->host, lines.text, &fix)) {
            header_lines_left = 0;
            going = smt_deliver_fix(reading, reading->device, &fix);
        } else if (header_lines_left > 0) {
            header_lines_left--;
        } else {
            smt_skip_row(reading);
        }
    }
    smt_lines_free(&lines);
    return going && !lines.failed;
}
