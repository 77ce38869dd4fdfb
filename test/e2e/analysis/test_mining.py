"""mine_routes through SQL. Run with -s to see the figures."""

import lzma

import psycopg2
import pytest

from support import austin

ANSWER = "SELECT mined::text FROM mine_routes(%s, %s) AS mined"
UNSOUND = """
    SELECT count(*) FROM mined
    WHERE route IS NOT NULL AND NOT (
        ST_CoveredBy(geom, ST_MakeEnvelope(-180, -90, 180, 90, 4326))
        AND ST_OrderingEquals(geom, ST_Force2D(medoid::geometry))
        AND abs(metres / ST_Length(geom::geography, false) - 1) < 0.01
        AND support = cardinality(members) AND support >= 3)
"""


def add_trips(db, name, count, lon=0, north=0, east=0.03):
    """Each takes 300 s, on a day of its own."""
    db.execute("""
        CREATE TABLE IF NOT EXISTS trips (device text, trace trace);
        INSERT INTO trips
        SELECT %s || n, trace_agg(ST_Point(x - 360 * round(x / 360), %s + n * 1e-6),
                                  to_timestamp(n * 86400 + i * 10))
        FROM generate_series(1, %s) AS n, generate_series(0, 30) AS i,
             CAST(%s + i * %s / 30 AS float8) AS x
        GROUP BY n
    """, name, north, count, lon, east)


@pytest.mark.parametrize("lon", [0, 179.985], ids=["Greenwich", "antimeridian"])
def test_routes_come_busiest_first_and_go_into_a_query(db, lon):
    add_trips(db, "few", 3, lon, north=0.01)
    add_trips(db, "many", 5, lon)
    add_trips(db, "odd", 1, lon, north=0.02)
    db.execute("""
        INSERT INTO trips VALUES ('nothing', NULL), (NULL, 'LINESTRING(0 0,1 1)'::geometry);
        CREATE TABLE mined AS SELECT * FROM mine_routes('trips', 50)
    """)
    assert db.rows("""
        SELECT route, support, round(metres / 100), ARRAY(SELECT device FROM unnest(members)),
               (SELECT count(*) FROM trips
                WHERE device IS NOT NULL AND lcss(route_query(geom, 50), trace) > 0.95)
        FROM mined
    """) == [
        (1, 5, 33, [f"many{n}" for n in range(1, 6)], 5),
        (2, 3, 33, ["few1", "few2", "few3"], 3),
        (None, None, None, ["odd1"], 0),
    ]
    assert db.value(UNSOUND) == 0
    assert db.column("""
        SELECT during <@ time_span(trace) AND upper(during) - lower(during) > '290 s'
        FROM mined, unnest(members) AS member JOIN trips USING (device)
    """) == [True] * 9


def test_options_and_other_columns(db):
    add_trips(db, "", 4)
    db.execute("""
        CREATE VIEW "odd; name" AS
        SELECT device::int AS "the ""id", ST_Force2D(trace::geometry)::trace AS "Path" FROM trips
    """)
    assert db.rows("""
        SELECT support, time_span(medoid), (members[1]).*
        FROM mine_routes('"odd; name"', 50, device_column => 'the "id', trace_column => 'Path')
    """) == [(4, None, "1", None, 3325)]
    for option in "min_support => 5", "min_metres => 3500", "min_metres => 'Infinity'":
        assert db.rows(
            f"SELECT route, cardinality(members) FROM mine_routes('trips', 50, {option})"
        ) == [(None, 4)]
    assert db.rows(ANSWER, None, 50) == db.rows(ANSWER, "trips", None) == []


def test_too_few_fixes_and_repeated_times_are_outliers(db):
    db.execute("CREATE TABLE trips (device text, trace trace)")
    assert db.rows(ANSWER, "trips", 50) == []
    db.execute("""
        INSERT INTO trips
        SELECT n, trace_agg(ST_Point(i * 0.001, 0), 'epoch')
        FROM generate_series(1, 40) AS n, generate_series(1, n) AS i GROUP BY n
    """)
    for epsilon in 0.01, 50, 1e308:
        assert db.rows("""
            SELECT route, count(DISTINCT device) FROM mine_routes('trips', %s), unnest(members)
            GROUP BY route
        """, epsilon) == [(None, 40)]


