"""Measures track with many clients: against an upsert, with rollbacks, and through a pooler."""

import contextlib
import re
import subprocess
import tempfile
from pathlib import Path
from statistics import median

from support.database import Database
from support.pooler import Pooler

from .common import duration, report, timed
from .live import FENCES, OBJECTS, durable, shared_bytes

CLIENTS = 8
SECONDS = 4
ROUNDS = 5

# Each object moves by up to 300 m around a home of its own.
MOVE = f"""
    \\set n random(1, {OBJECTS})
    \\set x (:n % 316) / 316.0 * :side + random(0, 400) / 1e5
    \\set y (:n / 316) / 316.0 * :side + random(0, 400) / 1e5 + 40
"""
FIX = "'object ' || :n, clock_timestamp(), ST_Point(:x, :y, 4326)"
TRACK = f"{MOVE} SELECT track({FIX});"
UPSERT = f"""{MOVE} INSERT INTO plain VALUES ({FIX})
             ON CONFLICT (object) DO UPDATE SET at = excluded.at, location = excluded.location;"""
ROLLBACK = f"{MOVE} BEGIN;\nSELECT track({FIX});\nROLLBACK;"
UNTRACK = f"{MOVE} SELECT untrack('object ' || :n);"
FIRST_CALL = "SELECT track('new', now(), 'POINT(1 41)')"

HOMES = f"""
    CREATE TABLE plain (object text PRIMARY KEY, at timestamptz, location geometry);
    INSERT INTO plain
    SELECT 'object ' || n, now() - interval '1 hour',
           ST_Point(n %% 316 / 316.0 * %(side)s, 40 + n / 316 / 316.0 * %(side)s, 4326)
    FROM generate_series(1, {OBJECTS}) AS n;
    INSERT INTO arrivals TABLE plain"""


def rate(db: Database, side: float, scripts: dict[str, int], *options: str) -> float:
    """Runs scripts with their weights, and returns the transactions a second."""
    with tempfile.TemporaryDirectory() as folder:
        command = ["pgbench", "-n", "-c", str(CLIENTS), "-T", str(SECONDS), "-D", f"side={side}"]
        for number, (script, weight) in enumerate(scripts.items()):
            Path(folder, str(number)).write_text(script)
            command += ["-f", f"{folder}/{number}@{weight}"]
        output = subprocess.check_output([*command, *options, db.name], text=True)
    return float(re.findall(r"tps = ([\d.]+)", output)[0])


@contextlib.contextmanager
def city(db: Database, fences: int):
    """Yields the side of a square of fences and objects, in degrees."""
    side = 5.6 * (fences / 1e6) ** 0.5
    with durable(db):
        db.execute("SELECT setseed(0)")
        db.execute(FENCES, side=side, count=fences)
        db.execute(HOMES, side=side)
        db.execute("VACUUM ANALYZE fences, positions, plain")
        db.execute("CHECKPOINT")
        yield side
        db.execute("DROP TABLE plain")


def compare(db: Database, side: float, ours: dict[str, int], peer: dict[str, int],
            *options: str) -> list[str]:
    pairs = [(rate(db, side, ours, *options), rate(db, side, peer, *options))
             for _ in range(ROUNDS)]
    return [f"{median(each):,.0f}" for each in zip(*pairs)] + [
        f"{median(a / b for a, b in pairs):.2f}"]


def private_megabytes(pid: int) -> float:
    text = Path(f"/proc/{pid}/smaps_rollup").read_text()
    return int(re.findall(r"Anonymous: +(\d+)", text)[0]) / 1000


def pooled(db: Database) -> None:
    rows = [["Fences", "The shared index", "A pooled backend's own memory", "A new connection's "
             "first `track`", "`track` a second", "Upserts a second", "Ratio"]]
    for fences in 1000, 1_000_000:
        with city(db, fences) as side, contextlib.closing(Pooler(db, CLIENTS)) as pooler:
            figures = compare(db, side, {TRACK: 1}, {UPSERT: 1}, "-h", "127.0.0.1",
                              "-p", str(pooler.port))
            memory = [private_megabytes(pid) for pid in db.column(
                "SELECT pid FROM pg_stat_activity WHERE application_name = 'pgbench'")]
            assert len(memory) == CLIENTS
            firsts = []
            for _ in range(ROUNDS):
                with contextlib.closing(db.connect()) as new:
                    firsts.append(timed(new.execute, FIRST_CALL)[0])
            rows.append([f"{fences:,}", f"{shared_bytes(db) / 1e6:.0f} MB", f"{max(memory):.0f} MB",
                         duration(median(firsts)), *figures])
    report("writers_pooled", rows)


def run(db: Database) -> None:
    rows = [["Work", "Calls a second", "Peer", "Its calls a second", "Ratio"]]
    with city(db, 100_000) as side:
        ours, peer, ratio = compare(db, side, {TRACK: 1}, {UPSERT: 1})
        rows.append(["`track`, with fences", ours, "A plain upsert", peer, ratio])
        db.execute("SELECT watch_area('middle', ST_Point(%s, %s), 20000)", side / 2, 40 + side / 2)
        ours, peer, ratio = compare(db, side, {TRACK: 98, ROLLBACK: 1, UNTRACK: 1}, {TRACK: 1})
        rows.append(["With a query, and a rollback and an `untrack` in 100 calls", ours,
                     "The same without those", peer, ratio])
    report("writers", rows)
    pooled(db)
