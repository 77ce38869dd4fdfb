"""Seeded runs of several connections, whose caches must never change an answer."""

import contextlib
import random
import re
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg2.errors
import pytest

from support.live import TRUTH, check_answers
from support.seeds import scaled, seeds
from support.server_copy import start_server_copy

# These triggers stop a batch half way, when the cache is ahead of the tables.
FAULT = """
    CREATE FUNCTION fault() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        CASE current_setting('test.fault', true)
            WHEN 'error' THEN RAISE 'fault';
            WHEN 'cancel' THEN PERFORM pg_cancel_backend(pg_backend_pid());
            ELSE
        END CASE;
        RETURN NEW;
    END $$;
    CREATE TRIGGER fault BEFORE INSERT ON events FOR EACH ROW EXECUTE FUNCTION fault();
    CREATE TRIGGER fault BEFORE UPDATE ON positions FOR EACH ROW EXECUTE FUNCTION fault();
"""
REFUSALS = (psycopg2.errors.DuplicateObject, psycopg2.errors.UndefinedObject,
            psycopg2.errors.RaiseException, psycopg2.errors.QueryCanceled)


class Dice(random.Random):
    """Makes statements. Places repeat, so that some objects are equally near."""

    def __init__(self, seed):
        super().__init__(seed)
        self.second = 0
        self.places = [f"'SRID=4326;POINT({self.uniform(10, 10.03):.7f} "
                       f"{self.uniform(50, 50.02):.7f})'::geometry" for _ in range(40)]

    def name(self, prefix, count):
        return f"'{prefix}{self.randrange(count)}'"

    def place(self):
        return self.choice(self.places)

    def area(self):
        if self.random() < 0.5:
            return f"area => {self.place()}, radius => {self.uniform(100, 1500)}"
        return f"area => ST_Buffer({self.place()}, {self.uniform(0.002, 0.02)}, 2)"

    def query(self):
        around, k = f"around => {self.name('o', 12)}", self.randint(1, 4)
        radius = f"radius => {self.uniform(100, 1500)}"
        kind, arguments = self.choice([
            ("range", f"{around}, {radius}"), ("count", f"{around}, {radius}"),
            ("area", self.area()), ("count", self.area()),
            ("nearest", f"{k}, {around}"), ("nearest", f"{k}, {self.place()}")])
        age = self.choice(["NULL", "'15 s'", "'60 s'"])
        return f"SELECT watch_{kind}({self.name('q', 5)}, {arguments}, max_age => {age})"

    def fixes(self):
        self.second += self.randrange(8)
        rows = (f"({self.name('o', 12)}, {self.second + self.randint(-9, 3)}, {self.place()})"
                for _ in range(self.choice([1, 1, 2, 8])))
        return f"SELECT feed(ARRAY[{', '.join(rows)}]::fix[], {self.random() < 0.5})"

    def statement(self):
        name, fence = self.name("o", 12), self.name("f", 5)
        time = f"to_timestamp({self.second + self.randrange(20)})"
        choices = {
            self.fixes(): 40,
            self.query(): 10,
            f"SELECT unwatch({self.name('q', 5)})": 5,
            "DELETE FROM watches WHERE name LIKE 'q_'": 1.5,
            f"SELECT add_fence({fence}, {self.area()}, margin => 0)": 6,
            f"SELECT change_fence({fence}, {self.area()})": 4,
            f"SELECT remove_fence({fence})": 3,
            f"SELECT untrack({name}); DELETE FROM latest WHERE object = {name}": 5,
            f"SELECT advance_clock({time}); UPDATE clock SET at = greatest(at, {time})": 4,
        }
        return self.choices(list(choices), list(choices.values()))[0]


def check_fences(db, place):
    assert db.value(f"""SELECT ARRAY(SELECT fences_at({place}) COLLATE "C" ORDER BY 1)
                               = ARRAY(SELECT name FROM fences_over({place}) ORDER BY 1)""")


def transact(db, dice, check, isolation="READ COMMITTED"):
    """Leaves the transaction open."""
    depth = 0
    db.execute(f"BEGIN ISOLATION LEVEL {isolation}")
    for _ in range(dice.choice([1, 2, 4, 10])):
        fault = dice.choice(["SET LOCAL test.fault = error;", "SET LOCAL test.fault = cancel;",
                             "SET LOCAL statement_timeout = 1;", *[""] * 12])
        db.execute("SAVEPOINT step")
        try:
            db.execute(f"{fault} {dice.statement()}; RESET statement_timeout; RESET test.fault")
        except REFUSALS:
            db.execute("ROLLBACK TO step")
        db.execute("RELEASE step")
        if dice.random() < 0.25:
            db.execute("SAVEPOINT part")
            depth += 1
        elif depth and dice.random() < 0.5:
            db.execute(dice.choice(["ROLLBACK TO part; RELEASE part", "RELEASE part"]))
            depth -= 1
        check()


