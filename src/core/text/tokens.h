/* The words, numbers, times and points that both text forms are made of. */
#ifndef SMT_TOKENS_H
#define SMT_TOKENS_H

#include "core/geo/fix.h"

typedef struct {
    SmtHost *host;
    const char *type; /* for messages */
    const char *hint;
    const char *start;
    const char *at;
} SmtScanner;

void smt_skip_blanks(SmtScanner *scanner);

/* Moves past blanks, and past a token if that comes next, in either case. */
bool smt_accept(SmtScanner *scanner, const char *token);

/* The rest leave an error in the host when they are false. This one always is. */
bool smt_expected(SmtScanner *scanner, const char *what);

bool smt_scan_token(SmtScanner *scanner, const char *token);
bool smt_scan_end(SmtScanner *scanner);
bool smt_scan_number(SmtScanner *scanner, double *number);

/* Each gives milliseconds: from 90.5, from 08:30:00 and from 2024-06-15T08:30:00Z. */
bool smt_scan_seconds(SmtScanner *scanner, int64_t *duration);
bool smt_scan_clock(SmtScanner *scanner, int32_t *time_of_day);
bool smt_scan_time(SmtScanner *scanner, int64_t *time);

bool smt_scan_point(SmtScanner *scanner, SmtFix *point, bool *timed);

void smt_put_number(SmtBuffer *buffer, double number);
void smt_put_clock(SmtBuffer *buffer, int32_t time_of_day);
void smt_put_point(SmtBuffer *buffer, const SmtFix *point, bool timed);

#endif
