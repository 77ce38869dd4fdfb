"""Consuming events: cursors, pruning, publishing, and the pattern of docs/guide/events.md."""

import contextlib
import json
import os
import random
import select
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import psycopg2
import pytest
from psycopg2.errors import DuplicateObject, UndefinedObject, UniqueViolation

from support.crowd import START, add_server
from support.locked import Guest
from support.mqtt import Client
from support.searching import wait_for_worker
from support.seeds import seeds
from support.streaming import add_stream_role, blocks, start_worker, stop_worker, wait_for_lock
from support.waiting import PATIENCE, wait_until

PRUNED = psycopg2.errors.ObjectNotInPrerequisiteState


@pytest.fixture(autouse=True)
def depot(db):
    db.execute("SELECT add_fence('depot', 'POINT(10 50)', 100)")


@pytest.fixture
def threads(cleanup):
    return cleanup.enter_context(ThreadPoolExecutor(8))


def commute(db, start, end, name="bus"):
    """Each second gives one event."""
    db.execute("""
        INSERT INTO arrivals SELECT %s, to_timestamp(%s + n), ST_Point(10 + mod(n, 2), 50)
        FROM generate_series(%s, %s - 1) AS n""", name, START, start, end)


def take(db, name="c", count=1000):
    return db.column("SELECT seq FROM take_events(%s, %s)", name, count)


def prune(db, second, force=False):
    return db.value("SELECT prune_events(to_timestamp(%s), %s)", START + second, force)


def test_a_cursor_moves_with_its_transaction(db):
    commute(db, 0, 2)
    assert db.rows("SELECT add_cursor('c'), add_cursor('all', 0)") == [(2, 0)]
    commute(db, 2, 6)
    db.execute("BEGIN")
    assert take(db, count=3) == [3, 4, 5]
    db.execute("ROLLBACK")
    assert [take(db, count=3) for _ in range(3)] == [[3, 4, 5], [6], []]
    db.execute("SELECT move_cursor('c', 4)")
    assert take(db) == [5, 6]
    assert db.rows("SELECT * FROM take_events('all')") == db.rows("TABLE events ORDER BY seq")
    assert db.column("SELECT seq FROM read_events(1, 2)") == [2, 3]


@pytest.mark.parametrize("call, words", [
    ("add_cursor('c')", "already exists"), ("add_cursor(NULL)", "name must not be null"),
    ("add_cursor('d', 1)", "from 0 to 0"), ("move_cursor('c', -1)", "from 0 to 0"),
    ("take_events('d')", "does not exist"), ("move_cursor('d')", "does not exist"),
    ("remove_cursor('d')", "does not exist"), ("take_events('c', 0)", "max_count"),
    ("read_events(NULL)", "after must not be null"), ("prune_events(NULL)", "must not be null"),
])
def test_bad_arguments(db, call, words):
    db.execute("SELECT add_cursor('c')")
    with pytest.raises(psycopg2.Error, match=words):
        db.execute(f"SELECT {call}")


def test_nothing_is_missed_among_writers_rollbacks_and_pruning(db, threads):
    db.execute("SELECT add_cursor('c'), add_cursor('kept'); CREATE TABLE taken (seq bigint)")

    def write(writer, name):
        chance = random.Random(name)
        # A writer that fails must let go of its locks, or the others wait for ever.
        with contextlib.closing(writer):
            for second in range(0, 240, 4):
                writer.execute("BEGIN")
                commute(writer, second, second + 2, name)
                writer.execute("SAVEPOINT half")
                commute(writer, second + 2, second + 4, name)
                writer.execute(chance.choice(["COMMIT", "ROLLBACK", "ROLLBACK TO half; COMMIT"]))

    def consume(consumer, seed):
        chance = random.Random(seed)
        while not all(writing.done() for writing in writings):
            consumer.execute("BEGIN; INSERT INTO taken SELECT seq FROM take_events('c', 3)")
            consumer.execute(chance.choice(["COMMIT", "ROLLBACK"]))

    writings = [threads.submit(write, db.connect(), name) for name in "xyz"]
    others = [threads.submit(consume, db.connect(), seed) for seed in range(2)]
    read = [0]
    while (more := db.column("SELECT seq FROM read_events(%s, 7)", read[-1])) or not all(
            other.done() for other in others) or db.rows("SELECT FROM read_events(%s)", read[-1]):
        read += more
        db.execute("SELECT move_cursor('kept', %s), prune_events('infinity')", read[-1])
    assert [each.result() for each in writings + others] == [None] * 5
    db.execute("INSERT INTO taken SELECT seq FROM take_events('c')")

    chances = [random.Random(name) for name in "xyz"]
    assert len(read) - 1 == sum(each.choice([4, 0, 2]) for each in chances for _ in range(60))
    assert db.column("TABLE taken ORDER BY seq") == read[1:]


