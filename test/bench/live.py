"""Compares fences and continuous queries with indexed PostGIS joins that keep no state."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from statistics import median, quantiles

from support.database import Database

from .common import duration, median_ratio, report, timed

OBJECTS = 100_000
BATCH = 10_000
ROUNDS = 21

# The fences are octagons 100 to 600 m wide, dense enough to contain 30% of the positions.
FENCES = """
    INSERT INTO fences (name, area)
    SELECT 'fence ' || n, ST_Buffer(ST_Point(random() * %(side)s, 40 + random() * %(side)s, 4326),
                                    0.0005 + random() * 0.0025, 2)
    FROM generate_series(1, %(count)s) AS n"""

# Each round moves every object by up to 300 m. No object appears twice in a batch.
WALKS = f"""
    CREATE UNLOGGED TABLE walks AS
    SELECT (round * {OBJECTS} + place) / {BATCH} AS batch, 'object ' || n AS object,
           timestamptz '2025-01-01' + round * interval '30 s' AS at,
           ST_Point(x + 0.004 * random(), y + 0.004 * random(), 4326) AS location
    FROM (SELECT n, row_number() OVER (ORDER BY random()) - 1 AS place,
                 random() * %(side)s AS x, 40 + random() * %(side)s AS y
          FROM generate_series(1, {OBJECTS}) AS n) AS homes, generate_series(0, 4) AS round
    ORDER BY batch;
    CREATE INDEX ON walks (batch);
    CREATE UNLOGGED TABLE areas AS SELECT name, area FROM fences;
    CREATE INDEX ON areas USING gist (area)"""

JOIN = "SELECT count(*) FROM walks JOIN areas ON ST_Covers(area, location) WHERE batch = %s"
MATCH = "SELECT count(*) FROM (SELECT fences_at(location) FROM walks WHERE batch = %s) AS matches"
TRACK = "INSERT INTO arrivals SELECT object, at, location FROM walks WHERE batch = %s"
MEMORY = "SELECT total_bytes FROM pg_backend_memory_contexts WHERE name = 'smarttrace live'"


@contextlib.contextmanager
def durable(db: Database) -> Iterator[None]:
    """Turns on durable commits, which the temporary server skips, so that timings are fair."""
    settings = "fsync", "synchronous_commit", "full_page_writes"
    for setting in settings:
        db.execute(f"ALTER SYSTEM SET {setting} = on")
    db.execute("SELECT pg_reload_conf(), pg_sleep(0.2)")
    assert all(db.value(f"SHOW {setting}") == "on" for setting in settings)
    try:
        yield
    finally:
        db.execute("ALTER SYSTEM RESET ALL")
        db.execute("SELECT pg_reload_conf(), pg_sleep(0.2)")
        db.execute("TRUNCATE fences, watches, positions; TRUNCATE events")
        db.execute("DROP TABLE IF EXISTS walks, areas, places")


def shared_bytes(db: Database) -> int:
    """Returns the size of the fences' index, which all backends map from one file."""
    return sum(path.stat().st_size
               for path in Path(db.value("SHOW data_directory")).rglob("*smarttrace_fences"))


def fence_figures(db: Database, count: int) -> list[str]:
    side = 5.6 * (count / 1e6) ** 0.5
    db.execute("SELECT setseed(0)")
    db.execute(FENCES, side=side, count=count)
    db.execute(WALKS, side=side)
    db.execute("VACUUM ANALYZE fences, walks, areas")
    db.execute("CHECKPOINT")
    building = timed(db.execute, "SELECT fences_at('POINT(0 0)')")[0]
    memory = db.value(MEMORY) + shared_bytes(db)
    assert "areas_area_idx" in str(db.rows("EXPLAIN " + JOIN, 0))

    first = OBJECTS // BATCH
    for batch in range(first):
        db.execute(JOIN, batch)
        db.execute(TRACK, batch)
    joins, matches, tracks = [], [], []
    before = db.value("SELECT max(seq) FROM events")
    for batch in range(first, first + ROUNDS):
        seconds, expected = timed(db.value, JOIN, batch)
        joins.append(seconds)
        seconds, found = timed(db.value, MATCH, batch)
        matches.append(seconds)
        tracks.append(timed(db.execute, TRACK, batch)[0])
        # A position within a centimetre of an edge may be rounded across it.
        assert abs(found - expected) <= 2 and expected > BATCH / 5
    events = db.value("SELECT count(*) FROM events WHERE seq > %s", before) / ROUNDS / BATCH

    singles = [timed(db.execute, "SELECT track(%s, %s, %s)", *row)[0] for row in db.rows(
        "SELECT object, at, location FROM walks WHERE batch = %s", first + ROUNDS)]

    def rate(times: list[float]) -> str:
        return f"{round(BATCH / median(times), -3):,.0f}"

    return [
        rate(joins), f"{rate(matches)}: {median_ratio(joins, matches):.1f} times",
        f"{rate(tracks)}: {median_ratio(joins, tracks):.1f} times", f"{events:.2f}",
        f"{duration(median(singles))}; {duration(quantiles(singles, n=100)[-1])}",
        duration(building), f"{memory / 1e6:,.0f} MB",
    ]


