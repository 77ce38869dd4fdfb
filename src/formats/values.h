/* Positions and times as files spell them. */
#ifndef SMT_VALUES_H
#define SMT_VALUES_H

#include "core/geo/fix.h"

/* Not terminated. */
typedef struct {
    const char *start;
    size_t size;
} SmtText;

/* The arguments of a "%.*s" that shows a text in a message. */
#define SMT_SHOWN(text) (int)SMT_MIN((text).size, 60), (text).start

/* What a time without an offset means. */
typedef struct {
    enum {
        SMT_CLOCK_UNKNOWN,
        SMT_CLOCK_FIXED,
        SMT_CLOCK_LOCAL /* the process's time zone */
    } kind;
    int offset; /* of a fixed clock, in seconds east of UTC */
} SmtClock;

typedef enum {
    SMT_TIME_BAD,
    SMT_TIME_NEEDS_ZONE,
    SMT_TIME_CALENDAR,
    SMT_TIME_UNIX
} SmtTimeForm;

SmtText smt_trim(SmtText text);

/* Cuts a line without quotes at its commas, and counts all fields. Missing ones are empty. */
size_t smt_split_fields(SmtText line, SmtText *fields, size_t most);

/* With a decimal point or comma. */
bool smt_parse_number(SmtText text, double *number);

bool smt_parse_position(SmtHost *host, SmtText lon, SmtText lat, SmtFix *fix);

/* The first two forms leave an error in the host. */
SmtTimeForm smt_parse_time(SmtHost *host, SmtText text, SmtClock clock, SmtFix *fix);

/* The same, for a date and a time of day that are kept apart. */
SmtTimeForm smt_parse_date_and_time(SmtHost *host, SmtText date, SmtText time, SmtClock clock,
                                    SmtFix *fix);

/* Z, UTC, GMT or an offset such as +05:30, as seconds east of UTC. */
bool smt_parse_offset(SmtText text, int *offset);

#endif
