/*
 * What the server remembers of a crowd from one question to the next. It is kept in a small file,
 * so it also works in read-only transactions and on a standby, and outlasts rollbacks and restarts.
 * The usual size is copied to the table crowd_sizes when that is possible, for dumps and standbys.
 */
#ifndef SMT_PG_CROWD_MEMORY_H
#define SMT_PG_CROWD_MEMORY_H

#include "pg/crowd/options.h"

#include "datatype/timestamp.h"

#define SMT_MAX_SPENDERS 128
#define SMT_MAX_SILENT 1024

typedef struct {
    Oid role;
    int32 questions;
} SmtSpender;

/* A phone that is listed as online, but let a whole timeout pass. */
typedef struct {
    uint64 name_hash;
    TimestampTz wait_again_at;
} SmtSilentPhone;

typedef struct {
    uint32 checksum;
    uint32 topic_hash;

    int32 usual;          /* the most phones that have replied to one question */
    TimestampTz sized_at; /* when an operator last set that, or 0 */
    int32 last_online;    /* how many phones the latest question found, or -1 */
    bool lists_late;      /* the broker has been seen to send presence after the echo */

    int32 slowest_reply; /* how many milliseconds the slowest phone has lately taken */

    int32 day; /* in UTC, as phones count their budgets */
    int32 spent;
    bool is_exhausted; /* most phones declined the latest question for their budgets */
    int32 spender_count;
    SmtSpender spenders[SMT_MAX_SPENDERS]; /* the roles other than the server's owner */

    int32 silent_count;
    SmtSilentPhone silent[SMT_MAX_SILENT];
} SmtCrowdMemory;

/* The memory stays locked from the first call to the second, so do not wait in between. */
SmtCrowdMemory *smt_open_memory(const SmtCrowd *crowd);
void smt_close_memory(const SmtCrowd *crowd, SmtCrowdMemory *memory, bool has_changed);

/*
 * Adds one question to today's spending, or takes it back. Raises an error past the role's share.
 */
void smt_charge(const SmtCrowd *crowd, SmtCrowdMemory *memory, int questions);

#endif
