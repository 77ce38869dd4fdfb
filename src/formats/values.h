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

/* A copy of a short text, such as a number. A longer one is cut. */
typedef struct {
    size_t size;
    char bytes[256];
} SmtValue;

/* What a time means if it has no offset, or its year last. */
typedef struct {
    enum {
        SMT_CLOCK_UNKNOWN,
        SMT_CLOCK_FIXED,
        SMT_CLOCK_LOCAL /* the process's time zone */
    } kind;
    int offset; /* of a fixed clock, in seconds east of UTC */
    enum {
        SMT_ORDER_UNKNOWN,
        SMT_ORDER_DAY_FIRST,
        SMT_ORDER_MONTH_FIRST
    } order;
} SmtClock;

typedef enum {
    SMT_TIME_BAD,
    SMT_TIME_AMBIGUOUS, /* an option would settle it */
    SMT_TIME_CALENDAR,
    SMT_TIME_UNIX
} SmtTimeForm;

SmtText smt_trim(SmtText text);
bool smt_text_is(SmtText text, const char *words);

/* The value goes without the white space around it. */
void smt_value_add(SmtValue *value, SmtText text);
SmtText smt_value_text(const SmtValue *value);

/* Cuts a line without quotes at its commas, and counts all fields. Missing ones are empty. */
size_t smt_split_fields(SmtText line, SmtText *fields, size_t most);

/* With a decimal point or comma. */
bool smt_parse_number(SmtText text, double *number);

bool smt_parse_position(SmtHost *host, SmtText lon, SmtText lat, SmtFix *fix);

/* Gives a position the signs of its hemispheres, such as "S" and "West". Either may be empty. */
bool smt_apply_hemispheres(SmtHost *host, SmtText east_west, SmtText north_south, SmtFix *fix);

/* Settles an unknown order if the text starts with a date such as 15/06/2024. */
void smt_learn_date_order(SmtText text, SmtClock *clock);

/* The first two forms leave an error in the host. */
SmtTimeForm smt_parse_time(SmtHost *host, SmtText text, SmtClock clock, SmtFix *fix);

/* The same, for a date and a time of day that are kept apart. */
SmtTimeForm smt_parse_date_and_time(SmtHost *host, SmtText date, SmtText time, SmtClock clock,
                                    SmtFix *fix);

/* Z, UTC, GMT or an offset such as +05:30, as seconds east of UTC. */
bool smt_parse_offset(SmtText text, int *offset);

#endif
