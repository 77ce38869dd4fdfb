/*
 * Holds the rows that convert has read, packed and in their order, until it is known whether two
 * files have recorded one device at the same time.
 */
#ifndef SMT_CLI_COMMON_HELD_ROWS_H
#define SMT_CLI_COMMON_HELD_ROWS_H

#include "core/base/map.h"
#include "core/trace/echoes.h"

typedef struct SmtHeldDevice SmtHeldDevice;
typedef bool (*SmtTakeRow)(void *context, const char *device, const SmtFix *fix);

typedef struct {
    SmtTakeRow take;
    void *context;
    SmtLeftOut left_out;

    SmtBuffer rows;
    size_t row_count;
    uint64_t file;
    SmtMap by_name;
    SMT_ARRAY(SmtHeldDevice *) devices;
    SmtHeldDevice *latest;
} SmtHeldRows;

SmtHeldRows smt_new_held_rows(SmtHost *host, SmtTakeRow take, void *context);
void smt_free_held_rows(SmtHeldRows *held);

/* Past the limits on rows and devices, those that are held are released first. */
bool smt_hold_row(SmtHeldRows *held, const char *device, const SmtFix *fix);
void smt_end_held_file(SmtHeldRows *held);

/*
 * Passes the rows to "take" as they were read. For a device with echoes or conflicts, it passes
 * instead what a store would keep, in the place of its first row, and adds to held->left_out.
 */
bool smt_release_rows(SmtHeldRows *held);

#endif
