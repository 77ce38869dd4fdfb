#include "pg/workers/worker.h"

#include "access/xact.h"
#include "catalog/pg_database.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "storage/lock.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "core/wire/topic.h"
#include "pg/common/wait.h"

/*
 * A worker rereads its configuration this often, and checks whether its database is being dropped.
 * That is well within the 5 s for which DROP DATABASE waits for sessions to exit.
 */
#define CYCLE_MS 1000

#define FIRST_PAUSE_MS 250
#define MAX_PAUSE_MS 30000

/* A connection that lasts this long resets the back-off between attempts. */
#define STEADY_MS 10000

/* The first context is reset before each connection, and the second after each cycle of work. */
static MemoryContext connection_memory;
static MemoryContext cycle_memory;

/* Records the current error and rolls back. An error that keeps recurring is logged only once. */
static void recover_from_error(MemoryContext memory)
{
    HOLD_INTERRUPTS();
    MemoryContextSwitchTo(memory);
    if (smt_record_error(CopyErrorData()->message))
        EmitErrorReport();
    AbortOutOfAnyTransaction();
    FlushErrorState();
    MemoryContextSwitchTo(memory);
    RESUME_INTERRUPTS();
}

/* Unlike PostgreSQL's own functions, these two leave the current memory context unchanged. */
static void begin_transaction(void)
{
    MemoryContext memory = CurrentMemoryContext;

    SetCurrentStatementStartTimestamp();
    StartTransactionCommand();
    MemoryContextSwitchTo(memory);
}

static void commit_transaction(void)
{
    MemoryContext memory = CurrentMemoryContext;

    CommitTransactionCommand();
    MemoryContextSwitchTo(memory);
}

/*
 * Before PostgreSQL 17, no process can connect as a role without LOGIN. So the worker connects as a
 * superuser, and switches to its role for each job. The job runs as a security-restricted
 * operation, so it cannot switch back.
 */
void smt_run_job(SmtWorker *worker, void (*job)(SmtWorker *, void *), void *argument)
{
    Oid user;
    int context;

    begin_transaction();
    GetUserIdAndSecContext(&user, &context);
    SetUserIdAndSecContext(worker->role,
                           context | SECURITY_LOCAL_USERID_CHANGE | SECURITY_RESTRICTED_OPERATION);
    job(worker, argument);
    SetUserIdAndSecContext(user, context);
    commit_transaction();
}

bool smt_try_job(SmtWorker *worker, void (*job)(SmtWorker *worker, void *argument), void *argument)
{
    MemoryContext memory = CurrentMemoryContext;
    volatile bool succeeded = false;

    PG_TRY();
    {
        smt_run_job(worker, job, argument);
        succeeded = true;
    }
    PG_CATCH();
    {
        recover_from_error(memory);
    }
    PG_END_TRY();
    return succeeded;
}

bool smt_run_job_unless_locked(SmtWorker *worker, void (*job)(SmtWorker *worker, void *argument),
                               void *argument)
{
    MemoryContext memory = CurrentMemoryContext;
    volatile bool succeeded = false;

    PG_TRY();
    {
        smt_run_job(worker, job, argument);
        succeeded = true;
    }
    PG_CATCH();
    {
        if (geterrcode() != ERRCODE_LOCK_NOT_AVAILABLE &&
            geterrcode() != ERRCODE_T_R_DEADLOCK_DETECTED)
            PG_RE_THROW();
        HOLD_INTERRUPTS();
        AbortOutOfAnyTransaction();
        FlushErrorState();
        MemoryContextSwitchTo(memory);
        RESUME_INTERRUPTS();
    }
    PG_END_TRY();
    return succeeded;
}

/*
 * Exits if a command is dropping, renaming or copying the database, since that command holds the
 * database's lock and waits for all sessions to end. A new worker is started first. It blocks on
 * the same lock, and takes over if the database still exists afterwards.
 */
static void exit_if_database_is_locked(const SmtWorker *worker)
{
    LOCKTAG tag;

    SET_LOCKTAG_OBJECT(tag, InvalidOid, DatabaseRelationId, MyDatabaseId, 0);
    if (LockAcquire(&tag, RowExclusiveLock, false, true) != LOCKACQUIRE_NOT_AVAIL) {
        LockRelease(&tag, RowExclusiveLock, false);
        return;
    }
    ereport(LOG, errmsg("the %s worker of server \"%s\" is exiting because its database is being "
                        "dropped, renamed or copied",
                        worker->key.kind, NameStr(worker->key.server)));
    smt_force_release_slot();
    worker->launch_successor(&worker->key);
    proc_exit(0);
}

/* Returns the worker's configuration, or NULL if the worker is turned off. Needs a transaction. */
static const SmtWorkerConfig *find_config(const SmtWorker *worker)
{
    ListCell *cell;

    if (ConfigReloadPending) {
        ConfigReloadPending = false;
        ProcessConfigFile(PGC_SIGHUP);
    }
    exit_if_database_is_locked(worker);

    List *configs = smt_read_worker_configs();
    foreach (cell, configs) {
        const SmtWorkerConfig *config = lfirst(cell);

        if (memcmp(&config->key, &worker->key, sizeof worker->key) == 0)
            return config;
    }
    return NULL;
}

