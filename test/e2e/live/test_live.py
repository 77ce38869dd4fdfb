"""Tracking among the rest of PostgreSQL: statements, triggers, rights, a standby and a crash."""

import io
import os
import re
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg2
import pytest

from support import SOURCE_TREE
from support.server_copy import start_server, start_server_copy
from support.waiting import wait_until

# Each of 50 objects goes in or out of the yard with each fix.
SHUTTLE = """
    SELECT (n %% 50)::text AS object, to_timestamp(n) AS at,
           ST_Point(1, 1 + n / 50 %% 2) AS location
    FROM generate_series(%s, %s) AS n
"""
EVENTS = "SELECT at, object, watch, kind, count FROM events ORDER BY seq"


@pytest.fixture
def yard(db):
    db.execute("SELECT add_fence('yard', 'POINT(1 1)', 100)")
    return db


def entered(db):
    return db.column("SELECT object FROM events WHERE kind = 'enter' ORDER BY seq")


def test_the_manuals_examples(db):
    text = (SOURCE_TREE / "docs/guide/live.md").read_text()
    example, *_, grants = re.findall(r"^```sql\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    printed = re.findall(r"^ +(\d) \| (.*?) +\| (.*?) +\| (\w+)$", text, re.MULTILINE)
    assert [(str(seq), *rest) for seq, *rest in db.rows(example)] == printed != []

    db.execute("BEGIN;" + grants + """
        SET ROLE dispatcher;
        SELECT add_fence('a', 'SRID=3857;POINT(0 0)', 9), change_fence('a', margin => 5),
               watch_nearest('b', 1, location => 'POINT(0 0)');
        SET ROLE feeder;
        SELECT track('car', now(), 'SRID=3857;POINT(0 0)');
        INSERT INTO arrivals VALUES ('cab', now(), 'POINT(0 0)');
        SET ROLE dispatcher""")
    assert db.rows("SELECT watch, object FROM watch_answers WHERE watch < 'c' ORDER BY 1, 2") == [
        ("a", "cab"), ("a", "car"), ("b", "cab")]
    db.execute("SELECT remove_fence('a'), unwatch('b'); TABLE events; TABLE positions")
    with pytest.raises(psycopg2.errors.InsufficientPrivilege):
        db.execute("SELECT untrack('car')")
    db.execute("ROLLBACK")


def test_bad_and_late_rows_are_counted(yard):
    yard.copy("COPY arrivals FROM STDIN CSV", io.StringIO(
        "b,2025-01-02,POINT(1 1)\nc,,POINT(1 1)\nc,infinity,POINT(1 1)\nc,2025-01-01,POINT(1 99)\n"
        "a,2025-01-01,POINT(1 1)\na,2025-01-01,POINT(2 2)\nc,2025-01-01,POINT EMPTY\n"))
    assert entered(yard) == ["a", "b"]  # psycopg2 hands a COPY's notices over only now
    warning, notice = yard.notices
    assert "rejected 4 of 7 positions" in warning and "row 2: a position needs" in warning
    assert "ignored 1 of 7" in notice


@pytest.mark.parametrize("statement, expected", [
    ("WITH w AS ({put} ('a', {t}, {p})) {put} ('b', {t} + '1 s', {p})", "ab"),
    ("WITH w AS ({put} ('a', {t}, {p}) RETURNING *), v AS ({put} ('b', {t} + '1 s', {p}))"
     "SELECT track('c', {t}, location) FROM w LIMIT 1", "cab"),
    ("WITH w AS ({put} ('a', {t}, {p}) RETURNING *)"
     "INSERT INTO arrivals SELECT 'b', at + '1 s', location FROM w", "ab"),
    ("{put} ('a', {t}, {p}), (nested('b', 1), {t}, {p}), (nested('c', 0), {t}, {p})", "Babc"),
    ("{put} ('a', {t}, {p}) RETURNING track('b', at, location), untrack('c')", "ba"),
    ("INSERT INTO arrivals TABLE arrivals", ""),
    ("EXPLAIN {put} ('a', {t}, {p}); EXPLAIN ANALYZE {put} ('b', {t}, {p})", "b"),
])
def test_odd_statements_on_arrivals(yard, statement, expected):
    yard.execute("""
        CREATE FUNCTION nested(name text, divisor int) RETURNS text LANGUAGE plpgsql AS $$ BEGIN
            INSERT INTO arrivals SELECT upper(name), now(), ST_Point(1, 1 / n)
            FROM unnest(ARRAY[1, divisor]) AS n;
            RETURN name;
        EXCEPTION WHEN division_by_zero THEN
            RETURN name;
        END $$""")
    with pytest.raises(psycopg2.errors.DivisionByZero):
        yard.execute("INSERT INTO arrivals SELECT 'x', now(), ST_Point(1, 1 / n) "
                     "FROM generate_series(1, 0, -1) AS n")
    yard.execute(statement.format(put="INSERT INTO arrivals VALUES", t="now()", p="ST_Point(1, 1)"))
    assert "".join(entered(yard)) == expected


def test_users_triggers_and_indexes(yard):
    yard.execute("""
        CREATE INDEX ON events (lower(object)) WHERE kind = 'enter';
        CREATE INDEX ON positions USING gist (location);
        CREATE TABLE moves (latitude float8);
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN INSERT INTO moves VALUES (ST_Y(NEW.location)); RETURN NEW; END';
        CREATE TRIGGER early BEFORE UPDATE ON positions FOR EACH ROW EXECUTE FUNCTION note();
        CREATE TRIGGER late AFTER UPDATE ON positions FOR EACH ROW EXECUTE FUNCTION note();
        CREATE FUNCTION tow() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN PERFORM track('trailer', NEW.at, NEW.location); RETURN NEW; END $$;
        CREATE TRIGGER tow AFTER INSERT ON events FOR EACH ROW WHEN (NEW.object = 'Bus')
            EXECUTE FUNCTION tow();
        SELECT track('Bus', to_timestamp(n), ST_Point(1, n)) FROM generate_series(1, 2) AS n;
        SET enable_seqscan = off""")
    assert yard.column("TABLE moves") == [2] * 4
    assert yard.value("SELECT count(*) FROM positions WHERE location && ST_Point(1, 2)") == 2
    assert yard.value("SELECT seq FROM events WHERE lower(object) = 'bus' AND kind = 'enter'") == 1
    assert entered(yard) == ["Bus", "trailer"]

    yard.execute("CREATE TRIGGER soon BEFORE INSERT ON events FOR EACH ROW EXECUTE FUNCTION tow()")
    with pytest.raises(psycopg2.errors.FeatureNotSupported, match="while a position is being"):
        yard.execute("SELECT track('van', now(), 'POINT(1 1)')")


def test_a_trigger_cannot_skip_a_position(yard):
    yard.execute("""
        CREATE FUNCTION skip() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
        CREATE TRIGGER skip BEFORE UPDATE ON positions FOR EACH ROW EXECUTE FUNCTION skip()""")
    with pytest.raises(psycopg2.errors.TriggeredActionException, match="must not skip a row"):
        yard.execute(f"SELECT track(object, at, location) FROM ({SHUTTLE}) AS s", 0, 50)


def test_a_clock_that_was_advanced_before_any_query_holds(db):
    db.execute("SELECT track('bus', to_timestamp(0), 'POINT(1 1)'), advance_clock()")
    db.connect().execute("SELECT watch_area('fresh', 'POINT(1 1)', 9, '1 h')")
    assert entered(db) == []


def test_the_clock_keeps_up_with_now_while_a_fix_lies_ahead(db):
    db.execute("""
        SELECT watch_area('fresh', 'POINT(1 1)', 9, '200 ms'), track('bus', now(), 'POINT(1 1)'),
               track('early', now() + '9 min', 'POINT(5 5)'), pg_sleep(0.25)""")
    db.execute("SELECT track('van', now() - interval '210 ms', 'POINT(1 1)')")
    assert db.rows("TABLE watch_answers") == []


def test_a_users_trigger_on_fences_may_look_at_them_and_skip_a_row(yard):
    yard.execute("""
        CREATE FUNCTION vet() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            RETURN CASE WHEN NOT EXISTS (SELECT FROM fences_at(NEW.area)) THEN NEW END;
        END $$;
        CREATE TRIGGER vet BEFORE INSERT OR DELETE ON fences FOR EACH ROW EXECUTE FUNCTION vet();
        INSERT INTO fences VALUES ('a', 'POINT(2 2)', 9), ('b', 'POINT(2 2)', 9);
        DELETE FROM fences""")
    assert yard.column("SELECT fences_at('POINT(2 2)')") == ["a"]
    assert yard.rows(EVENTS) == []


def test_ids_are_not_used_again(yard):
    yard.execute("""
        SELECT track('bus', now(), 'POINT(1 1)'), watch_area('here', 'POINT(1 1)', 9);
        TRUNCATE fences, watches RESTART IDENTITY;
        SELECT add_fence('far', 'POINT(5 5)', 9), watch_range('near', 'van', 9)""")
    assert yard.rows("TABLE watch_answers") == []


def test_a_connection_goes_on_once_a_damaged_state_is_gone(yard):
    yard.execute("SELECT track('bus', '2025-01-01', 'POINT(2 2)'); UPDATE positions SET state = ''")
    with pytest.raises(psycopg2.Error, match="state of an object cannot be read"):
        yard.execute("SELECT track('bus', now(), 'POINT(1 1)')")
    yard.execute("DELETE FROM positions; SELECT track('bus', now(), 'POINT(1 1)')")
    assert entered(yard) == ["bus"]


def test_only_committed_events_wake_a_listener(yard):
    yard.execute("LISTEN smarttrace_events")
    enter = "SELECT track('bus', now(), 'POINT(1 1)')"
    yard.execute(f"BEGIN; {enter}; ROLLBACK; BEGIN; SAVEPOINT s; {enter}; ROLLBACK TO s; COMMIT")
    assert yard.connection.notifies == []
    yard.execute(f"BEGIN; {enter}; SAVEPOINT s; SELECT untrack('bus'); ROLLBACK TO s; COMMIT")
    assert len(yard.connection.notifies) == 1


def test_the_callers_search_path_does_not_matter(db):
    db.execute("""
        SET search_path = pg_temp;
        CREATE TABLE fences (); CREATE TABLE watches ();
        CREATE TABLE events (); CREATE TABLE positions ();
        SELECT smarttrace.add_fence('a', 'SRID=3857;POLYGON((0 0,9 0,0 9,0 0))'),
               smarttrace.change_fence('a', margin => 1),
               smarttrace.watch_area('b', 'POINT(0 0)', 9),
               smarttrace.track('bus', now(), 'SRID=3857;POINT(1 1)'),
               smarttrace.remove_fence('a'), smarttrace.unwatch('b')""")
    assert db.value("SELECT count(*) FROM smarttrace.events") == 4


def test_a_standby_follows_the_fences_and_refuses_to_track(yard, public_path, cleanup):
    standby = yard.connect(port=start_server_copy(yard, public_path / "standby", cleanup, "-R"))
    reader = yard.connect()
    reader.execute("SET default_transaction_read_only = on")
    for db in standby, reader:
        assert db.column("SELECT fences_at('POINT(1 1)')") == ["yard"]
        for call in ("track('a', now(), 'POINT(1 1)')", "untrack('a')", "advance_clock()",
                     "unwatch('a')"):
            with pytest.raises(psycopg2.errors.ReadOnlySqlTransaction):
                db.execute(f"SELECT {call}")
    yard.execute("SELECT remove_fence('yard'), add_fence('new', 'POINT(1 1)', 9)")
    wait_until(lambda: standby.column("SELECT name FROM fences") == ["new"], "the standby")
    assert standby.column("SELECT fences_at('POINT(1 1)')") == ["new"]


@pytest.mark.parametrize("query",
                         ["", "SELECT watch_nearest('near', 3, NULL, '0', max_age => '1 min')"],
                         ids=["fence", "query"])
@pytest.mark.parametrize("begin", ["", "BEGIN"], ids=["commits", "one transaction"])
def test_memory_does_not_grow_with_the_stream(yard, query, begin):
    def stream(start):
        for first in range(start, start + 8000, 400):
            yard.execute(f"SELECT count(track(object, at, location)) FROM ({SHUTTLE}) AS s",
                         first, first + 199)
            yard.execute(f"INSERT INTO arrivals {SHUTTLE}", first + 200, first + 399)
        yard.execute("""
            SELECT count(track(n::text, to_timestamp(%s), 'POINT(5 5)') AND untrack(n::text))
            FROM generate_series(%s + 100, %s + 1100) AS n""", start, start, start)
        return yard.rows("""
            SELECT sum(used_bytes) FILTER (WHERE name <> 'TopTransactionContext'), sum(used_bytes)
            FROM pg_backend_memory_contexts WHERE name <> 'Combo CIDs'""")[0]

    yard.execute(f"SELECT; {query}; {begin}")
    stream(0)
    before, after = stream(8000), stream(16000)
    # The names of the thousand untracked objects wait for the commit.
    assert after[0] - before[0] < 24000
    # PostgreSQL itself lists each command that replaces a row of the same transaction.
    assert after[1] - before[1] < 170000


@pytest.mark.parametrize("call", [
    "track('0', to_timestamp(9000 + n), ST_Point(1, n %% 2))", "untrack(n::text)"])
def test_many_calls_in_one_transaction_do_not_slow_down(yard, call):
    """Counted in pages and rows read, which do not depend on the machine."""
    def work(count):
        yard.execute("VACUUM FULL positions, live_clock, watch_changes")
        db = yard.connect()
        db.execute(f"BEGIN; SELECT count({call}) FROM generate_series(1, %s) AS n", count)
        done = db.value("""
            SELECT sum(pg_stat_get_xact_blocks_fetched(oid) + pg_stat_get_xact_tuples_returned(oid))
            FROM pg_class WHERE relnamespace = 'smarttrace'::regnamespace""")
        db.execute("ROLLBACK")
        return done

    yard.execute("""
        INSERT INTO arrivals SELECT n, to_timestamp(0), ST_Point(n / 1e3, 0)
        FROM generate_series(1, 16000) AS n;
        SELECT watch_nearest('near', 1, around => '0')""")
    assert work(16000) < 5 * work(4000)


def test_the_key_finds_a_row_that_one_transaction_wrote_many_times(yard):
    yard.execute(f"CREATE EXTENSION amcheck; SELECT track(object, at, location) FROM ({SHUTTLE}) s",
                 0, 4999)
    yard.execute("SELECT bt_index_parent_check('positions_pkey', true); SET enable_seqscan = off")
    assert yard.column("SELECT extract(epoch FROM at) FROM positions WHERE object = '7'") == [4957]


def kill_server(folder):
    """All of its processes at once, so that none can tidy up."""
    postmaster = int((folder / "postmaster.pid").read_text().split()[0])
    os.kill(postmaster, signal.SIGSTOP)
    children = Path(f"/proc/{postmaster}/task/{postmaster}/children").read_text()
    pids = [postmaster, *map(int, children.split())]
    for pid in pids:
        os.kill(pid, signal.SIGKILL)
    os.waitpid(postmaster, 0)

    def has_ended(pid):
        try:
            return not Path(f"/proc/{pid}/maps").read_text()
        except OSError:
            return True

    wait_until(lambda: all(map(has_ended, pids)), "the server to end")


def test_no_committed_event_is_lost_or_doubled_by_a_kill(yard, public_path, cleanup):
    def send(db, batch):
        db.execute(f"INSERT INTO arrivals {SHUTTLE}", batch * 70, batch * 70 + 69)

    def stream(db, confirmed):
        with pytest.raises(psycopg2.OperationalError):
            while True:
                send(db, len(confirmed))
                confirmed.append(True)

    yard.execute("SELECT watch_nearest('near', 3, around => '0', max_age => '40 s')")
    folder, sent = public_path / "copy", 0
    port = start_server_copy(yard, folder, cleanup)
    for _ in range(3):
        confirmed = []  # the feed starts over each time
        with ThreadPoolExecutor() as pool:
            feeding = pool.submit(stream, yard.connect(port=port), confirmed)
            wait_until(lambda: len(confirmed) > sent + 20 or feeding.done(), "some batches")
            kill_server(folder)
            feeding.result()
        start_server(folder, port, cleanup)
        survivors = yard.connect(port=port).rows(EVENTS)

        # The batch that was under way is there whole, or not at all.
        for batch in range(sent, len(confirmed)):
            send(yard, batch)
        without = yard.rows(EVENTS)
        send(yard, len(confirmed))
        assert survivors in (without, yard.rows(EVENTS))
        sent = len(confirmed)
