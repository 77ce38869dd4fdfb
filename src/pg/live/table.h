/*
 * Reads and writes the tables that every fix needs without SQL, which would cost more than
 * processing the fix. No privilege is checked. Indexes and row triggers that users have added are
 * honoured. A table is opened only if it has exactly the columns that this library was built for.
 */
#ifndef SMT_TABLE_H
#define SMT_TABLE_H

#include "pg/compat.h"

#include "access/genam.h"
#include "access/tableam.h"
#include "executor/executor.h"
#include "utils/snapmgr.h"

#include "pg/common/sql.h"

/* An open table. Columns are addressed by position, counted from 0: see sql/parts/live. */
typedef struct {
    Relation relation;
    TupleTableSlot *row;     /* the row that was read last */
    TupleTableSlot *new_row; /* the row that is written next */

    Snapshot snapshot; /* NULL for the active one */
    TableScanDesc scan;
    Relation index;
    IndexScanDesc lookup;
    EState *executor;
    ResultRelInfo *target;
    EPQState recheck;
} SmtTable;

/* Raises an error unless one of the extension's tables has the expected columns. */
void smt_check_layout(Relation table);

/* Pushes a snapshot that sees all that is committed, and all that this transaction has done. */
void smt_push_latest_snapshot(void);

/* Opens one of the extension's tables. Its scans use the active snapshot. */
void smt_open_table(SmtTable *table, const char *name, LOCKMODE lock);

/* Closes the table, and fires the AFTER triggers of its writes. A zeroed SmtTable is left alone. */
void smt_close_table(SmtTable *table);

/* Ends the table's scan. Later ones use this snapshot, or the active one if it is NULL. */
void smt_use_snapshot(SmtTable *table, Snapshot snapshot);

/* Ends the table's scan, and replaces the active snapshot with the latest. */
void smt_renew_snapshot(SmtTable *table);

/* Each smt_seek function starts a scan, whose rows smt_next_row then reads. */
void smt_seek_all(SmtTable *table);
void smt_seek_name(SmtTable *table, const char *index, const char *name);
void smt_seek_number(SmtTable *table, const char *index, StrategyNumber comparison, int64 number);
bool smt_next_row(SmtTable *table, ScanDirection direction);

/* Returns a column of the row that was read last, or 0 if the column is NULL. */
static inline Datum smt_column(const SmtTable *table, int column)
{
    bool is_null;
    Datum value = slot_getattr(table->row, column + 1, &is_null);

    return is_null ? 0 : value;
}

static inline bool smt_has_column(const SmtTable *table, int column)
{
    return !slot_attisnull(table->row, column + 1);
}

/* Sets a column of the new row. A column that is not set is NULL. */
static inline void smt_set_column(SmtTable *table, int column, Datum value)
{
    table->new_row->tts_values[column] = value;
    table->new_row->tts_isnull[column] = false;
}

/*
 * Inserts the new row or, given a valid TID, updates that row with it. Returns the new row's TID.
 */
ItemPointerData smt_write_row(SmtTable *table, const ItemPointerData *tid);

/*
 * Locks the row that was read last against other updates, and reads its latest version. Returns
 * TM_Ok, TM_Deleted, or TM_WouldBlock if the policy is LockWaitSkip.
 */
TM_Result smt_lock_row(SmtTable *table, LockWaitPolicy policy);

void smt_delete_row(SmtTable *table, const ItemPointerData *tid);

#endif