def test_pruning_stops_at_a_cursor_unless_it_is_forced(db):
    commute(db, 0, 10)
    commute(db, 0, 1, "late van")
    db.execute("SELECT add_cursor('c', 4)")
    assert prune(db, 2) == 2 and not db.notices
    assert prune(db, 8) == 2 and 'keeping the events that cursor "c"' in db.notices[0]
    assert take(db, count=1) == [5]
    assert prune(db, 8, force=True) == 4 and 'pruning events that cursor "c"' in db.notices[0]
    for call in "take_events('c')", "read_events(7)", "add_cursor('d', 0)", "move_cursor('c', 7)":
        with pytest.raises(PRUNED, match="have been pruned, up to 8"):
            db.execute(f"SELECT {call}")
    db.execute("SELECT move_cursor('c', 8)")
    assert take(db) == [9, 10, 11]
    assert prune(db, 99) == 3 and db.value("SELECT add_cursor('d')") == 11


def test_pruning_minds_a_cursor_that_it_could_not_see_at_first(db, threads):
    commute(db, 0, 4)
    old = db.connect()
    old.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    db.execute("BEGIN; SELECT add_cursor('c', 1)")
    pruning = threads.submit(prune, db.connect(), 99)
    wait_for_lock(db)
    db.execute("COMMIT")
    assert pruning.result() == 1
    with pytest.raises(psycopg2.errors.SerializationFailure):
        prune(old, 99)
    assert take(db) == [2, 3, 4]


def test_a_commit_wakes_a_listener(db):
    db.execute("LISTEN smarttrace_events")
    commute(db.connect(), 0, 1)
    assert select.select([db.connection], [], [], PATIENCE)[0]
    assert db.column("SELECT seq FROM read_events(0)") == [1]
    assert [notice.payload for notice in db.connection.notifies] == [""]


def test_only_a_grant_lets_others_in(db):
    role = f"consumer_{db.name}"
    db.execute(f"CREATE ROLE {role}; SELECT add_cursor('c')")
    assert db.rows("""
        SELECT count(*), count(*) FILTER (WHERE has_function_privilege('public', oid, 'EXECUTE'))
        FROM pg_proc WHERE pronamespace = 'smarttrace'::regnamespace
          AND proname ~ '^_events_|_(events|cursor)$'""") == [(14, 0)]
    commute(db, 0, 1)
    db.execute(f"GRANT EXECUTE ON FUNCTION take_events TO {role}; SET ROLE {role}")
    assert take(db) == [1]
    for table in "events", "event_cursors", "event_horizon":
        with pytest.raises(psycopg2.errors.InsufficientPrivilege):
            db.execute(f"TABLE {table}")


def test_places_survive_a_dump(db, new_database):
    commute(db, 0, 6)
    db.execute("SELECT add_cursor('c', 4)")
    prune(db, 2)
    copy = new_database("template0")
    subprocess.run(["psql", "-Xq", "-v", "ON_ERROR_STOP=1", copy.name], check=True,
                   input=subprocess.check_output(["pg_dump", db.name]))
    copy.execute("SET smarttrace.keep_outliers = on")
    commute(copy, 6, 7)
    assert take(copy) == [5, 6, 7]
    with pytest.raises(PRUNED):
        copy.execute("SELECT read_events(1)")


def change_something(db, chance, second):
    name = f"w{chance.randrange(6)}"
    vehicle, other = (f"v{number}" for number in chance.sample(range(12), 2))
    statement = chance.choice([
        *["SELECT track(%(vehicle)s, to_timestamp(%(time)s), %(place)s)"] * 14,
        "SELECT untrack(%(vehicle)s)", "SELECT remove_fence(%(name)s)", "SELECT unwatch(%(name)s)",
        "SELECT add_fence(%(name)s, %(place)s, 600, 50, 2, true, '5 s')",
        "SELECT change_fence(%(name)s, %(place)s, 400)",
        "SELECT watch_range(%(name)s, %(vehicle)s, 600, '30 s')",
        "SELECT watch_nearest(%(name)s, 3, around => %(vehicle)s)",
        "SELECT watch_count(%(name)s, %(place)s, radius => 600)",
        *["INSERT INTO vehicles VALUES (%(vehicle)s, %(operator)s)"] * 3,
        "UPDATE vehicles SET operator = %(operator)s WHERE object = %(vehicle)s",
        "UPDATE vehicles SET object = %(other)s WHERE object = %(vehicle)s",
        "DELETE FROM vehicles WHERE object = %(vehicle)s",
    ])
    db.execute("BEGIN")
    with contextlib.suppress(DuplicateObject, UndefinedObject, UniqueViolation):
        db.execute(statement, name=name, vehicle=vehicle, other=other, time=START + second,
                   operator=chance.choice("abc"),
                   place=f"POINT({chance.uniform(10, 10.015)} {chance.uniform(50, 50.01)})")
    db.execute("COMMIT" if chance.random() < 0.9 else "ROLLBACK")


