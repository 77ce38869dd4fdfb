"""smarttrace gtfs, piped into psql."""

import csv
import io
import os
import random
import resource
import subprocess
import zipfile

import pytest

from support.gtfs import load, psql
from support.waiting import PATIENCE

STOPS = {"A": (10, 50), "B": (10.01, 50), "C": (10.02, 50.01), "D": (10.03, 50.01)}
SHAPES = {"east": [(10, 50), (10.015, 50), (10.02, 50.01)], "detour": [(10, 50), (10, 50.01)]}

# The route, service, direction, shape and headsign of trips, their stops, and how many there are.
TRIPS = [
    (("r1", "week", 0, "east", "Castle"), "ABC", 2),
    (("r1", "week", 0, "detour", "Castle, by the lake"), "ABC", 1),
    (("r1", "week", 0, "", "Bridge"), "AB", 2),
    (("r1", "fair", 0, "", "Fair"), "ABCD", 9),
    (("r1", "week", 1, "", "Abbey"), "CBA", 1),
    (("r2", "week", 0, "not there", ""), "ABDA", 1),
    (("r2", "week", 0, "", ""), "ADBA", 2),
]


def make_feed(trips=TRIPS):
    """As {file: rows}. The service "week" has ten days, and "fair" has one."""
    runs = [(facts, stops) for facts, stops, count in trips for _ in range(count)]
    return {
        "routes.txt": [
            ("route_id", "agency_id", "route_short_name", "route_long_name", "route_type"),
            ("r1", "city", "1", "Abbey - Castle", 3), ("r2", "city", "", "Ring", 0),
            ("r3", "city", "3", "Never runs", 3)],
        "stops.txt": [
            ("stop_id", "stop_name", "stop_lon", "stop_lat"), ("stairs", "A pathway's", "", ""),
            *((id, f"Stop {id}", *position) for id, position in STOPS.items())],
        "shapes.txt": [
            ("shape_id", "shape_pt_sequence", "shape_pt_lon", "shape_pt_lat"),
            *((id, 5 * n, *at) for id, line in SHAPES.items() for n, at in enumerate(line))],
        "calendar.txt": [
            "service_id monday tuesday wednesday thursday friday saturday sunday".split()
            + ["start_date", "end_date"], ("week", 1, 1, 1, 1, 1, 0, 0, 20250201, 20250217)],
        "calendar_dates.txt": [
            ("service_id", "date", "exception_type"), ("fair", 20250208, 1), ("week", 20250214, 2),
            ("week", 20250209, 2), ("week", 20250210, 1)],
        "trips.txt": [
            ("trip_id", "route_id", "service_id", "direction_id", "shape_id", "trip_headsign"),
            *((f"t{n}", *facts) for n, (facts, _) in enumerate(runs))],
        "stop_times.txt": [
            ("trip_id", "stop_id", "stop_sequence"),
            *((f"t{n}", stop, n + 4 * place)
              for n, (_, stops) in enumerate(runs) for place, stop in enumerate(stops))],
    }