void smt_apply_config(SmtWorker *worker, Oid server)
{
    worker->role = smt_worker_role(NameStr(worker->config->role));
    worker->crowd = smt_open_crowd(server, worker->role, worker->kind->right);
    if (worker->kind->read_config)
        worker->kind->read_config(worker);
}

/* Rereads the worker's configuration. Returns false if it is turned off, or its server is gone. */
static bool refresh_config(SmtWorker *worker)
{
    const char *name = NameStr(worker->key.server);

    begin_transaction();
    worker->config = find_config(worker);

    Oid server = worker->config ? get_foreign_server_oid(name, true) : InvalidOid;
    worker->crowd = (SmtCrowd){0};
    if (OidIsValid(server))
        smt_apply_config(worker, server);
    else if (worker->config)
        smt_record_error(psprintf("server \"%s\" does not exist", name));
    commit_transaction();
    pgstat_report_stat(false);
    return OidIsValid(server);
}

typedef struct {
    SmtWorker *worker;
    SmtCrowd crowd; /* the options with which the connection was opened */
} Connection;

static void stay_connected(SmtBroker *broker, void *argument)
{
    Connection *connection = argument;
    SmtWorker *worker = connection->worker;

    worker->broker = broker;
    if (worker->kind->subscribe)
        worker->kind->subscribe(worker);
    smt_set_worker_state(SMT_WORKER_RUNNING);
    MemoryContextSwitchTo(cycle_memory);
    while (refresh_config(worker) && smt_same_connection(&worker->crowd, &connection->crowd)) {
        connection->crowd.timeout = worker->crowd.timeout;
        worker->kind->work(worker, smt_now() + CYCLE_MS);
        MemoryContextReset(cycle_memory);
    }
}

/*
 * Connects, and works until the connection's options change or the worker is turned off. Returns
 * false, without connecting, if the worker is already turned off or its server is gone.
 */
static bool serve(SmtWorker *worker)
{
    char will[SMT_TOPIC_SIZE];

    if (!refresh_config(worker))
        return false;

    Connection connection = {worker, worker->crowd};
    if (worker->kind->will_topic) {
        worker->kind->will_topic(&connection.crowd, will);
        connection.crowd.will = will;
    }
    smt_set_worker_state(SMT_WORKER_CONNECTING);
    smt_with_broker(&connection.crowd, &(SmtTraffic){0}, stay_connected, &connection);

    /*
     * A persistent MQTT session that the configuration no longer names is ended, or the broker
     * would keep queueing messages for it.
     */
    const char *session = connection.crowd.session;
    if (session && (!worker->crowd.session || strcmp(session, worker->crowd.session) != 0))
        smt_end_session(&connection.crowd);
    return true;
}

typedef enum {
    CHANGED,
    FAILED,
    TURNED_OFF
} Outcome;

/*
 * Waits before the next attempt. start_workers() ends the wait, so a repair takes effect at once.
 */
static void pause_for(const SmtWorker *worker, double pause)
{
    double end = smt_now() + pause;

    for (bool is_wanted = true; is_wanted && smt_now() < end;) {
        smt_wait_for_socket(PGINVALID_SOCKET, false, Min(end, smt_now() + CYCLE_MS));
        begin_transaction();
        is_wanted = find_config(worker) && !smt_was_signalled();
        commit_transaction();
    }
}

static Outcome try_to_serve(SmtWorker *worker, double pause)
{
    volatile Outcome outcome = FAILED;

    MemoryContextSwitchTo(connection_memory);
    MemoryContextReset(cycle_memory);
    MemoryContextReset(connection_memory);
    PG_TRY();
    {
        pause_for(worker, pause);
        outcome = serve(worker) ? CHANGED : TURNED_OFF;
    }
    PG_CATCH();
    {
        recover_from_error(connection_memory);
        smt_set_worker_state(SMT_WORKER_RETRYING);
    }
    PG_END_TRY();
    return outcome;
}

void smt_run_worker(SmtWorker *worker)
{
    connection_memory =
        AllocSetContextCreate(TopMemoryContext, "smarttrace connection", ALLOCSET_DEFAULT_SIZES);
    cycle_memory =
        AllocSetContextCreate(TopMemoryContext, "smarttrace cycle", ALLOCSET_DEFAULT_SIZES);
    for (double pause = 0;;) {
        double start = smt_now() + pause;
        Outcome outcome = try_to_serve(worker, pause);

        if (outcome == TURNED_OFF && smt_release_slot())
            return;
        if (outcome != FAILED || smt_now() - start >= STEADY_MS)
            pause = 0;
        if (outcome != CHANGED)
            pause = Min(Max(2 * pause, FIRST_PAUSE_MS), MAX_PAUSE_MS);
    }
}
