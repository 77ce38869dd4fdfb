/*
 * The tracking worker receives what the OwnTracks apps publish, and tracks the positions in
 * batches. It acknowledges messages to the broker only after their batch has committed.
 */
#include "pg/workers/worker.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/namespace.h"
#include "common/string.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/memutils.h"

#include "core/wire/topic.h"
#include "pg/common/wait.h"
#include "pg/live/batch.h"
#include "pg/workers/backlog.h"
#include "pg/workers/owntracks.h"

/* The most fixes in one transaction. This bounds how long its locks are held. */
#define BATCH_SIZE 1000

/* A batch ends when no message has come for QUIET_MS, or after GATHER_MS in all. */
#define QUIET_MS 1
#define GATHER_MS 50

/*
 * Returns a topic's last two levels, which are the user and device, or NULL if either is missing.
 */
static const char *object_in_topic(const char *topic)
{
    const char *slash = strrchr(topic, '/');
    const char *name = slash;

    while (name && name > topic && name[-1] != '/')
        name--;
    return name != slash && slash[1] ? name : NULL;
}

typedef struct {
    List *topics;
    List *dropped;
} Settings;

/*
 * The fixes that have been received but not committed. They survive the loss of a connection, so a
 * batch that failed to commit is retried.
 */
static SmtReceivedFix *pending;
static int pending_count;

/*
 * Whether a fix moved an object in this cycle. If so, the clock for max_age is not advanced to the
 * present: the fixes advance it themselves, and may be old ones that the broker had queued.
 */
static bool has_tracked;

/* The current connection's subscriptions were made with these settings. */
static Jsonb *subscribed;

static void check_filter(const char *filter)
{
    int size = (int)strlen(filter);

    if (size == 0 || mosquitto_sub_topic_check(filter) != MOSQ_ERR_SUCCESS ||
        mosquitto_validate_utf8(filter, size) != MOSQ_ERR_SUCCESS)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("\"%s\" is not a topic filter", pg_any_to_server(filter, size, PG_UTF8)),
                errhint("+ stands for one whole level, and # for all the last ones."));
}

/*
 * The MQTT session's name includes the system identifier and the database's OID. So a promoted
 * standby takes the session over, while a restored or copied database gets its own.
 */
static void read_config(SmtWorker *worker)
{
    Settings *settings = worker->settings = palloc(sizeof *settings);
    List *session = smt_config_strings(worker->config, "session");
    ListCell *cell;

    settings->topics = smt_config_strings(worker->config, "topics");
    settings->dropped = smt_config_strings(worker->config, "dropped");
    if (settings->topics == NIL)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("topics must not be empty"),
                errhint("To stop tracking, call disable_tracking."));
    foreach (cell, settings->topics)
        check_filter(lfirst(cell));
    if (session != NIL)
        worker->crowd.session = psprintf("smarttrace-%s-%llx-%u", (char *)linitial(session),
                                         (unsigned long long)GetSystemIdentifier(), MyDatabaseId);
}

/* Converts a name from UTF-8 in place. It becomes empty if the database cannot encode it. */
static void convert_name(SmtWorker *worker, void *object)
{
    unsigned char *name = (unsigned char *)pstrdup(object);
    Oid conversion = FindDefaultConversionProc(PG_UTF8, GetDatabaseEncoding());
    int size = (int)strlen(object);

    if (!OidIsValid(conversion) ||
        pg_do_encoding_conversion_buf(conversion, PG_UTF8, GetDatabaseEncoding(), name, size,
                                      object, sizeof pending->object, true) != size)
        *(char *)object = '\0';
    pfree(name);
}

/* Takes the object's name from a topic. Returns NULL, or what is wrong with the topic. */
static const char *read_name(SmtWorker *worker, const char *topic, char *object)
{
    const char *name = object_in_topic(topic);
    int encoding = GetDatabaseEncoding();

    if (!name)
        return "a topic does not end in a user and a device";
    if (!smt_is_name(name, strlen(name)) ||
        !pg_verify_mbstr(PG_UTF8, name, (int)strlen(name), true))
        return "a topic's user and device are too long, or are not plain text";
    strlcpy(object, name, sizeof pending->object);
    if (encoding != PG_UTF8 && encoding != PG_SQL_ASCII && !pg_is_ascii(name))
        smt_run_job(worker, convert_name, object);
    return *object ? NULL : "a topic has a character that the database's encoding lacks";
}

