"""An import that is killed, or fills its disk, leaves the store as it was or as it should be."""

import collections
import contextlib
import random
import re
import shutil
import signal
import sqlite3
import subprocess
import tempfile
from pathlib import Path

import pytest

from support.processes import Process
from support.seeds import first_seed, scaled
from support.waiting import PATIENCE

START = 1_718_447_400
STORE = "phone.db"

# Every call by which SQLite changes a file. Some of them only some machines have.
CHANGES = "?open,openat,pwrite64,write,ftruncate,fallocate,fsync,fdatasync,?unlink,unlinkat"


def write_fixes(path, seconds):
    chance = random.Random(path.name)
    path.write_text("time,lon,lat\n" + "".join(
        f"{START + second},{chance.random():.7f},{chance.random():.7f}\n" for second in seconds))
    return path


def run(*command):
    return subprocess.run([str(word) for word in command], capture_output=True, text=True,
                          timeout=PATIENCE)


def add(folder, *files, under=()):
    return run(*under, "smarttrace", "import", "--keep-outliers", "--store", folder / STORE, *files)


def contents(folder):
    """Read from a copy, which leaves the recovery of the store itself to smarttrace."""
    with tempfile.TemporaryDirectory() as copy:
        for path in folder.glob(STORE + "*"):
            shutil.copy(path, copy)
        with contextlib.closing(sqlite3.connect(f"{copy}/{STORE}")) as store:
            assert store.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            if not store.execute("SELECT * FROM sqlite_master").fetchall():
                return None
            return {table: store.execute(f"SELECT * FROM {table} ORDER BY 1").fetchall()
                    for table in ("device", "settings", "pages")}


def bursts(hours, second, length):
    """Files whose times overlapped would be two devices, since their positions are random."""
    return [3600 * hour + second + i for hour in hours for i in range(length)]


class Import:
    """Two files that rewrite the pages of a store and add more, beyond what SQLite caches."""

    def __init__(self, folder):
        old = write_fixes(folder / "old.csv", bursts(range(200), 0, 100))
        self.files = [write_fixes(folder / "between.csv", bursts(range(200), 1800, 50)),
                      write_fixes(folder / "after.csv", bursts([200], 0, 30_000))]
        assert add(folder, old).returncode == 0
        self.original, self.before = (folder / STORE).read_bytes(), contents(folder)
        assert add(folder, *self.files).returncode == 0
        self.after = contents(folder)
        assert "; 60000 already there" in add(folder, old, *self.files).stdout

    def restore(self, folder):
        for path in folder.iterdir():
            path.unlink()
        (folder / STORE).write_bytes(self.original)

    def state(self, folder):
        found = contents(folder)
        is_before, is_after = found == self.before, found == self.after
        assert is_before or is_after, "the store holds part of the import, or has lost something"
        return "as before" if is_before else "imported"


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    return Import(tmp_path_factory.mktemp("import"))


@contextlib.contextmanager
def agent_on(folder, broker, under=()):
    """With an agent, the log outlives the import, and nobody who opens the store recovers it."""
    if not broker:
        yield
        return
    agent = Process(*under, "smarttrace", "agent", "--store", folder / STORE,
                    "--broker", broker.url())
    try:
        agent.wait_for_line(lambda line: line.startswith("ready"))
        yield
    finally:
        agent.stop()


@pytest.fixture(params=[pytest.param("alone", marks=pytest.mark.slow), "beside an agent"])
def agents_broker(request):
    return None if request.param == "alone" else request.getfixturevalue("broker")


@pytest.fixture
def folder(tmp_path):
    if (trial := run("strace", "true")).returncode != 0:
        pytest.skip(f"strace cannot trace here: {trial.stderr.strip()}")
    return tmp_path


def strace(folder, *options):
    files = (f"--trace-path={folder / STORE}{end}" for end in ("", "-wal", "-shm", "-journal"))
    return "strace", "--decode-fds=path", f"--trace={CHANGES}", *files, *options


def kill_points(folder, files, count):
    """Some (call, its number, file) of an import: the first and last of each kind, and others."""
    numbers, kinds = collections.Counter(), collections.defaultdict(list)
    rehearsal = add(folder, *files, under=strace(folder))
    assert rehearsal.returncode == 0, rehearsal.stderr
    for call, file in re.findall(rf"^(\w+)\(.*?/({STORE}[-a-z]*)", rehearsal.stderr, re.MULTILINE):
        numbers[call] += 1
        kinds[call, file].append((call, numbers[call], file))
    points = [point for kind in kinds.values() for point in kind]
    chosen = {kind[end] for kind in kinds.values() for end in (0, -1)}
    chosen.update(random.Random(first_seed()).sample(points, min(scaled(count), len(points))))
    print(f"\n{len(chosen)} of {len(points)} calls")
    return sorted(chosen)