@pytest.mark.parametrize("arguments, code, words", [
    ("0", "22023", "epsilon must be finite"),
    ("'NaN'", "22023", "epsilon must be finite"),
    ("50, min_support => 1", "22023", "min_support must be at least 2, got 1"),
    ("50, min_metres => 99", "22023", "min_metres must be at least twice epsilon, got 99"),
    ("50, min_metres => 'NaN'", "22023", "min_metres must be"),
    ("50, device_column => 'id'", "42703", 'column "id" of relation'),
    ("50, trace_column => 'device'", "42804", "must be of type trace"),
    ("0.01", "54000", "more than 1024 MB"),
])
def test_bad_arguments(db, arguments, code, words):
    add_trips(db, "", 50)
    with pytest.raises(psycopg2.Error, match=words) as error:
        db.execute(f"SELECT mine_routes('trips', {arguments})")
    assert error.value.pgcode == code


def test_the_table_is_read_with_the_callers_rights(db):
    add_trips(db, "", 5)
    db.execute("""
        ALTER TABLE trips ENABLE ROW LEVEL SECURITY;
        CREATE POLICY some_rows ON trips USING (device <> '2');
        SET ROLE pg_monitor
    """)
    with pytest.raises(psycopg2.errors.InsufficientPrivilege, match="table trips"):
        db.execute(ANSWER, "trips", 50)
    db.execute("RESET ROLE; GRANT SELECT ON trips TO pg_monitor; SET ROLE pg_monitor")
    assert db.value("SELECT support FROM mine_routes('trips', 50)") == 4


def test_mining_can_be_cancelled(db):
    add_trips(db, "", 40)
    with pytest.raises(psycopg2.errors.QueryCanceled):
        db.execute(f"SET LOCAL statement_timeout = '200ms'; {ANSWER}", "trips", 0.05)
    assert db.value("SELECT support FROM mine_routes('trips', 50)") == 40


def test_austins_busy_lines_are_recovered_in_any_order_of_rows(db, data):
    austin.load(db, data / "austin-transit")
    db.execute("""
        SET jit = off;
        CREATE TABLE mined AS SELECT * FROM mine_routes('runs', 100);
        CREATE VIEW shuffled AS SELECT * FROM runs ORDER BY md5(device)
    """)
    covered, on_shapes = austin.shares(db, "SELECT route, geom FROM mined WHERE route > 0", 50)
    print(f"\n{covered:.1%} of the busy shapes is covered; {on_shapes:.1%} lies on a shape")
    assert covered >= 0.9 and on_shapes >= 0.8
    assert db.value(UNSOUND) == 0
    assert db.column(ANSWER, "shuffled", 100) == db.column("SELECT mined::text FROM mined")
    assert db.value("""
        WITH parts AS (SELECT row_number() OVER () AS n, part.* FROM mined, unnest(members) AS part)
        SELECT count(*) FROM parts AS a JOIN parts AS b USING (device)
        WHERE a.n < b.n AND lower(a.during) < upper(b.during) AND lower(b.during) < upper(a.during)
    """) == 0


@pytest.mark.parametrize("flight", ["belevingsvlucht", "noisy_spoofing", "noisy_time_issue"])
def test_three_copies_of_a_noisy_flight_give_routes_that_a_plane_could_fly(db, data, flight):
    db.execute("""
        CREATE TABLE reports (icao24 text, callsign text, t float8, lon float8, lat float8,
                              altitude text, speed text, track text, climb text)
    """)
    with lzma.open(data / f"adsb/{flight}.csv.xz") as file:
        db.copy("COPY reports FROM STDIN CSV HEADER", file)
    db.execute("""
        CREATE TABLE flights AS
        SELECT device, trace_agg(ST_Point(lon, lat), to_timestamp(t)) AS trace
        FROM reports, generate_series(1, 3) AS device GROUP BY device;
        CREATE TABLE mined AS SELECT * FROM mine_routes('flights', 1000)
    """)
    count, metres, fastest = db.rows("""
        SELECT count(*), sum(metres),
               max(metres / extract(epoch FROM upper(time_span(medoid)) - lower(time_span(medoid))))
        FROM mined WHERE route > 0
    """)[0]
    print(f"\n{count} routes of {metres / 1000:.0f} km, at up to {fastest:.0f} m/s")
    assert metres > 500_000 and fastest < 400
    assert db.value(UNSOUND) == 0


def test_a_job_that_needs_over_a_gigabyte_is_refused(db):
    """These 120,000 km are 24 million points at 10 m, which is within the limit on points."""
    db.execute("""
        CREATE TABLE far AS
        SELECT n AS device, ST_MakeLine(ST_Point(n, 0), ST_Point(n, 9))::trace AS trace
        FROM generate_series(1, 120) AS n""")
    with pytest.raises(psycopg2.errors.ProgramLimitExceeded, match="more than 1024 MB"):
        db.execute("SELECT * FROM mine_routes('far', 10)")
