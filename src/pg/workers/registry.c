#include "pg/workers/registry.h"

#include "funcapi.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/proc.h"
#include "storage/procarray.h"
#include "storage/spin.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"
#include "utils/tuplestore.h"

#include "pg/common/shared.h"

/*
 * This cap is smarttrace's own, not PostgreSQL's, and counts the workers of all databases. It keeps
 * the registry at about 30 kB. The registry reserves no shared memory at start-up, so it comes out
 * of the 100 kB or so that the server keeps spare.
 */
#define MAX_WORKERS 32
#define MESSAGE_SIZE 384

typedef struct {
    TimestampTz at;
    char text[MESSAGE_SIZE];
} LastMessage;

/*
 * A stopped worker's slot is kept until another worker needs it, so that its last error stays
 * visible.
 */
typedef struct {
    SmtWorkerKey key;
    SmtWorkerState state;
    int pid;
    bool is_signalled;
    TimestampTz started_at;
    int64 counters[SMT_COUNTER_COUNT];
    LastMessage error;
    LastMessage refusal;
} Slot;

typedef struct {
    slock_t lock;
    Slot slots[MAX_WORKERS];
} Registry;

static Registry *registry;
static Slot *own_slot;

static void attach(void)
{
    if (!registry)
        registry = smt_shared_memory("smarttrace workers", sizeof *registry);
}

/*
 * Returns the key's slot. If it has none, returns a free one to reuse, that of the stopped worker
 * which started earliest, or NULL if all are running. The caller must hold the spinlock.
 */
static Slot *find_slot(const SmtWorkerKey *key)
{
    Slot *free_slot = NULL;

    for (Slot *slot = registry->slots; slot < registry->slots + MAX_WORKERS; slot++) {
        if (memcmp(&slot->key, key, sizeof *key) == 0)
            return slot;
        if (slot->state == SMT_WORKER_STOPPED &&
            (!free_slot || slot->started_at < free_slot->started_at))
            free_slot = slot;
    }
    return free_slot;
}

/*
 * If the slot's worker is running, sets the flag that makes it reread its configuration, and
 * returns true. The caller must hold the spinlock.
 */
static bool signal_slot(Slot *slot)
{
    if (slot)
        slot->is_signalled = slot->state != SMT_WORKER_STOPPED;
    return slot && slot->is_signalled;
}

bool smt_signal_worker(const SmtWorkerKey *key)
{
    attach();
    SpinLockAcquire(&registry->lock);

    bool is_running = signal_slot(find_slot(key));
    SpinLockRelease(&registry->lock);
    return is_running;
}

bool smt_was_signalled(void)
{
    SpinLockAcquire(&registry->lock);

    bool is_signalled = own_slot->is_signalled;
    own_slot->is_signalled = false;
    SpinLockRelease(&registry->lock);
    return is_signalled;
}

static bool release_slot(bool force)
{
    Slot *slot = own_slot;

    if (!slot)
        return true;
    SpinLockAcquire(&registry->lock);
    if (force || !slot->is_signalled) {
        slot->state = SMT_WORKER_STOPPED;
        own_slot = NULL;
    }
    slot->is_signalled = false;
    SpinLockRelease(&registry->lock);
    return !own_slot;
}

bool smt_release_slot(void)
{
    return release_slot(false);
}

void smt_force_release_slot(void)
{
    release_slot(true);
}

static void release_at_exit(int code, Datum argument)
{
    if (own_slot) {
        smt_record_error("the worker was stopped");
        ereport(LOG, errmsg("the %s worker of server \"%s\" has stopped", own_slot->key.kind,
                            NameStr(own_slot->key.server)));
    }
    release_slot(true);
}