def kill_import(folder, files, call, number):
    """strace sends SIGKILL as the import enters that call."""
    killed = add(folder, *files, under=strace(folder, f"--inject={call}:signal=KILL:when={number}"))
    assert killed.returncode == -signal.SIGKILL, killed.stderr[-1000:]


def test_a_killed_import_leaves_the_store_whole(job, folder, agents_broker):
    job.restore(folder)
    with agent_on(folder, agents_broker):
        points = kill_points(folder, job.files, 8)
    states = collections.Counter()
    for call, number, file in points:
        job.restore(folder)
        with agent_on(folder, agents_broker):
            print("killed at", call, number, "on", file)
            kill_import(folder, job.files, call, number)
            states[call, file, job.state(folder)] += 1
            assert add(folder, *job.files).returncode == 0
            assert job.state(folder) == "imported"
    print(dict(states))
    # It was killed in the merge, at the commit and in the checkpoint.
    assert states["pwrite64", f"{STORE}-wal", "as before"] and states["pwrite64", STORE, "imported"]
    assert any("sync" in call and file.endswith("-wal") for call, file, _ in states)


def test_a_store_whose_making_was_killed_can_be_made_again(folder, tmp_path_factory):
    files = [write_fixes(tmp_path_factory.mktemp("input") / "first.csv", range(100))]
    points = kill_points(folder, files, 4)
    pages = contents(folder)["pages"]
    for call, number, file in points:
        for path in folder.iterdir():
            path.unlink()
        print("killed at", call, number, "on", file)
        kill_import(folder, files, call, number)
        found = contents(folder)
        assert found is None or len(found["device"]) == 1 and found["pages"] in ([], pages)
        assert add(folder, *files).returncode == 0
        assert contents(folder)["pages"] == pages


class Disk:
    """A tmpfs in a mount namespace of its own, which takes the mount with it when it ends."""

    def __init__(self, folder, spawn):
        mount = ("unshare", "--map-root-user", "--mount", "sh", "-c",
                 'mount -t tmpfs -o size=4m tmpfs "$0" && echo mounted && exec "$@"', folder)
        if (trial := run(*mount, "true")).returncode != 0:
            pytest.skip(f"no small file system can be mounted here: {trial.stderr.strip()}")
        holder = spawn(*mount, "sleep", "infinity")
        holder.wait_for_line(lambda line: line == "mounted")
        self.enter = f"nsenter --target={holder.pid} --user --mount --preserve-credentials".split()
        self.from_outside = Path(f"/proc/{holder.pid}/root{folder}")
        self.ballast = self.from_outside / "ballast"

    def room(self):
        return shutil.disk_usage(self.from_outside).free

    def leave_room(self, size):
        self.ballast.write_bytes(bytes(self.room() - size))


def test_a_full_disk_leaves_the_store_whole(job, spawn, tmp_path, agents_broker):
    disk, states = Disk(tmp_path, spawn), collections.Counter()
    # The log takes about as much as the finished store, and the checkpoint as much again.
    step, end = 4096, 3 * sum(len(page[-1]) for page in job.after["pages"])
    rooms = range(0, end, step)
    count = min(scaled(12), len(rooms))
    for part in range(count):
        room = random.Random(first_seed() + part).choice(
            rooms[part * len(rooms) // count:(part + 1) * len(rooms) // count]) * (part > 0)
        print("room for", room, "bytes")
        job.restore(disk.from_outside)
        with agent_on(tmp_path, agents_broker, disk.enter):
            disk.leave_room(room)
            result = add(tmp_path, *job.files, under=disk.enter)
            state = job.state(disk.from_outside)
            if result.returncode == 0:
                assert state == "imported"
                states["imported" if disk.room() else "imported, checkpoint cut short"] += 1
            else:
                assert (result.returncode, state) == (1, "as before")
                assert "disk has room" in result.stderr
                logged = sum(log.stat().st_size for log in disk.from_outside.glob("*-wal"))
                assert logged == 0, "the failed import keeps the disk full"
                states["refused"] += 1
            disk.ballast.unlink()
            assert add(tmp_path, *job.files, under=disk.enter).returncode == 0
            assert job.state(disk.from_outside) == "imported"
    print(dict(states))
    assert len(states) == 3