def as_bytes(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue().encode(errors="surrogateescape")


@pytest.fixture
def save(tmp_path):
    """save(feed) writes a zip, with the files under a prefix."""
    def write(feed, prefix="", start=b"", **dialect):
        with zipfile.ZipFile(tmp_path / "feed.zip", "w") as archive:
            for name, rows in feed.items():
                archive.writestr(prefix + name, start + as_bytes(rows, **dialect))
        return tmp_path / "feed.zip"

    return write


def gtfs(*arguments, **options):
    return subprocess.run(["smarttrace", "gtfs", *arguments], capture_output=True, text=True,
                          timeout=PATIENCE, **options)


def patterns(db):
    return db.rows("""
        SELECT name, direction_id, pattern, trips, array_to_string(stop_ids, ''), shape_id
        FROM routes ORDER BY id""")


def test_each_route_and_direction_gets_its_usual_pattern(db, save):
    messages = load(db, save(make_feed()))
    assert patterns(db) == [
        ("1", 0, 1, 30, "ABC", "east"), ("1", 1, 1, 10, "CBA", None),
        ("Ring", 0, 1, 20, "ADBA", None)]
    assert db.rows("""
        SELECT route_id, short_name, long_name, headsign, agency_id, route_type, ST_AsEWKT(shape),
               ST_AsEWKT(ST_GeometryN(stops, 1)), ST_NumGeometries(stops), stop_names
        FROM routes WHERE id < 3 ORDER BY id
    """) == [
        ("r1", "1", "Abbey - Castle", "Castle", "city", 3,
         "SRID=4326;LINESTRING(10 50,10.015 50,10.02 50.01)", "SRID=4326;POINT(10 50)", 3,
         ["Stop A", "Stop B", "Stop C"]),
        ("r1", "1", "Abbey - Castle", "Abbey", "city", 3,
         "SRID=4326;LINESTRING(10.02 50.01,10.01 50,10 50)", "SRID=4326;POINT(10.02 50.01)", 3,
         ["Stop C", "Stop B", "Stop A"])]
    for fact in "3 rows for 2 routes, from 18 trips", "1 route left out", "2 rows without a shape":
        assert fact in messages
    assert "skipped" not in messages


def test_all_patterns_are_ranked_by_their_runs(db, save):
    feed = make_feed()
    feed["frequencies.txt"] = [
        ("trip_id", "start_time", "end_time", "headway_secs"), ("t3", "23:30:00", "24:30:00", 1200)]
    load(db, save(feed), "--all-patterns")
    assert patterns(db) == [
        ("1", 0, 1, 40, "AB", None), ("1", 0, 2, 30, "ABC", "east"), ("1", 0, 3, 9, "ABCD", None),
        ("1", 1, 1, 10, "CBA", None),
        ("Ring", 0, 1, 20, "ADBA", None), ("Ring", 0, 2, 10, "ABDA", None)]


def test_a_service_that_no_calendar_lists_is_reported(save):
    feed = make_feed()
    feed["calendar_dates.txt"] = [["service_id", "date", "exception_type"], ["other", 20250203, 1]]
    assert "with a service_id that no calendar lists" in gtfs(save(feed)).stderr
    assert "no calendar" not in gtfs(save(make_feed())).stderr


def test_without_direction_ids_the_way_back_is_kept(db, save):
    load(db, save(make_feed([((*f[:2], "", *f[3:]), *rest) for f, *rest in TRIPS])))
    assert [row[:5] for row in patterns(db)] == [
        ("1", None, 1, 30, "ABC"), ("1", None, 3, 10, "CBA"), ("Ring", None, 1, 20, "ADBA")]


def test_without_stop_times_either_the_shapes_tell_the_way_back(db, save):
    lines = {"east": [(10, 50), (10.02, 50)], "short": [(10, 50), (10.01, 50)],
             "loop": [(10, 50), (10.01, 50.01), (9.9999, 50)], "west": [(10.02, 50), (10, 50)]}
    feed = make_feed([(("r1", "week", "", id, ""), "", 4 - n) for n, id in enumerate(lines)])
    del feed["stop_times.txt"]
    feed["shapes.txt"][1:] = [
        (id, n, *at) for id, line in lines.items() for n, at in enumerate(line)]
    for _ in "forwards", "backwards":
        load(db, save(feed), "--replace")
        assert patterns(db) == [("1", None, 1, 40, None, "east"), ("1", None, 4, 10, None, "west")]
        feed["shapes.txt"][1:] = feed["shapes.txt"][:0:-1]


def test_shapes_or_stop_times_may_be_missing(db, save):
    feed = make_feed()
    load(db, save({name: feed[name] for name in feed if name != "shapes.txt"}))
    assert db.column("SELECT shape = ST_LineFromMultiPoint(stops) FROM routes") == [True] * 3
    del feed["stop_times.txt"]
    assert "1 row without stops" in load(db, save(feed), "--replace")
    assert patterns(db) == [("1", 0, 1, 20, None, "east")]
    del feed["shapes.txt"]
    assert "no trip has a shape or two stops" in gtfs(save(feed)).stderr


def test_the_form_of_a_feed_makes_no_difference(save, tmp_path):
    feed = make_feed()
    expected = gtfs(save(feed), "--all-patterns").stdout
    assert expected.endswith("COMMIT;\n")
    for name, rows in feed.items():
        if name != "routes.txt":
            rows[1:] = random.Random(1).sample(rows[1:], len(rows) - 1)
        feed[name] = [[cell.upper() for cell in rows[0][::-1]], [], *(r[::-1] for r in rows[1:])]
        (tmp_path / name).write_bytes(as_bytes(feed[name], lineterminator="\r"))
    assert gtfs(tmp_path, "--all-patterns").stdout == expected
    packed = save({"alt/trips.txt": [], **feed}, "Köln/gtfs/", b"\xef\xbb\xbf", delimiter=";")
    assert gtfs(packed, "--all-patterns", env={**os.environ, "LC_ALL": "C"}).stdout == expected


def test_whole_numbers_may_come_from_a_data_frame(save):
    feed = make_feed()
    expected = gtfs(save(feed)).stdout
    for name in "routes.txt", "trips.txt", "stop_times.txt":
        feed[name] = [[float(c) if isinstance(c, int) else c for c in row] for row in feed[name]]
    result = gtfs(save(feed))
    assert result.stdout == expected and "skipped" not in result.stderr


def test_text_stays_text(db, save):
    texts = ["O'Hare\\'); DROP TABLE kept; --", 'a\n\\.\n\\echo "x" :USER `id`\t$$ /*', "ソ表\\",
             "NULL"]
    feed = make_feed([(("r1", "week", 0, "", texts[1]), "ABCD", 1)])
    feed["routes.txt"][1] = ("r1", *texts[:3], 3)
    feed["stops.txt"][2:] = [(id, text, *STOPS[id]) for id, text in zip(STOPS, texts)]
    db.execute('CREATE TABLE kept (); CREATE SCHEMA "My plans"')
    load(db, save(feed), "--table", 'My plans.a"; \\q', PGCLIENTENCODING="SJIS",
         PGOPTIONS="-c standard_conforming_strings=off")
    assert db.rows(r"""
        SELECT agency_id, short_name, long_name, headsign, stop_names FROM "My plans"."a""; \q"
    """) == [(*texts[:3], texts[1], texts)]
    db.execute("TABLE kept")


def test_a_failure_leaves_the_database_as_it_was(db, save):
    path = save(make_feed())
    script = gtfs(path, "--all-patterns").stdout
    psql(db, script[:script.rindex("INSERT")])
    assert db.value("SELECT to_regclass('routes')") is None

    load(db, path)
    before = patterns(db)
    assert "already exists" in psql(db, script).stderr
    db.execute("ALTER TABLE routes ADD CHECK (id < 5); CREATE VIEW names AS TABLE routes")
    script = gtfs(path, "--all-patterns", "--replace").stdout
    assert psql(db, script, "-v", "ON_ERROR_ROLLBACK=on").returncode == 3
    assert patterns(db) == before
    db.execute("ALTER TABLE routes DROP CONSTRAINT routes_id_check")
    load(db, path, "--all-patterns", "--replace")
    assert db.value("SELECT count(*) FROM names") == 6


@pytest.mark.parametrize("name, row, message", [
    ("routes.txt", ("r1", "", "again", "", 3), 'route_id "r1" is there already'),
    ("stops.txt", ("E", "Nowhere", 0, 0), "the position is (0, 0)"),
    ("stops.txt", ("E", "Main St", " north", 10, 50), "the row has 5 cells, and the header 4"),
    ("stops.txt", ("E", "a\0b", 10, 50), "NUL byte"),
    ("shapes.txt", ("east", 7, 10, 95), "95"),
    ("trips.txt", ("t99", "r9", "week", 0, "", ""), 'route_id "r9" is not in routes.txt'),
    ("calendar_dates.txt", ("week", "2025-02-03", 2), "is not YYYYMMDD"),
    ("stop_times.txt", ("t0", "stairs", 99), 'stop_id "stairs" has no position'),
    ("stop_times.txt", ("t0", "D", -1), 'stop_sequence "-1" is not a whole number'),
    ("stop_times.txt", ("t0", "D", "1.000"), 'stop_sequence "1.000" is not a whole number'),
])
def test_a_bad_row_is_named_once_and_skipped(save, name, row, message):
    feed = make_feed()
    expected = gtfs(save(feed)).stdout
    feed[name].append(row)
    result = gtfs(save(feed))
    assert result.stdout == expected and "skipped 1 bad row" in result.stderr
    assert f"{name}:{len(feed[name])}: row skipped" in result.stderr and message in result.stderr


def test_a_feed_that_cannot_be_read_prints_nothing(save, tmp_path):
    def refusal(path):
        result = gtfs(path)
        assert (result.returncode, result.stdout) == (1, "")
        return result.stderr

    feed = make_feed()
    assert "No such file" in refusal(tmp_path / "absent")
    assert "there is no routes.txt" in refusal(tmp_path)
    assert "several feeds" in refusal(save({**feed, "rail/routes.txt": []}))
    assert "stops.txt:1: no column stop_lat" in refusal(
        save({**feed, "stops.txt": [("stop_id", "stop_lon")]}))
    assert "routes.txt:2: the text is not valid UTF-8" in refusal(
        save({**feed, "routes.txt": [("route_id",), ("K\udcf6ln",)]}))

    path = save(feed)
    whole = path.read_bytes()
    path.write_bytes(whole[:whole.index(b"stop_times.txt")])
    assert "cannot read it as a whole zip" in refusal(path)
    path.write_bytes(whole.replace(b"t0,A", b"t0,D"))
    assert "stop_times.txt: cannot unpack" in refusal(path)


def test_stop_times_are_not_held_in_memory(save):
    limit = 6 << 20
    path = save(make_feed([(("r1", "week", 0, "", ""), "ABCD" * 250, 600)]))
    assert path.stat().st_size > limit
    result = gtfs(path, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (limit, limit)))
    assert "1 row for 1 route, from 600 trips" in result.stderr