def fences(db: Database) -> None:
    columns = [[
        "Fences", "PostGIS join, positions a second", "`fences_at`", "`arrivals`, committed",
        "Events for each position", "One `track`, committed: median; 99th percentile",
        "Building the index", "Its memory",
    ]]
    for count in 1_000_000, 5_000_000:
        with durable(db):
            columns.append([f"{count:,}", *fence_figures(db, count)])
    report("fences", [list(row) for row in zip(*columns)])


# At the equator, both axes have the same scale, so the PostGIS query can use planar geometry.
PLACES = f"""
    CREATE UNLOGGED TABLE places AS
    SELECT 'object ' || n AS object, ST_Point(random() * 0.2, random() * 0.2, 4326) AS location
    FROM generate_series(1, {OBJECTS}) AS n;
    CREATE INDEX ON places USING gist (location);
    INSERT INTO arrivals SELECT object, '2025-01-01', location FROM places"""
MOVE = f"""
    CREATE TEMP TABLE moves AS
    SELECT object,
           ST_Translate(location, (random() - 0.5) * 0.001, (random() - 0.5) * 0.001) AS location
    FROM places ORDER BY random() LIMIT {OBJECTS // 100};
    UPDATE places SET location = moves.location FROM moves WHERE moves.object = places.object"""
UPDATE = """
    INSERT INTO arrivals
    SELECT object, timestamptz '2025-01-01' + %s * interval '5 s', location FROM moves"""
QUERIES = {
    "Within 100 m": ("watch_range('near ' || object, object, 100)", """
        SELECT count(*) FROM places AS a JOIN places AS b
        ON ST_DWithin(a.location, b.location, 100 / 111195.08) AND a.object <> b.object"""),
    "The 5 nearest": ("watch_nearest('near ' || object, 5, around => object)", """
        SELECT count(*) FROM places AS a,
        LATERAL (SELECT FROM places AS b WHERE b.object <> a.object
                 ORDER BY b.location <-> a.location LIMIT 5) AS nearest"""),
}


def query_figures(db: Database, watch: str, recompute: str) -> list[str]:
    db.execute("SELECT setseed(0)")
    db.execute(PLACES)
    db.execute(f"SELECT count({watch}) FROM places")
    db.execute("VACUUM ANALYZE places, positions")
    db.execute("CHECKPOINT")
    before = db.value("SELECT max(seq) FROM events")
    updates, postgis = [], []
    for number in range(1, 8):
        db.execute(MOVE)
        updates.append(timed(db.execute, UPDATE, number)[0])
        seconds, expected = timed(db.value, recompute)
        postgis.append(seconds)
        db.execute("DROP TABLE moves")
    members = db.value("SELECT sum(count) FROM watch_counts")
    assert abs(members - expected) < expected / 1000
    events = db.value("SELECT count(*) FROM events WHERE seq > %s", before) // len(updates)
    return [f"{members:,}", f"{events:,}", duration(median(updates)), duration(median(postgis)),
            f"{median_ratio(updates, postgis):.3f}", f"{db.value(MEMORY) / 1e6:,.0f} MB"]


def queries(db: Database) -> None:
    rows = [["Each query", "Objects in all answers", "Events of an update", "Update, committed",
             "Recomputing in PostGIS", "Ratio", "Memory"]]
    for label, (watch, recompute) in QUERIES.items():
        with durable(db):
            rows.append([label, *query_figures(db, watch, recompute)])
    report("queries", rows)