def run(db, seed):
    dice = Dice(seed)
    writers = [db() for _ in range(3)]

    def check():
        check_answers(writer)
        if dice.random() < 0.3:
            check_fences(dice.choice(writers), dice.place())

    for _ in range(60):
        writer = dice.choice(writers)
        transact(writer, dice, check, dice.choice(["READ COMMITTED", "REPEATABLE READ"]))
        ending = dice.choice(["COMMIT", "COMMIT", "COMMIT", "ROLLBACK"])
        if dice.random() < 0.25:
            writer.execute("PREPARE TRANSACTION 'run'")
            check_fences(writer, dice.place())
            dice.choice(writers).execute(f"{ending} PREPARED 'run'")
        else:
            writer.execute(ending)
        if dice.random() < 0.15:
            dice.choice(writers).execute(dice.choice([
                "VACUUM FULL positions, fences, watch_changes", "VACUUM positions",
                "TRUNCATE fences RESTART IDENTITY; TRUNCATE latest, positions, events, watches, "
                "live_clock; UPDATE clock SET at = '-infinity'",
                "TRUNCATE watches RESTART IDENTITY", "TRUNCATE fences"]))
        if dice.random() < 0.05:
            writers[dice.randrange(3)] = db()
        check()
    for writer in writers:
        writer.close()


def test_connections_in_turn(db, public_path, cleanup):
    db.execute(TRUTH + FAULT)
    port = start_server_copy(db, public_path / "copy", cleanup,
                             settings=["max_prepared_transactions=1", "jit=off"])
    server = db.connect(port=port, dbname="postgres")
    for seed in seeds(4):
        print("seed", seed)
        server.execute(f"CREATE DATABASE run TEMPLATE {db.name}")
        server.execute("ALTER DATABASE run SET smarttrace.keep_outliers = on")
        run(lambda: db.connect(port=port, dbname="run"), seed)
        server.execute("DROP DATABASE run WITH (FORCE)")


def test_writers_at_once(db):
    """The expected answers need writers in turn, which a query and advance_clock see to."""
    def write(seed):
        dice = Dice(seed)
        dice.statement = lambda: Dice.statement(dice).replace(
            "SELECT add_fence", "SELECT advance_clock('1900-01-01'), add_fence")
        # A writer that fails must let go of its locks, or the others wait for ever.
        with contextlib.closing(db.connect()) as writer:
            for _ in range(scaled(25)):
                transact(writer, dice, lambda: check_answers(writer))
                writer.execute(dice.choice(["COMMIT", "COMMIT", "ROLLBACK"]))

    db.execute(TRUTH + FAULT + f"ALTER DATABASE {db.name} SET jit = off;"
               "SELECT watch_count('always', 'POINT(10 50)', radius => 900)")
    with ThreadPoolExecutor() as pool:
        list(pool.map(write, seeds(4)[:4]))
    check_answers(db)
    assert {"enter", "leave", "count", "remove"} <= set(db.column("SELECT kind FROM events"))


@pytest.mark.parametrize("has_queries", [False, True], ids=["fences", "queries too"])
def test_writers_side_by_side(db, has_queries):
    """Watches change meanwhile, so the answers are known only after one more fix each."""
    def statement(dice):
        while True:
            text = dice.statement()
            if has_queries or "watch" not in text:
                return re.sub(r"; (DELETE FROM latest|UPDATE clock).*", "", text)

    def write(seed):
        dice = Dice(seed)
        with contextlib.closing(db.connect()) as writer:
            writer.execute("SET test.skips_truth = on; SET deadlock_timeout = 10")
            for _ in range(scaled(150)):
                try:
                    writer.execute("BEGIN")
                    for _ in range(dice.choice([1, 1, 3])):
                        writer.execute(statement(dice))
                    writer.execute(dice.choice(["COMMIT", "COMMIT", "ROLLBACK"]))
                except (*REFUSALS, psycopg2.errors.DeadlockDetected):
                    writer.execute("ROLLBACK")

    def read():
        seen = []
        with contextlib.closing(db.connect()) as reader:
            while (is_writing := not all(each.done() for each in writing)) | bool(
                    taken := reader.column("SELECT seq FROM take_events('c', 7)")):
                seen += taken
                time.sleep(0.002 * is_writing)
        return seen

    db.execute(TRUTH + f"ALTER DATABASE {db.name} SET jit = off; SELECT add_cursor('c')")
    with ThreadPoolExecutor() as pool:
        writing = [pool.submit(write, seed) for seed in seeds(4)[:4]]
        taken = read()
    assert [each.result() for each in writing] == [None] * 4
    assert taken == db.column("SELECT seq FROM events ORDER BY seq") and len(taken) > 100

    dice = Dice(0)
    rows = ", ".join(f"('o{n}', 1000000, {dice.place()})" for n in range(12))
    db.execute(f"SELECT feed(ARRAY[{rows}]::fix[], true)")
    check_answers(db)


