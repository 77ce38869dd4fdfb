"""Noise, glitches, wrong clocks and buffered fixes, under the default settings."""

import random

import psycopg2.errors
import pytest

from support.seeds import seeds

pytestmark = pytest.mark.usefixtures("defaults")

DEPOT = "SELECT add_fence('depot', ST_MakeEnvelope(10, 50, 10.01, 50.01, 4326){})"
WEST, INSIDE, EAST = 9.99, 10.005, 10.02


def feed(db, fixes, in_bulk=False):
    """Each fix is (second, longitude) or (second, longitude, latitude)."""
    rows = ", ".join(
        f"('van', to_timestamp(1.7e9 + {second}), ST_Point({lon}, {[*lat, 50.005][0]}))"
        for second, lon, *lat in fixes)
    db.execute(f"INSERT INTO arrivals VALUES {rows}" if in_bulk else
               f"SELECT track(a, b, c) FROM (VALUES {rows}) AS fixes (a, b, c)")


def events(db):
    return db.rows("SELECT kind, (extract(epoch FROM at) - 1.7e9)::int FROM events ORDER BY seq")


@pytest.mark.parametrize("option, count", [("", 1), (", margin => 0", 20)])
def test_a_van_that_is_parked_on_the_edge_enters_once(db, option, count):
    db.execute(DEPOT.format(option))
    feed(db, [(30 * n, INSIDE, 50 + 0.00005 * (-1) ** n) for n in range(20)])
    assert len(events(db)) == count


@pytest.mark.parametrize("in_bulk", [False, True])
@pytest.mark.parametrize("glitch", [(1, 0, 0), (1, 11, 50)])
def test_a_glitch_gives_no_event(db, glitch, in_bulk):
    db.execute(DEPOT.format(""))
    feed(db, [(0, INSIDE), glitch, (2, INSIDE)], in_bulk)
    assert events(db) == [("enter", 0)]


def test_a_real_jump_counts_once_the_next_fix_confirms_it(db):
    db.execute(DEPOT.format(""))
    feed(db, [(0, INSIDE), (1, 11), (2, 11)])
    assert events(db) == [("enter", 0), ("leave", 1)]


def test_a_fix_from_the_future_gives_way_to_a_true_one(db):
    db.execute(DEPOT.format(""))
    db.execute(f"SELECT track('van', now() + '9 min', 'POINT({EAST} 50.005)')")
    assert db.value(f"SELECT track('van', now(), 'POINT({INSIDE} 50.005)')")
    assert db.column("SELECT kind FROM events") == ["enter"]


@pytest.mark.parametrize("in_bulk", [False, True])
def test_buffered_fixes_report_their_visit(db, in_bulk):
    db.execute(DEPOT.format(""))
    feed(db, [(0, WEST), (900, EAST)])
    feed(db, [(60, WEST), (120, INSIDE), (180, INSIDE), (240, EAST)], in_bulk)
    assert events(db) == [("late_enter", 120), ("late_leave", 240)]
    assert db.rows("TABLE watch_answers") == []


def test_a_buffered_visit_counts_although_the_van_is_back_inside(db):
    db.execute(DEPOT.format(""))
    feed(db, [(0, WEST), (3600, INSIDE)])
    feed(db, [(600, INSIDE), (900, INSIDE), (1200, EAST), (3400, EAST), (3540, INSIDE)])
    feed(db, [(3660, INSIDE), (3720, INSIDE)])
    assert events(db) == [("enter", 3600), ("late_enter", 600), ("late_leave", 1200)]


def test_a_crossing_needs_two_fixes_of_one_trip(db):
    db.execute(DEPOT.format(", crossing => true"))
    feed(db, [(0, WEST), (3 * 86400, EAST), (3 * 86400 + 60, WEST)])
    assert events(db) == [("cross", 3 * 86400 + 60)]


def test_a_box_that_could_go_either_way_round_is_refused(db):
    with pytest.raises(psycopg2.errors.InvalidParameterValue, match="either way round"):
        db.execute("SELECT add_fence('wide', ST_MakeEnvelope(-100, 20, 100, 40, 4326))")


def test_a_cursor_gets_the_events_after_a_truncate(db):
    db.execute(DEPOT.format("") + ", add_cursor('c', 0)")
    feed(db, [(60 * n, [INSIDE, EAST][n % 2]) for n in range(8)])
    assert len(db.rows("SELECT take_events('c')")) == 8
    db.execute("TRUNCATE events RESTART IDENTITY")
    feed(db, [(60 * n, [INSIDE, EAST][n % 2]) for n in range(8, 13)])
    assert len(db.rows("SELECT take_events('c')")) == 5


def test_sending_a_feed_twice_adds_nothing(db):
    db.execute(DEPOT.format(", dwell => '2 min', crossing => true"))
    kinds = set()
    for seed in seeds(40):
        chance = random.Random(seed)
        fixes, second = [], 0
        for _ in range(40):
            second += chance.choice([1, 30, 30, 90, 900])
            fixes.append((second, chance.choice([WEST, INSIDE, INSIDE, EAST, 12])))
        start = chance.randrange(30)
        buffered = fixes[start:start + chance.randrange(8)]
        rest = [fix for fix in fixes if fix not in buffered]
        in_bulk = chance.random() < 0.5
        parts = [part for part in (rest[:start + 1], buffered, rest[start + 1:]) if part]

        db.execute("SELECT untrack('van'); TRUNCATE events")
        for part in parts:
            feed(db, part, in_bulk)
        before = events(db), db.rows("SELECT at, location FROM positions")
        for part in chance.choice([parts, [fixes]]):
            feed(db, part, chance.random() < 0.5)
        assert (events(db), db.rows("SELECT at, location FROM positions")) == before, seed
        kinds.update(kind for kind, _ in before[0])
    assert {"enter", "dwell", "cross", "late_enter", "late_leave"} <= kinds
