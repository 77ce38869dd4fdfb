/*
 * The publishing worker sends events to the broker as JSON. It follows a named cursor, which it
 * advances only after the broker has confirmed the events, so each is delivered at least once.
 */
#include "pg/workers/worker.h"

#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/json.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "core/wire/topic.h"
#include "pg/common/backend.h"
#include "pg/common/geometry.h"
#include "pg/common/sql.h"
#include "pg/common/times.h"
#include "pg/common/wait.h"

/* This many events are published at a time, so at most this many are sent twice after a failure. */
#define BACKLOG_SIZE 1000

/* New events are polled for, because a background worker cannot LISTEN. */
#define POLL_MS 50

static const char next_events[] =
    "SELECT e.seq, e.at, e.object, e.watch, e.kind, e.location, e.count, c.seq, "
    "e.count IS NOT NULL FROM _events_of_cursor($1, $2) AS e "
    "JOIN event_cursors AS c ON c.name = $1 ORDER BY e.seq";

enum {
    COLUMN_SEQ,
    COLUMN_AT,
    COLUMN_OBJECT,
    COLUMN_WATCH,
    COLUMN_KIND,
    COLUMN_LOCATION,
    COLUMN_COUNT,
    COLUMN_CURSOR,
    COLUMN_HAS_COUNT
};

/* An event as it is published. Its strings are in UTF-8. */
typedef struct {
    int64 seq;
    const char *watch;
    const char *object; /* NULL for an event without an object */
    const char *json;
} EventMessage;

typedef struct {
    const char *cursor;
    int64 seq;    /* the cursor's position when the events were read */
    List *events; /* EventMessage */
} Backlog;

/* Appends a string member to the JSON, and returns the string in UTF-8. */
static const char *put_text(SmtBuffer *json, const char *key, Datum value)
{
    char *string = TextDatumGetCString(value);
    StringInfo quoted = makeStringInfo();

    string = pg_server_to_any(string, (int)strlen(string), PG_UTF8);
    escape_json(quoted, string);
    smt_put_format(json, ",\"%s\":", key);
    smt_put_string(json, quoted->data);
    return string;
}

static void put_location(SmtBuffer *json, SmtPostgis *postgis, Datum location)
{
    SmtFix fix;

    smt_check(json->host, smt_try_point(postgis, json->host, location, &fix));
    smt_put_string(json, ",\"lon\":");
    smt_put_decimal(json, fix.lon, 7);
    smt_put_string(json, ",\"lat\":");
    smt_put_decimal(json, fix.lat, 7);
}

static EventMessage *format_event(const SmtRows *events, int row, SmtPostgis *postgis)
{
    SmtHost host = smt_pg_host(CurrentMemoryContext);
    SmtBuffer json = {.host = &host};
    EventMessage *event = palloc0(sizeof *event);

    event->seq = DatumGetInt64(smt_cell(events, row, COLUMN_SEQ));
    smt_put_format(&json, "{\"seq\":%lld,\"at\":\"", (long long)event->seq);
    smt_put_time(&json, smt_fix_time(DatumGetTimestampTz(smt_cell(events, row, COLUMN_AT))));
    smt_put_string(&json, "\"");
    event->watch = put_text(&json, "watch", smt_cell(events, row, COLUMN_WATCH));
    put_text(&json, "kind", smt_cell(events, row, COLUMN_KIND));
    if (smt_cell(events, row, COLUMN_OBJECT))
        event->object = put_text(&json, "object", smt_cell(events, row, COLUMN_OBJECT));
    if (smt_cell(events, row, COLUMN_LOCATION))
        put_location(&json, postgis, smt_cell(events, row, COLUMN_LOCATION));
    if (DatumGetBool(smt_cell(events, row, COLUMN_HAS_COUNT)))
        smt_put_format(&json, ",\"count\":%d", DatumGetInt32(smt_cell(events, row, COLUMN_COUNT)));
    smt_put_bytes(&json, "}", sizeof "}");
    event->json = (const char *)json.data;
    return event;
}

/* Fills a Backlog with the next events after its cursor, without moving the cursor. */
static void read_events(SmtWorker *worker, void *argument)
{
    Backlog *backlog = argument;
    SmtPostgis postgis = {0};
    SmtRows events = smt_sql(next_events, true,
                             SMT_PARAMETERS({TEXTOID, CStringGetTextDatum(backlog->cursor)},
                                            {INT4OID, Int32GetDatum(BACKLOG_SIZE)}));

    if (events.count == 0)
        return;
    backlog->seq = DatumGetInt64(smt_cell(&events, 0, COLUMN_CURSOR));
    smt_find_postgis(&postgis, TupleDescAttr(events.columns, COLUMN_LOCATION)->atttypid,
                     CurrentMemoryContext);
    for (int row = 0; row < events.count; row++)
        backlog->events = lappend(backlog->events, format_event(&events, row, &postgis));
}

/* Moves the cursor past the backlog's events, unless somebody else has moved the cursor. */
static void advance_cursor(SmtWorker *worker, void *argument)
{
    const Backlog *backlog = argument;
    const EventMessage *last = llast(backlog->events);

    smt_sql(
        "SELECT _events_advance_cursor(name, $3) "
        "FROM (SELECT name FROM event_cursors WHERE name = $1 AND seq = $2 FOR UPDATE) AS unmoved",
        false,
        SMT_PARAMETERS({TEXTOID, CStringGetTextDatum(backlog->cursor)},
                       {INT8OID, Int64GetDatum(backlog->seq)},
                       {INT8OID, Int64GetDatum(last->seq)}));
}

static void read_config(SmtWorker *worker)
{
    List *names = smt_config_strings(worker->config, "cursor");

    if (names == NIL)
        elog(ERROR, "the setting cursor is missing");
    worker->settings = pg_any_to_server(linitial(names), (int)strlen(linitial(names)), PG_UTF8);
}

static void publish(SmtWorker *worker, const EventMessage *event)
{
    const char *crowd = worker->crowd.crowd;
    char *topic = palloc(smt_event_topic_size(crowd, event->watch, event->object));

    smt_event_topic(topic, crowd, event->watch, event->object);
    smt_publish_confirmed(worker->broker, topic, event->json);
}

/* Publishes the next events. Returns false if there were none. */
static bool publish_next(SmtWorker *worker)
{
    Backlog backlog = {worker->settings};
    ListCell *cell;

    smt_run_job(worker, read_events, &backlog);
    if (backlog.events == NIL)
        return false;
    foreach (cell, backlog.events)
        publish(worker, lfirst(cell));
    smt_await_confirmations(worker->broker);
    smt_run_job(worker, advance_cursor, &backlog);
    smt_count_many(SMT_COUNT_HANDLED, list_length(backlog.events));
    return true;
}

static void work(SmtWorker *worker, double deadline)
{
    MemoryContext scratch =
        AllocSetContextCreate(CurrentMemoryContext, "smarttrace backlog", ALLOCSET_DEFAULT_SIZES);
    MemoryContext caller = MemoryContextSwitchTo(scratch);

    while (smt_now() < deadline) {
        if (!publish_next(worker))
            smt_receive(worker->broker, smt_now() + POLL_MS); /* this also sends keep-alives */
        MemoryContextReset(scratch);
    }
    MemoryContextSwitchTo(caller);
}

const SmtWorkerKind smt_publishing_worker = {
    .name = "publishing", .right = SMT_RIGHT_LOGIN, .read_config = read_config, .work = work};
