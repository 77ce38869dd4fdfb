#include "pg/workers/backlog.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "pg/common/wait.h"
#include "pg/live/batch.h"

#define LOCK_TIMEOUT "50ms"
#define RETRY_MS 200

/* The worker counts as blocked once a backlog has lasted this long. */
#define BLOCKED_MS 1000

/* At most this many fixes of the backlog are tracked in one transaction. */
#define MAX_RETRIED "20000"

static struct {
    MemoryContext memory;
    SmtHost host;
    SmtClaims objects; /* those with fixes in the backlog */
    bool holds_all;    /* every new fix must join the backlog, as no batch can start */
    double since;      /* when the backlog began, or 0 if there is none */
    double retry_at;
    bool is_reported;
} backlog;

typedef struct {
    const SmtReceivedFix *fixes;
    int count;
    bool keeps_all;
    List *kept_objects; /* names, in the caller's memory */
    bool has_more;
    int64 counts[SMT_ARRIVAL_LATE + 1];
} Job;

bool smt_has_backlog(void)
{
    return backlog.since > 0;
}

void smt_look_for_backlog(void)
{
    backlog.holds_all = true;
    backlog.since = backlog.retry_at = smt_now();
    backlog.is_reported = false;
}

void smt_limit_lock_waits(void)
{
    set_config_option("lock_timeout", LOCK_TIMEOUT, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_LOCAL,
                      true, 0, false);
}

static void forget_objects(void)
{
    if (!backlog.memory)
        backlog.memory =
            AllocSetContextCreate(TopMemoryContext, "smarttrace backlog", ALLOCSET_DEFAULT_SIZES);
    MemoryContextReset(backlog.memory);
    backlog.host = smt_pg_host(backlog.memory);
    backlog.objects = (SmtClaims){{.host = &backlog.host}, {.host = &backlog.host}};
}

static Datum array_of(ArrayBuildState *state)
{
    return makeArrayResult(state, CurrentMemoryContext);
}

/* Adds the job's fixes that have no claimed object to the backlog. */
static void keep_unclaimed(const SmtWorker *worker, Job *job, SmtClaim *const *claims)
{
    static const Oid types[] = {TEXTOID, INT8OID, INT4OID, INT4OID};
    ArrayBuildState *columns[lengthof(types)] = {0};

    for (int i = 0; i < job->count; i++) {
        const SmtFix *fix = &job->fixes[i].fix;

        if (claims[i] && claims[i]->object)
            continue;

        Datum values[] = {CStringGetTextDatum(job->fixes[i].object), Int64GetDatum(fix->time),
                          Int32GetDatum(fix->lon), Int32GetDatum(fix->lat)};
        for (size_t j = 0; j < lengthof(types); j++)
            columns[j] =
                accumArrayResult(columns[j], values[j], false, types[j], CurrentMemoryContext);
        job->kept_objects = lappend(job->kept_objects, (char *)job->fixes[i].object);
    }
    if (columns[0])
        smt_sql("INSERT INTO tracking_backlog (crowd, object, milliseconds, lon, lat) "
                "SELECT $1, * FROM unnest($2, $3, $4, $5)",
                false,
                SMT_PARAMETERS(
                    {NAMEOID, NameGetDatum(&worker->key.server)},
                    {TEXTARRAYOID, array_of(columns[0])}, {INT8ARRAYOID, array_of(columns[1])},
                    {INT4ARRAYOID, array_of(columns[2])}, {INT4ARRAYOID, array_of(columns[3])}));
}

static void take_new_fixes(SmtWorker *worker, void *argument)
{
    Job *job = argument;
    SmtHost host = smt_pg_host(CurrentMemoryContext);
    SmtClaims wanted = {{.host = &host}, {.host = &host}};
    SmtClaim **claims = palloc0(job->count * sizeof(SmtClaim *));
    SmtWriteBatch batch;

    for (int i = 0; !job->keeps_all && i < job->count; i++) {
        if (!smt_find_claim(&backlog.objects, job->fixes[i].object))
            claims[i] = smt_add_claim(&wanted, job->fixes[i].object);
    }
    if (wanted.all.count > 0) {
        smt_limit_lock_waits();
        smt_begin_write_batch(&batch, wanted.all.items, wanted.all.count, true);
        for (int i = 0; i < job->count; i++) {
            if (claims[i] && claims[i]->object)
                job->counts[smt_track_fix(&batch, claims[i]->object, &job->fixes[i].fix)]++;
            CHECK_FOR_INTERRUPTS();
        }
        smt_end_write_batch(&batch);
    }
    keep_unclaimed(worker, job, claims);

    /*
     * The commit must reach the disk even with synchronous_commit = off, because the broker
     * discards the messages once they are acknowledged.
     */
    if (worker->crowd.session)
        ForceSyncCommit();
}

