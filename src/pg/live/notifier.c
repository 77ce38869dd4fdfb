#include "pg/live/notifier.h"

#include "commands/async.h"
#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "storage/spin.h"
#include "tcop/tcopprot.h"
#include "utils/timestamp.h"

#include "pg/common/shared.h"
#include "pg/common/wait.h"

#define CHANNEL "smarttrace_events"

#define IDLE_MS 1000

/* The notifier pauses this long after a NOTIFY, so that many commits share the next. */
#define PAUSE_MS 5

/* A notifier that has not started after this long never will. */
#define START_MS 10000

#define MAX_NOTIFIERS 32
#define COUNTERS 256

PGDLLEXPORT void smt_notifier_main(Datum database);

typedef struct {
    Oid database; /* InvalidOid if the slot is free */
    Latch *latch; /* NULL until the notifier has started */
    TimestampTz wanted_at;
    bool is_pending;
} Slot;

static struct {
    slock_t lock;
    Slot slots[MAX_NOTIFIERS];

    /*
     * These count the commits of events. Databases that share one get a needless NOTIFY at worst.
     */
    uint32 commits[COUNTERS];
} * shared;

static struct {
    SubTransactionId
        first_written_in;  /* invalid if no event was written, or all were rolled back */
    uint32 commits_before; /* the database's counter when the first event was written */
    bool is_delegated;     /* the notifier will announce this commit */
} own;

static void attach(void)
{
    if (!shared)
        shared = smt_shared_memory("smarttrace notifiers", sizeof *shared);
}

static uint32 count_commits(uint32 added)
{
    SpinLockAcquire(&shared->lock);

    uint32 count = shared->commits[MyDatabaseId % COUNTERS] += added;
    SpinLockRelease(&shared->lock);
    return count;
}

/* Returns a database's slot, or NULL. The caller must hold the spinlock. */
static Slot *find_slot(Oid database)
{
    for (Slot *slot = shared->slots; slot < shared->slots + MAX_NOTIFIERS; slot++) {
        if (slot->database == database)
            return slot;
    }
    return NULL;
}

static void free_slot(Slot *slot)
{
    SpinLockAcquire(&shared->lock);
    *slot = (Slot){0};
    SpinLockRelease(&shared->lock);
}

static bool launch(void)
{
    BackgroundWorker process = {.bgw_name = "smarttrace notifier",
                                .bgw_type = "smarttrace notifier",
                                .bgw_flags =
                                    BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
                                .bgw_start_time = BgWorkerStart_RecoveryFinished,
                                .bgw_restart_time = BGW_NEVER_RESTART,
                                .bgw_library_name = "smarttrace",
                                .bgw_function_name = "smt_notifier_main",
                                .bgw_main_arg = ObjectIdGetDatum(MyDatabaseId)};

    return RegisterDynamicBackgroundWorker(&process, NULL);
}

/* Makes sure that a notifier runs, and may ask it to notify. It raises no error. */
static bool call_notifier(bool notifies)
{
    TimestampTz now = GetCurrentTimestamp();
    Latch *latch = NULL;

    SpinLockAcquire(&shared->lock);

    Slot *slot = find_slot(MyDatabaseId);
    bool is_missing = !slot || (!slot->latch && now - slot->wanted_at > START_MS * INT64_C(1000));
    if (!slot)
        slot = find_slot(InvalidOid);
    if (slot) {
        latch = notifies && !slot->is_pending ? slot->latch : NULL;
        slot->database = MyDatabaseId;
        slot->is_pending |= notifies;
        if (is_missing || slot->latch)
            slot->wanted_at = now;
    }
    SpinLockRelease(&shared->lock);
    if (latch)
        SetLatch(latch);
    if (!slot || !is_missing || launch())
        return slot != NULL;
    free_slot(slot);
    return false;
}

void smt_note_event(void)
{
    if (own.first_written_in == InvalidSubTransactionId) {
        attach();
        own.first_written_in = GetCurrentSubTransactionId();
        own.commits_before = count_commits(0);
    }
}

/* If some events stay, they still hold readers up, and their own end will wake them. */
void smt_roll_back_events(SubTransactionId first)
{
    if (own.first_written_in < first)
        return;
    if (count_commits(0) != own.commits_before)
        call_notifier(true);
    memset(&own, 0, sizeof own);
}

/* The NOTIFY is put off until the commit, because a transaction that has notified cannot be
 * prepared. */
void smt_notify_at(XactEvent event)
{
    if (own.first_written_in == InvalidSubTransactionId)
        return;
    if (event == XACT_EVENT_PRE_COMMIT) {
        own.is_delegated = !smt_try_lock(SMT_LOCK_NOTIFY, ExclusiveLock) && call_notifier(false);
        if (!own.is_delegated)
            Async_Notify(CHANNEL, "");
        count_commits(1);
    }
    if (event == XACT_EVENT_COMMIT && own.is_delegated)
        call_notifier(true);
    if (event == XACT_EVENT_ABORT)
        smt_roll_back_events(TopSubTransactionId);
    if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_PREPARE)
        memset(&own, 0, sizeof own);
}

static Slot *own_slot;

static void leave_slot(int code, Datum argument)
{
    if (own_slot)
        free_slot(own_slot);
    own_slot = NULL;
}

/* Returns whether a NOTIFY is due. Leaves the slot if none is, and none has been wanted lately. */
static bool take_request(void)
{
    TimestampTz now = GetCurrentTimestamp();

    SpinLockAcquire(&shared->lock);

    bool is_pending = own_slot->is_pending;
    own_slot->is_pending = false;
    if (!is_pending && now - own_slot->wanted_at > IDLE_MS * INT64_C(1000)) {
        *own_slot = (Slot){0};
        own_slot = NULL;
    }
    SpinLockRelease(&shared->lock);
    return is_pending;
}

void smt_notifier_main(Datum database)
{
    pqsignal(SIGTERM, die);
    BackgroundWorkerUnblockSignals();
    attach();
    before_shmem_exit(leave_slot, 0);
    BackgroundWorkerInitializeConnectionByOid(DatumGetObjectId(database), InvalidOid, 0);
    SpinLockAcquire(&shared->lock);

    Slot *slot = find_slot(MyDatabaseId);
    if (slot && !slot->latch) {
        own_slot = slot;
        slot->latch = MyLatch;
    }
    SpinLockRelease(&shared->lock);
    while (own_slot) {
        if (take_request()) {
            StartTransactionCommand();
            Async_Notify(CHANNEL, "");
            CommitTransactionCommand();
            pg_usleep(PAUSE_MS * 1000L);
        } else if (own_slot) {
            smt_wait_for_socket(PGINVALID_SOCKET, false, smt_now() + IDLE_MS / 4.0);
        }
    }
}
