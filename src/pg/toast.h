/*
 * Random access to a large, uncompressed value. detoast_attr_slice searches the TOAST index anew
 * for every slice, which took most of a search's time. This goes through the index once.
 */
#ifndef SMT_TOAST_H
#define SMT_TOAST_H

#include "pg/compat.h"

typedef struct SmtToast SmtToast;

/* NULL for a value that is better read whole, or can only be. */
SmtToast *smt_toast_open(Datum value, size_t *size);

/* An SmtFetch. The range must lie within the value. */
bool smt_toast_read(void *toast, size_t offset, size_t size, uint8_t *into);

/* After an error, the transaction's own clean-up does this. */
void smt_toast_close(SmtToast *toast);

#endif
