"""On real data, events equal PostGIS's from scratch. SMT_TEST_SCALE=33 takes all the ships."""

import json
import lzma

import pytest

from support.seeds import scaled

# Of the fixes of one object and time, the first counts.
STEPS = """
    CREATE UNLOGGED TABLE steps AS
    SELECT *, row_number() OVER run AS step, lead(at) OVER run AS next_at
    FROM (SELECT DISTINCT ON (object, at) object, at, location FROM stream
          ORDER BY object, at, line) AS firsts
    WINDOW run AS (PARTITION BY object ORDER BY at)
"""
FROM_SCRATCH = """
    ANALYZE areas;
    DROP TABLE IF EXISTS expected;
    CREATE UNLOGGED TABLE expected AS
    SELECT object, name AS watch, event.kind, event.at
    FROM (SELECT object, name, at, next_at, step, lag(step) OVER stay, lead(step) OVER stay
          FROM areas JOIN steps ON ST_Covers(area, location)
          WINDOW stay AS (PARTITION BY object, name ORDER BY step)) AS inside,
         LATERAL (VALUES ('enter', at, lag - step), ('leave', next_at, step - lead))
             AS event (kind, at, gap)
    WHERE gap IS DISTINCT FROM -1 AND event.at IS NOT NULL
"""
DIFFERENCES = """
    SELECT object, watch, kind, at::text, seq, (
        SELECT ST_Distance(ST_Boundary(area), s.location) FROM areas, steps AS s
        WHERE (name, s.object, s.at) = (paired.watch, paired.object, paired.at))
    FROM ((SELECT *, true AS is_expected FROM expected) AS e
          FULL JOIN events USING (object, watch, kind, at)) AS paired
    WHERE seq IS NULL OR is_expected IS NULL ORDER BY 1, 2, 4
"""

# Whole units of 1e-7 degree, as they are kept.
ROUNDING = """
    UPDATE areas SET area = ST_SnapToGrid(ST_Scale(area, 1e7, 1e7), 1);
    UPDATE steps SET location = ST_SnapToGrid(ST_Scale(location, 1e7, 1e7), 1)
"""


@pytest.fixture
def db(db):
    db.execute("""
        SET jit = off;
        SET smarttrace.keep_outliers = on;
        SET work_mem = '256MB';
        CREATE TABLE areas (name text COLLATE "C", area geometry(Geometry, 4326));
        CREATE INDEX ON areas USING gist (area)""")
    return db


def load_features(db, path):
    document = json.loads(path.read_text())
    for number, feature in enumerate(document.get("features", [document])):
        db.execute("INSERT INTO areas VALUES (%s, ST_GeomFromGeoJSON(%s))",
                   f"{path.stem} {number}", json.dumps(feature.get("geometry", feature)))


def add_fences(db):
    print(db.execute("INSERT INTO fences (name, area, margin) SELECT *, 0 FROM areas").rowcount,
          "fences")


def compare(db, at_least):
    add_fences(db)
    db.execute("INSERT INTO arrivals SELECT object, at, location FROM stream ORDER BY line")
    print(*db.notices)
    db.execute(STEPS)
    db.execute(FROM_SCRATCH)
    if differences := db.rows(DIFFERENCES):
        print("before rounding, with the degrees to the boundary:", *differences, sep="\n")
        db.execute(ROUNDING)
        db.execute(FROM_SCRATCH)
    counts = db.record("""
        SELECT (SELECT count(*) FROM stream) AS positions, (SELECT count(*) FROM events) AS events,
               (SELECT count(*) FROM expected) AS expected""")
    print(counts)
    assert db.rows(DIFFERENCES) == []
    assert counts["events"] == counts["expected"] >= at_least


def test_buses_in_neighbourhoods(db, data):
    load_features(db, data / "austin-transit/neighborhoods.geojson")
    db.execute("""
        CREATE TABLE stream (
            object text COLLATE "C", at timestamptz, speed text, route text, run text, lat float8,
            lon float8, headsign text, line serial,
            location geometry GENERATED ALWAYS AS (ST_SetSRID(ST_Point(lon, lat), 4326)) STORED)""")
    with (data / "austin-transit/vehicle_positions/2017-03-21.csv").open() as file:
        db.copy("COPY stream (object, at, speed, route, run, lat, lon, headsign) "
                "FROM STDIN CSV HEADER", file)
    compare(db, 5000)


def test_ships_in_sea_areas(db, data):
    with (data / "ais-brest/areas.csv").open() as file:
        db.copy("COPY areas FROM STDIN DELIMITER '|'", file)
    db.execute("""
        UPDATE areas SET name = name || ' ' || ctid;
        CREATE UNLOGGED TABLE ais (object text COLLATE "C", t float8, lon float8, lat float8,
                                   line serial);
        CREATE VIEW stream AS
        SELECT object, to_timestamp(t) AS at, ST_SetSRID(ST_Point(lon, lat), 4326) AS location, line
        FROM ais""")
    for path in sorted((data / "ais-brest/positions").iterdir())[:scaled(1)]:
        with lzma.open(path) as file:
            db.copy("COPY ais (object, t, lon, lat) FROM STDIN CSV HEADER", file)
    db.execute("ANALYZE ais")
    compare(db, 50)


def test_large_polygons(db, data):
    """At random places, on vertices and a unit beside them. All are rounded to 1e-7 degree."""
    for path in sorted((data / "polygons-large").glob("*.geojson")):
        load_features(db, path)
    db.execute("UPDATE areas SET area = ST_SnapToGrid(area, 1e-7)")
    add_fences(db)
    db.execute("""
        SELECT setseed(0.5);
        CREATE TABLE places AS
        SELECT name, ST_SnapToGrid(place, 1e-7) AS place FROM areas, LATERAL (
            SELECT (ST_Dump(ST_GeneratePoints(ST_Envelope(area), %s, 1))).geom
            UNION ALL
            SELECT ST_Translate(geom, 0, units * 1e-7)
            FROM ST_DumpPoints(area), generate_series(-1, 1) AS units WHERE random() < %s
        ) AS made (place)""", scaled(2000), scaled(1) / 20)
    found = db.record("""
        SELECT count(*) AS places, count(*) FILTER (WHERE covers) AS inside,
               count(*) FILTER (WHERE covers <> (name IN (SELECT fences_at(place)))) AS wrong
        FROM areas, LATERAL (SELECT place, ST_Covers(area, place) AS covers FROM places
                             WHERE places.name = areas.name OFFSET 0) AS judged""")
    print(found)
    assert found["wrong"] == 0 and 0.3 < found["inside"] / found["places"] < 0.8