@pytest.mark.parametrize("seed", seeds(2))
def test_the_documented_join_and_distinct_equal_recomputing(db, seed):
    chance = random.Random(seed)
    vehicles, upkeep, start = (
        block for block in blocks("guide/events.md", "sql") if "vehicles" in block)
    joined = """FROM watch_answers LEFT JOIN vehicles USING (object)
                WHERE watch NOT IN (SELECT name FROM watches WHERE counts)"""
    db.execute(vehicles)
    for second in range(150):
        change_something(db, chance, second)
    db.execute(upkeep)
    db.execute(start)
    answers = set()
    for second in range(150, 900):
        change_something(db, chance, second)
        if chance.random() < 0.3:
            while db.value("SELECT follow_events()"):
                pass
            assert set(db.rows("TABLE visits")) == set(
                db.rows(f"SELECT watch, object, operator {joined}"))
            distinct = frozenset(db.rows("SELECT watch, operator FROM operators_in"))
            assert distinct == set(
                db.rows(f"SELECT DISTINCT watch, operator {joined} AND operator IS NOT NULL"))
            answers.add(distinct)
    assert len(answers) > 20 and db.rows("SELECT FROM events WHERE kind = 'remove'")


@pytest.fixture
def subscriber(db, broker, cleanup):
    commute(db, 0, 1, "earlier")
    add_server(db, broker.port)
    db.execute("SELECT enable_publishing('city', %s)", add_stream_role(db))
    wait_for_worker(db)
    return cleanup.enter_context(contextlib.closing(Client(broker, "smarttrace/city/events/#")))


def receive(subscriber):
    topic, payload = subscriber.next_message()
    return topic.removeprefix("smarttrace/city/events/"), json.loads(payload)


def test_what_is_published(db, subscriber):
    name = 'a/+#"\\é'
    db.execute("SELECT track(%s, '2025-02-03 08:00:00.25Z', 'POINT(10.0000001 50)')", name)
    db.execute("SELECT watch_count('#', 'POINT(10 50)', radius => 9), unwatch('#')")
    assert receive(subscriber) == ("depot/a%2F%2B%23%22%5C%C3%A9", {
        "seq": 2, "at": "2025-02-03T08:00:00.250Z", "watch": "depot", "kind": "enter",
        "object": name, "lon": 10.0000001, "lat": 50})
    for rest in {"seq": 3, "kind": "count", "count": 2}, {"seq": 4, "kind": "remove"}:
        topic, event = receive(subscriber)
        assert (topic, event) == ("%23", {"at": event["at"], "watch": "#", **rest})

    wait_for_worker(db, "handled = 3")
    db.execute("SELECT move_cursor('publishing city', 0)")
    assert [receive(subscriber)[1]["seq"] for _ in range(4)] == [1, 2, 3, 4]
    db.execute("SELECT disable_publishing('city')")
    assert db.rows("TABLE event_cursors") == []


def test_events_wait_until_a_broker_confirms_them(db, broker, start_broker, subscriber, cleanup):
    db.execute("ALTER SERVER city OPTIONS (SET timeout '200ms')")
    stop_worker(db)
    errors = start_worker(db)["errors"]
    os.kill(broker.pid, signal.SIGSTOP)
    commute(db, 0, 2500)
    wait_for_worker(db, f"errors > {errors}")
    assert prune(db, 9999) == 1

    other = start_broker()
    subscriber = cleanup.enter_context(contextlib.closing(Client(other, "smarttrace/#")))
    db.execute(f"ALTER SERVER city OPTIONS (SET port '{other.port}', SET timeout '60s')")
    db.execute("SELECT start_workers()")
    os.kill(broker.pid, signal.SIGCONT)
    assert [receive(subscriber)[1]["seq"] for _ in range(2500)] == list(range(2, 2502))
    wait_until(lambda: db.value("SELECT seq FROM event_cursors") == 2501, "the cursor to move")


def test_the_publisher_skips_nothing_in_silence(db, subscriber):
    db.execute("BEGIN")
    commute(db, 0, 2)
    prune(db, 1, force=True)
    db.execute("COMMIT")
    wait_for_worker(db, "last_error ~ 'have been pruned'")
    db.execute("SELECT move_cursor('publishing city', 2), start_workers()")
    assert receive(subscriber)[1]["seq"] == 3


def test_a_locked_broker_takes_events_and_shows_them_to_no_phone(db, make_broker, cleanup):
    broker = make_broker()
    with open(broker.folder / "coordinators.acl", "a") as rules:
        rules.write("topic read smarttrace/city/events/#\n")
    broker.start().add_server(db)
    reader, phone = (cleanup.enter_context(contextlib.closing(Guest(login)))
                     for login in (broker.coordinator, broker.enrol()))
    assert reader.subscribe("smarttrace/city/events/#") and phone.subscribe("smarttrace/city/#")

    role = add_stream_role(db)
    db.execute(f"""
        CREATE USER MAPPING FOR {role} SERVER city OPTIONS (username 'coordinator', password %s);
        SELECT enable_publishing('city', '{role}')""", broker.password)
    db.execute("SELECT add_fence('yard', 'POINT(1 2)', 9), track('van', now(), 'POINT(1 2)')")
    assert reader.receive()[0] == "events/yard/van"
    assert phone.drain() == []
