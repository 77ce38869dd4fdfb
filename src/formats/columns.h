/* Finds a CSV file's columns by the names in its header. */
#ifndef SMT_COLUMNS_H
#define SMT_COLUMNS_H

#include "formats/cells.h"

#define SMT_NO_COLUMN SIZE_MAX

typedef struct {
    size_t at[SMT_COLUMN_COUNT]; /* or SMT_NO_COLUMN */
    size_t width;                /* the number of cells in the header */
    int found;
    SmtClock clock; /* the user's, unless the time's name says UTC */
} SmtHeader;

/* False, with the reason in the host, if a column is missing or named twice. */
bool smt_match_header(SmtHost *host, const SmtReadOptions *options, const SmtCells *cells,
                      SmtHeader *header);

/* How well a name suits a column. Lower is better, and INT_MAX is not at all. */
int smt_rank_column(const SmtReadOptions *options, SmtColumn kind, const char *name);

/* Tells the user of a column that may name devices, or may just number the rows. */
void smt_note_id_column(SmtReading *reading, const SmtCells *cells);

#endif
