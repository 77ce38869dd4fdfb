/* Tells whether a call's arguments are those of the call before. */
#ifndef SMT_MEMO_H
#define SMT_MEMO_H

#include "pg/compat.h"

/* Zeroed, it matches nothing. */
typedef struct {
    bool is_set;
    bool is_null;
    Datum value;
} SmtMemo;

/*
 * Compares the bytes as they are, so a TOASTed value is not fetched, and an equal value in
 * another form may not match. length is the type's, and -1 for a varlena.
 */
bool smt_memo_matches(const SmtMemo *memo, NullableDatum datum, int length, bool by_value);

/* Copies into the current memory context. */
SmtMemo smt_memo(NullableDatum datum, int length, bool by_value);

/* A copy of a varlena that leaves a value on disk where it is. */
Datum smt_keep_varlena(Datum value);

#endif