static void handle_message(SmtWorker *worker, const struct mosquitto_message *message)
{
    SmtHost host = smt_pg_host(CurrentMemoryContext);
    SmtReceivedFix *arrival = &pending[pending_count];
    SmtOwnTracksKind kind =
        smt_parse_owntracks(&host, message->payload, message->payloadlen, &arrival->fix);

    if (kind == SMT_OWNTRACKS_OTHER)
        return;

    const char *problem = read_name(worker, message->topic, arrival->object);
    if (problem)
        smt_record_refusal(problem);
    else if (kind == SMT_OWNTRACKS_BAD || !smt_check_arrival(&host, arrival->object, &arrival->fix))
        smt_record_refusal(psprintf("%s: %s", arrival->object, host.message));
    else
        pending_count++;
}

static void gather(SmtWorker *worker, double deadline)
{
    const struct mosquitto_message *message = smt_receive(worker->broker, deadline);
    double end = smt_now() + GATHER_MS;

    while (message) {
        handle_message(worker, message);
        message = pending_count < BATCH_SIZE
                      ? smt_receive(worker->broker, Min(end, smt_now() + QUIET_MS))
                      : NULL;
    }
}

static void commit_batch(SmtWorker *worker)
{
    has_tracked |= smt_track_or_keep(worker, pending, &pending_count);
}

static void process_batch(SmtWorker *worker, double deadline)
{
    gather(worker, smt_has_backlog() ? Min(deadline, smt_now() + GATHER_MS) : deadline);
    commit_batch(worker);
    smt_acknowledge(worker->broker);
}

static void advance_clock(SmtWorker *worker, void *argument)
{
    SmtWriteBatch batch;

    smt_limit_lock_waits();
    if (smt_sql("SELECT FROM watches WHERE max_age IS NOT NULL LIMIT 1", true, NULL).count == 0)
        return;
    smt_begin_write_batch(&batch, NULL, 0, false);
    smt_advance_clock(&batch, batch.now);
    smt_end_write_batch(&batch);
}

/*
 * Subscribes to the configured topics. Messages that a persistent MQTT session has queued arrive
 * before the broker confirms that, so they are tracked while waiting.
 */
static void subscribe(SmtWorker *worker)
{
    const Settings *settings = worker->settings;
    const Jsonb *wanted = worker->config->settings;

    if (!pending)
        pending = MemoryContextAlloc(TopMemoryContext, BATCH_SIZE * sizeof *pending);
    smt_look_for_backlog();
    commit_batch(worker);
    smt_change_subscriptions(worker->broker, settings->topics, settings->dropped);
    for (double remaining = worker->crowd.timeout; !smt_is_subscribed(worker->broker);) {
        double start = smt_now();

        if (remaining <= 0)
            smt_raise_broker_timeout(worker->broker, "confirm a subscription");
        gather(worker, start + GATHER_MS);
        remaining -= smt_now() - start;
        commit_batch(worker);
        smt_acknowledge(worker->broker);
    }

    Jsonb *copy = MemoryContextAlloc(TopMemoryContext, VARSIZE(wanted));
    if (subscribed)
        pfree(subscribed);
    subscribed = memcpy(copy, wanted, VARSIZE(wanted));
}

static void work(SmtWorker *worker, double deadline)
{
    if (!datumIsEqual(PointerGetDatum(subscribed), PointerGetDatum(worker->config->settings), false,
                      -1))
        subscribe(worker);
    while (smt_now() < deadline)
        process_batch(worker, deadline);
    if (!has_tracked && !smt_has_backlog())
        smt_run_job_unless_locked(worker, advance_clock, NULL);
    has_tracked = false;
}

const SmtWorkerKind smt_tracking_worker = {.name = "tracking",
                                           .right = SMT_RIGHT_LOGIN,
                                           .read_config = read_config,
                                           .subscribe = subscribe,
                                           .work = work};