def test_a_real_feed_agrees_with_postgis(db, data):
    folder = data / "austin-transit/gtfs"
    assert "skipped" not in load(db, folder, "--all-patterns")
    for name in "trips", "shapes":
        with open(folder / f"{name}.txt") as file:
            db.execute(f"CREATE TABLE {name} ({file.readline().replace(',', ' text,')} text)")
            db.copy(f"COPY {name} FROM STDIN CSV", file)
    assert sorted(db.rows("SELECT route_id, direction_id, ST_AsText(shape) FROM routes")) == sorted(
        db.rows("""
            SELECT route_id, direction_id::int, ST_AsText(ST_MakeLine(
                ST_Point(shape_pt_lon::float8, shape_pt_lat::float8)
                ORDER BY shape_pt_sequence::int))
            FROM (SELECT DISTINCT route_id, direction_id, shape_id FROM trips) AS used
            JOIN shapes USING (shape_id) GROUP BY route_id, direction_id, shape_id"""))


def test_a_real_feed_keeps_its_ways_back_without_direction_ids(db, data, tmp_path):
    folder = data / "austin-transit/gtfs"
    for file in folder.iterdir():
        (tmp_path / file.name).write_bytes(file.read_bytes().replace(b"direction_id", b"unknown"))
    load(db, folder, "--table", "directed")
    load(db, tmp_path)
    rows = "SELECT route_id FROM {} ORDER BY 1"
    assert db.column(rows.format("routes")) == db.column(rows.format("directed"))