@pytest.mark.parametrize("parts", [1, 2])
def test_more_changes_than_the_log_keeps(db, parts):
    other, dice = db.connect(), Dice(1)
    db.execute(TRUTH + "SELECT add_fence('first', 'POINT(10 50)', 9000);" + dice.fixes())
    other.execute("SELECT remove_fence('first'), add_fence('second', 'POINT(10 50)', 9000)")
    for part in range(parts):
        other.execute("""
            INSERT INTO fences (name, area, radius)
            SELECT %s || ' ' || n, ST_Point(n / 1e3, 20), 9 FROM generate_series(1, %s) AS n
        """, part, 52000 // parts)
    other.execute("SELECT add_fence('last', 'POINT(10 50)', 9000)")
    assert db.value("SELECT count(*) FROM watch_changes") < 52000
    for connection in db, other:
        assert connection.column("SELECT fences_at('POINT(10 50)')") == ["second", "last"]
        assert connection.value("""
            SELECT count(*) FROM generate_series(1, 52000) AS n, fences_at(ST_Point(n / 1e3, 20))
        """) == 52000


def test_the_extension_is_made_anew(db):
    other = db.connect()
    for name, ending in ("a", "COMMIT"), ("b", "COMMIT"), ("c", "ROLLBACK"):
        other.execute(f"""
            BEGIN; DROP EXTENSION smarttrace; CREATE EXTENSION smarttrace;
            SELECT add_fence('{name}', 'POINT(1 1)', 9), track('bus', '2025-01-01', 'POINT(1 1)');
            {ending}""")
        for connection in db, other:
            connection.execute("SELECT track('van', clock_timestamp(), 'POINT(1 1)')")
            assert connection.column("SELECT fences_at('POINT(1 1)')") == [min(name, "b")]
        assert db.column("SELECT object FROM events ORDER BY seq") == ["bus", "van"]


def test_a_fence_that_was_prepared_is_seen_after_its_commit(db, public_path, cleanup):
    db = db.connect(port=start_server_copy(db, public_path / "copy", cleanup,
                                           settings=["max_prepared_transactions=1"]))
    db.execute("""
        SELECT fences_at('POINT(1 1)');
        BEGIN; SELECT add_fence('a', 'POINT(1 1)', 9), track('bus', now(), 'POINT(1 1)');
        PREPARE TRANSACTION 'a'""")
    assert db.column("SELECT fences_at('POINT(1 1)')") == []
    db.execute("COMMIT PREPARED 'a'")
    assert db.column("SELECT fences_at('POINT(1 1)')") == ["a"]


def test_queries_are_removed_after_a_cancel_among_them(db):
    db.execute("""
        INSERT INTO arrivals SELECT n, '2025-01-01', ST_Point(n / 1e5, 0)
        FROM generate_series(1, 300) AS n;
        SELECT watch_count('all', 'POINT(0 0)', radius => 900)""")
    for milliseconds in 5, 20, 50:
        db.execute("""
            SELECT watch_count('q' || n, around => 'bus', radius => 900)
            FROM generate_series(1, 50) AS n;
            SELECT track('bus', '2025-01-01', 'POINT(0 0)')""")
        with pytest.raises(psycopg2.errors.QueryCanceled):
            db.execute("""
                SET statement_timeout = %s;
                INSERT INTO arrivals SELECT 'bus', '2025-01-01'::timestamptz + n * interval '1 s',
                    ST_Point(n %% 2 / 1e5, 0) FROM generate_series(1, 100) AS n;
                SELECT pg_sleep(600)""", milliseconds)
        db.execute("RESET statement_timeout; DELETE FROM watches WHERE name <> 'all'")
        db.execute("TRUNCATE events")
        db.execute("SELECT track('van', now(), 'POINT(0 0)'), untrack('van')")
        assert db.rows("SELECT watch, count FROM events ORDER BY seq") == [
            ("all", 302), ("all", 301)]


def test_repeatable_read_refuses_what_another_has_moved(db):
    other = db.connect()
    for watch in "add_fence", "watch_area":
        db.execute(f"SELECT {watch}('{watch}', 'POINT(1 1)', 9)")
        db.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        other.execute("SELECT track(%s, '2025-01-01', 'POINT(1 1)')", watch)
        with pytest.raises(psycopg2.errors.SerializationFailure), contextlib.ExitStack() as stack:
            stack.callback(db.execute, "ROLLBACK")
            db.execute("SELECT track(%s, '2025-01-02', 'POINT(2 2)')", watch)
        assert db.value("SELECT track(%s, '2025-01-02', 'POINT(2 2)')", watch)
    assert db.column("SELECT kind FROM events ORDER BY seq") == [
        "enter", "leave", "enter", "enter", "leave", "leave"]