bool smt_claim_slot(const SmtWorkerKey *key)
{
    Slot fresh = {*key, SMT_WORKER_CONNECTING, MyProcPid, .started_at = GetCurrentTimestamp()};

    attach();
    before_shmem_exit(release_at_exit, 0);
    SpinLockAcquire(&registry->lock);

    Slot *slot = find_slot(key);
    if (slot && !signal_slot(slot))
        *(own_slot = slot) = fresh;
    SpinLockRelease(&registry->lock);
    if (!slot)
        ereport(ERROR, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
                errmsg("smarttrace cannot run more than %d workers", MAX_WORKERS),
                errdetail("This limit is built into smarttrace, and counts the workers of all "
                          "databases. Raising max_worker_processes does not change it."));
    return own_slot != NULL;
}

void smt_set_worker_state(SmtWorkerState state)
{
    SpinLockAcquire(&registry->lock);
    own_slot->state = state;
    SpinLockRelease(&registry->lock);
}

void smt_count_many(SmtCounter counter, int64 count)
{
    SpinLockAcquire(&registry->lock);
    own_slot->counters[counter] += count;
    SpinLockRelease(&registry->lock);
}

void smt_count(SmtCounter counter)
{
    smt_count_many(counter, 1);
}

static bool record_message(LastMessage *last, SmtCounter counter, const char *text)
{
    LastMessage fresh = {GetCurrentTimestamp()};

    memcpy(fresh.text, text, pg_mbcliplen(text, (int)strlen(text), MESSAGE_SIZE - 1));

    bool is_new = strcmp(fresh.text, last->text) != 0;
    SpinLockAcquire(&registry->lock);
    own_slot->counters[counter]++;
    *last = fresh;
    SpinLockRelease(&registry->lock);
    return is_new;
}

void smt_record_refusal(const char *cause)
{
    record_message(&own_slot->refusal, SMT_COUNT_REFUSED, cause);
}

bool smt_record_error(const char *message)
{
    return record_message(&own_slot->error, SMT_COUNT_ERRORS, message);
}

static void add_row(const ReturnSetInfo *result, const Slot *slot)
{
    static const char *const states[] = {"stopped", "connecting", "running", "retrying", "blocked"};
    const PGPROC *process = slot->state == SMT_WORKER_RUNNING ? BackendPidGetProc(slot->pid) : NULL;
    SmtWorkerState state = process && process->waitLock ? SMT_WORKER_BLOCKED : slot->state;
    Datum values[] = {CStringGetTextDatum(slot->key.kind),
                      CStringGetTextDatum(NameStr(slot->key.server)),
                      CStringGetTextDatum(states[state]),
                      Int32GetDatum(slot->pid),
                      TimestampTzGetDatum(slot->started_at),
                      Int64GetDatum(slot->counters[SMT_COUNT_HANDLED]),
                      Int64GetDatum(slot->counters[SMT_COUNT_REFUSED]),
                      Int64GetDatum(slot->counters[SMT_COUNT_LATE]),
                      Int64GetDatum(slot->counters[SMT_COUNT_ERRORS]),
                      CStringGetTextDatum(slot->error.text),
                      TimestampTzGetDatum(slot->error.at),
                      CStringGetTextDatum(slot->refusal.text),
                      TimestampTzGetDatum(slot->refusal.at)};
    bool nulls[lengthof(values)] = {[3] = slot->state == SMT_WORKER_STOPPED,
                                    [9] = !slot->error.at,
                                    [10] = !slot->error.at,
                                    [11] = !slot->refusal.at,
                                    [12] = !slot->refusal.at};

    tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

PG_FUNCTION_INFO_V1(worker_states);
Datum worker_states(PG_FUNCTION_ARGS)
{
    InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
    attach();
    for (int i = 0; i < MAX_WORKERS; i++) {
        SpinLockAcquire(&registry->lock);

        Slot slot = registry->slots[i];
        SpinLockRelease(&registry->lock);
        if (slot.key.database == MyDatabaseId)
            add_row((ReturnSetInfo *)fcinfo->resultinfo, &slot);
    }
    return 0;
}
