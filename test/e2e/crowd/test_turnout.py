"""A result says how much of the real crowd it covers, and what it has cost."""

import contextlib
import random
import signal
import threading

import psycopg2.errors
import pytest

from support.commuter import MONDAY, degrees, line
from support.crowd import add_server, as_csv, last_run
from support.mqtt import ScriptedPhone
from support.seeds import seeds
from support.server_copy import start_server_copy
from support.waiting import wait_until
from support.wire import PUBLISH, Proxy, Wire

QUERY = f"route_query('{line((0, 0), (5010, 0))}', 50)"
COUNT = f"SELECT * FROM count_riders('city', {QUERY}, require_all => %s)"
GROUPS = {"a": 24, "b": 15, "c": 1}
SIZE = sum(GROUPS.values())


class Crowd:
    """Groups of phones that all ride the route, and come and go together."""

    def __init__(self, db, broker, fleet, folder):
        self.db, self.broker, self._fleet, self._folder = db, broker, fleet, folder
        self.online = {}

    def start(self, group, *arguments):
        path = self._folder / f"{group}.csv"
        path.write_text(as_csv([(f"{group}{number}", MONDAY + at // 20, *degrees(at, 0))
                                for number in range(GROUPS[group]) for at in range(0, 5001, 100)]))
        self.online[group] = self._fleet(path, self.broker.url(), *arguments)

    def stop(self, group):
        self.online.pop(group).stop()

    def wait_until_listed(self):
        wait_until(lambda: self.db.value("SELECT count(*) FROM devices") == self.size, "the list")

    @property
    def size(self):
        return sum(GROUPS[group] for group in self.online)


@pytest.fixture
def nobody(db, broker, fleet, tmp_path):
    add_server(db, broker.port, "5s")
    return Crowd(db, broker, fleet, tmp_path)


@pytest.fixture
def crowd(db, nobody):
    for group in GROUPS:
        nobody.start(group)
    db.execute(f"SELECT save_count('saved', 'city', {QUERY}); CALL refresh_questions()")
    assert saved(db) == (SIZE, True, False, 1)
    return nobody


def saved(db):
    return db.rows("SELECT riders, complete, stale, turnout FROM saved_counts")[0]


def test_with_nobody_online_nothing_is_complete_or_withheld(db, nobody):
    assert db.rows(f"SELECT * FROM topk_st('city', {QUERY})") == []
    assert (last_run(db)["complete"], last_run(db)["turnout"]) == (False, 0)
    count = db.record(COUNT, False)
    assert (count["riders"], count["withheld"], count["complete"]) == (None, False, False)
    assert db.rows(f"SELECT DISTINCT riders, withheld FROM route_load('city', {QUERY})") == [
        (None, False)]
    page = db.value(f"SELECT route_load_page('city', {QUERY})")
    assert "No device answered" in page and "fewer than" not in page.lower()


def test_a_far_smaller_turnout_passes_for_nothing_until_the_owner_says_so(db, crowd):
    crowd.stop("b")
    crowd.wait_until_listed()
    count = db.record(COUNT, False)
    assert (count["riders"], count["complete"], count["turnout"]) == (25, False, 25 / SIZE)
    assert "only 25 of the usual 40 phones" in db.notices[0]
    assert db.column(f"SELECT turnout FROM topk_nist('city', {QUERY}, 1)") == [25 / SIZE]
    with pytest.raises(psycopg2.errors.FdwError, match="only 25 of the usual 40"):
        db.execute(COUNT, True)
    assert db.rows("CALL refresh_questions()") == [(0, 1)]
    assert saved(db) == (SIZE, True, True, 1)

    db.execute("SELECT set_crowd_size('city')")
    assert db.rows("CALL refresh_questions()") == [(1, 0)]
    assert saved(db) == (25, True, False, 1) and db.record(COUNT, True)["complete"]


def test_a_slightly_smaller_turnout_is_kept_and_shown(db, crowd):
    crowd.stop("c")
    crowd.wait_until_listed()
    assert db.rows("CALL refresh_questions()") == [(1, 0)]
    assert saved(db) == (SIZE - 1, False, False, (SIZE - 1) / SIZE)


@pytest.mark.slow
def test_read_only_transactions_and_standbys_know_the_usual_size(db, crowd, public_path, cleanup):
    standby = db.connect(port=start_server_copy(db, public_path / "standby", cleanup, "-R"))
    db.execute("SET default_transaction_read_only = on")
    assert [each.record(COUNT, True)["complete"] for each in (db, standby)] == [True, True]
    crowd.stop("a")
    crowd.wait_until_listed()
    assert [each.record(COUNT, False)["turnout"] for each in (db, standby)] == [16 / SIZE] * 2


class LateWire(Wire):
    """Holds retained presence back, as MQTT allows, and may hold the broadcast's replies too."""

    def __init__(self, chance, seconds, holds_replies=False):
        super().__init__()
        self._chance, self._seconds, self._holds_replies = chance, seconds, holds_replies

    def from_broker(self, packet):
        if packet.kind == PUBLISH and (packet.raw[0] & 1 or
                                       self._holds_replies and packet.channel == "from"):
            self.after(self._chance.uniform(0, self._seconds), lambda: self.deliver(packet))
        else:
            self.deliver(packet)


@pytest.fixture
def proxy(db, broker, cleanup):
    proxy = cleanup.enter_context(contextlib.closing(Proxy(broker)))
    db.execute("ALTER SERVER city OPTIONS (SET port %s)", str(proxy.port))
    return proxy


def test_a_new_crowd_is_whole_although_its_presence_comes_after_the_echo(db, nobody, proxy):
    for group in GROUPS:
        nobody.start(group)
    chance = random.Random(1)
    with proxy.routing(LateWire(chance, 0.2, holds_replies=True)):
        assert db.value(f"SELECT count(*) FROM topk_st('city', {QUERY}, 100, true)") == SIZE
    with proxy.routing(LateWire(chance, 0.2)):
        assert db.value("SELECT count(*) FROM devices") == SIZE


@pytest.mark.slow
def test_complete_is_true_of_the_real_crowd_whatever_happens(db, crowd, broker, proxy):
    """Each question comes right after a fault, while phones may still be reconnecting."""
    def ask(sql, *parameters):
        wire = LateWire(chance, chance.choice([0, 0, 0.05, 0.3]), chance.random() < 0.5)
        with proxy.routing(wire):
            return db.record(sql, *parameters)

    verdicts = set()
    for seed in seeds(12):
        chance = random.Random(seed)
        group = chance.choice(sorted(GROUPS))
        if seed % 4 == 3:
            broker.stop(chance.choice([signal.SIGTERM, signal.SIGKILL]))
            broker.start()
        elif seed % 4 == 1:
            for group in GROUPS.keys() - crowd.online.keys():
                crowd.start(group)
        elif group in crowd.online:
            crowd.stop(group)

        count = ask(COUNT, False)
        assert count["answered"] <= crowd.size, seed
        assert count["turnout"] == count["answered"] / SIZE, seed
        assert count["complete"] == (count["riders"] == SIZE), seed
        verdicts.add(count["complete"])
        with contextlib.suppress(psycopg2.errors.FdwError):
            assert ask(COUNT, True)["riders"] >= 0.9 * SIZE, seed
        ask("CALL refresh_questions()")
        riders, complete, _, turnout = saved(db)
        assert riders >= 0.9 * SIZE and complete == (riders == SIZE), seed
        assert turnout == riders / SIZE, seed
    assert False in verdicts


def test_a_silent_phone_is_waited_for_once_and_is_heard_again(db, broker, nobody, cleanup):
    """With a timeout of an hour, a second wait would end the test."""
    ranking = f"""SELECT count(*) FROM generate_series(41, 48) AS epsilon,
                  topk_all('city', route_query('{line((0, 0), (5010, 0))}', epsilon))"""
    phones = [ScriptedPhone(broker, name, 5, 5, 5) for name in ("keen", "mute")]
    for phone in phones:
        cleanup.callback(phone.close)
    phones[1].script = lambda *_: None
    db.execute("ALTER SERVER city OPTIONS (SET timeout '1s')")
    assert db.value(ranking) == 8
    assert len(db.notices) == 8 and last_run(db)["elapsed"].total_seconds() < 1

    db.execute("ALTER SERVER city OPTIONS (SET timeout '1h')")
    other = db.connect()
    assert other.value(ranking) == 8 and '"mute"' in other.notices[-1]
    assert (last_run(other)["timed_out"], last_run(other)["complete"]) == (1, False)
    assert db.value("SELECT silent FROM crowds") == 1

    phones[1].script = None
    wait_until(lambda: db.value(ranking) == 16, "the phone to be heard")
    assert last_run(db)["complete"] and db.value("SELECT silent FROM crowds") == 0


def test_one_role_cannot_spend_the_crowds_day(db, nobody):
    nobody.start("a", "--policy", "daily-queries=10")
    analyst, other = f"analyst_{db.name}", f"other_{db.name}"
    db.execute(f"""CREATE ROLE {analyst}; CREATE ROLE {other};
                   ALTER SERVER city OPTIONS (count_roles '{analyst},{other}',
                                              daily_queries '10')""")
    for role, share in (analyst, 5), (other, 3):
        db.execute(f"SET ROLE {role}")
        assert db.value("SELECT role_remaining FROM crowds") == share
        with pytest.raises(psycopg2.errors.ConfigurationLimitExceeded, match="spent its share"):
            db.execute(f"""SELECT * FROM generate_series(1, 99) AS n,
                           count_riders('city', {QUERY}, n / 200.0 + 0.4)""")
        assert db.value("SELECT role_remaining FROM crowds") == 0
    db.execute("RESET ROLE")
    assert db.rows("SELECT spent, remaining FROM crowds") == [(8, 2)]
    assert [db.record(COUNT, True)["riders"] for _ in range(2)] == [24, 24]

    count = db.record(COUNT, False)
    assert (count["riders"], count["withheld"], count["declined"]) == (None, False, 24)
    assert "No phone answered" in db.notices[0] and db.value("SELECT remaining FROM crowds") == 0


def test_a_role_that_is_made_again_regains_nothing(db, nobody):
    role = f"planner_{db.name}"
    make = f"CREATE ROLE {role}; GRANT USAGE ON FOREIGN SERVER city TO {role};"
    rank = f"SET ROLE {role}; SELECT * FROM topk_st('city', {QUERY}); RESET ROLE"
    db.execute(f"{make} ALTER SERVER city OPTIONS (score_roles '{role}'); {rank}")
    db.execute(f"DROP OWNED BY {role}; DROP ROLE {role}; {make}")
    with pytest.raises(psycopg2.errors.InsufficientPrivilege):
        db.execute(rank)
    db.execute(f"ALTER SERVER city OPTIONS (SET score_roles '{role}'); {rank}")


def test_a_slow_phone_that_missed_a_question_is_heard_at_the_next(db, broker, nobody, cleanup):
    def dawdle(phone, verb, reply):
        topic = f"smarttrace/city/from/far/{phone.query_id}"
        threading.Timer(0.3, phone.publish, [topic, reply]).start()

    phone = cleanup.enter_context(contextlib.closing(ScriptedPhone(broker, "far", 5, 5, 5)))
    for script, timeout, count in (dawdle, "1h", 1), (lambda *_: None, "1s", 0), (dawdle, "1h", 1):
        phone.script = script
        db.execute("ALTER SERVER city OPTIONS (SET timeout %s)", timeout)
        wait_until(lambda: db.value(f"SELECT count(*) FROM topk_all('city', {QUERY})") == count,
                   "the phone's answer")


def test_only_the_last_committed_size_holds(db, crowd):
    db.execute(f"BEGIN; SELECT set_crowd_size('city', 1000); {COUNT}; ROLLBACK", False)
    assert db.record(COUNT, True)["turnout"] == 1

    older = db.connect()
    older.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    crowd.stop("b")
    crowd.wait_until_listed()
    db.execute(f"SELECT set_crowd_size('city'); COMMIT; {COUNT}", True)
    older.execute(f"{COUNT}; COMMIT", False)
    assert db.record(COUNT, True)["turnout"] == 1