static void retry_backlog(SmtWorker *worker, void *argument)
{
    Job *job = argument;
    SmtHost host = smt_pg_host(CurrentMemoryContext);
    SmtClaims claims = {{.host = &host}, {.host = &host}};
    SmtParameter crowd = {NAMEOID, NameGetDatum(&worker->key.server)};
    ArrayBuildState *claimed = initArrayResult(TEXTOID, CurrentMemoryContext, false);
    SmtWriteBatch batch;

    smt_limit_lock_waits();

    SmtRows rows = smt_sql("SELECT DISTINCT object FROM tracking_backlog WHERE crowd = $1", true,
                           SMT_PARAMETERS(crowd));
    if (rows.count == 0)
        return;
    for (int row = 0; row < rows.count; row++)
        smt_add_claim(&claims, TextDatumGetCString(smt_cell(&rows, row, 0)));
    smt_begin_write_batch(&batch, claims.all.items, claims.all.count, true);
    for (size_t i = 0; i < claims.all.count; i++) {
        const SmtClaim *claim = claims.all.items[i];

        if (claim->object)
            accumArrayResult(claimed, CStringGetTextDatum(claim->name), false, TEXTOID,
                             CurrentMemoryContext);
        else
            job->kept_objects = lappend(job->kept_objects, (char *)claim->name);
    }
    rows = smt_sql(
        "WITH taken AS (DELETE FROM tracking_backlog WHERE id IN ("
        "SELECT id FROM tracking_backlog WHERE crowd = $1 AND object IN (SELECT unnest($2)) "
        "ORDER BY id LIMIT " MAX_RETRIED ") RETURNING *) "
        "SELECT object, milliseconds, lon, lat, count(*) OVER () = " MAX_RETRIED
        " FROM taken ORDER BY id",
        false, SMT_PARAMETERS(crowd, {TEXTARRAYOID, array_of(claimed)}));
    for (int row = 0; row < rows.count; row++) {
        SmtFix fix = {DatumGetInt64(smt_cell(&rows, row, 1)),
                      DatumGetInt32(smt_cell(&rows, row, 2)),
                      DatumGetInt32(smt_cell(&rows, row, 3))};
        const SmtClaim *claim =
            smt_find_claim(&claims, TextDatumGetCString(smt_cell(&rows, row, 0)));

        smt_check(&host, smt_fix_check(&host, &fix));
        job->counts[smt_track_fix(&batch, claim->object, &fix)]++;
        job->has_more = DatumGetBool(smt_cell(&rows, row, 4));
        CHECK_FOR_INTERRUPTS();
    }
    smt_end_write_batch(&batch);
}

/* Notes what a committed job did. Returns whether an object moved. */
static bool settle(const Job *job)
{
    int64 moved = job->counts[SMT_ARRIVAL_TRACKED] + job->counts[SMT_ARRIVAL_CORRECTS];
    ListCell *cell;

    smt_count_many(SMT_COUNT_HANDLED, moved + job->counts[SMT_ARRIVAL_HELD]);
    smt_count_many(SMT_COUNT_LATE, job->counts[SMT_ARRIVAL_LATE]);
    for (int64 i = 0; i < job->counts[SMT_ARRIVAL_GLITCH]; i++)
        smt_record_refusal("a position lies at (0, 0)");
    foreach (cell, job->kept_objects)
        smt_add_claim(&backlog.objects, lfirst(cell));
    if (!backlog.holds_all && backlog.objects.all.count == 0) {
        backlog.since = 0;
    } else if (backlog.since == 0) {
        backlog.since = smt_now();
        backlog.retry_at = backlog.since + RETRY_MS / 10.0;
    }
    return moved > 0;
}

static void report_state(const SmtWorker *worker)
{
    bool is_blocked = smt_has_backlog() && smt_now() - backlog.since >= BLOCKED_MS;

    if (is_blocked == backlog.is_reported)
        return;
    backlog.is_reported = is_blocked;
    if (is_blocked)
        smt_record_error("an open transaction keeps positions from being tracked");
    smt_set_worker_state(is_blocked ? SMT_WORKER_BLOCKED : SMT_WORKER_RUNNING);
    if (!is_blocked) {
        ereport(LOG, errmsg("the tracking worker of server \"%s\" has caught up",
                            NameStr(worker->key.server)));
        return;
    }
    ereport(WARNING,
            errmsg("the tracking worker of server \"%s\" is blocked by an open transaction",
                   NameStr(worker->key.server)),
            errdetail("Its positions are kept in smarttrace.tracking_backlog until that ends."));
}

bool smt_track_or_keep(SmtWorker *worker, const SmtReceivedFix *fixes, int *count)
{
    MemoryContext scratch =
        AllocSetContextCreate(CurrentMemoryContext, "smarttrace fixes", ALLOCSET_DEFAULT_SIZES);
    MemoryContext caller = MemoryContextSwitchTo(scratch);
    bool has_moved = false;
    Job job = {0};

    if (!backlog.memory)
        forget_objects();
    if (smt_has_backlog() && smt_now() >= backlog.retry_at) {
        bool is_done = smt_run_job_unless_locked(worker, retry_backlog, &job);

        backlog.holds_all = !is_done || job.has_more;
        backlog.retry_at = smt_now() + (is_done && job.has_more ? 0 : RETRY_MS);
        forget_objects();
        has_moved = settle(is_done ? &job : &(Job){0});
    }
    if (*count > 0) {
        job = (Job){fixes, *count, backlog.holds_all};
        if (!smt_run_job_unless_locked(worker, take_new_fixes, &job)) {
            backlog.holds_all = true;
            job = (Job){fixes, *count, true};
            smt_run_job(worker, take_new_fixes, &job);
        }
        *count = 0;
        has_moved |= settle(&job);
    }
    report_state(worker);
    MemoryContextSwitchTo(caller);
    MemoryContextDelete(scratch);
    return has_moved;
}
