"""Phones and brokers that fail, lie or vanish."""

import os
import signal
import socket
import threading

import psycopg2
import pytest

from support.crowd import add_server, last_run
from support.mqtt import Client, ScriptedPhone
from support.processes import free_port
from support.seeds import scaled
from support.waiting import PATIENCE, wait_until

# Forty points, so that a length reads as so many fortieths.
QUERY = "epsilon=50;EXAMPLE(" + ",".join(f"{lon} 0" for lon in range(40)) + ")"

# The paper's figures 4 and 5: lower bound, length and upper bound.
PAPER = {
    "A4": (22, 23, 30), "A2": (21, 22, 27), "A0": (15, 16, 25),
    "A3": (13, 18, 20), "A9": (14, 15, 18), "A7": (10, 11, 12),
}
ALGORITHMS = ["topk_st", "topk_nist", "topk_all"]


@pytest.fixture
def crowd(db, broker, cleanup):
    """crowd(A4=script) puts the paper's phones online, some of them with a script."""
    def start(timeout="60s", **scripts):
        add_server(db, broker.port, timeout)
        phones = {}
        for device, lengths in PAPER.items():
            phones[device] = ScriptedPhone(broker, device, *lengths, script=scripts.get(device))
            cleanup.callback(phones[device].close)
        return phones

    return start


def top_two(db, algorithm, options=""):
    return db.rows(
        f"SELECT device, round(score * 40)::int FROM {algorithm}('city', %s, 2{options})", QUERY
    )


def scored(phones):
    return {device for device, phone in phones.items() if "LCSS" in phone.requests}


@pytest.mark.parametrize("algorithm, options, rounds", [
    ("topk_st", ", lambda => 2", 3), ("topk_nist", "", 2),
])
def test_the_papers_examples(db, crowd, algorithm, options, rounds):
    phones = crowd()
    assert top_two(db, algorithm, options) == [("A4", 23), ("A2", 22)]
    assert scored(phones) == {"A4", "A2", "A0"}
    assert last_run(db)["rounds"] == rounds


def stay_silent(phone, verb, reply):
    pass


def leave(phone, verb, reply):
    phone.leave()


def decline(phone, verb, reply):
    phone.send(f"ST/1 -ERR {phone.query_id} a-reason-of-the-future")


def never_know(phone, verb, reply):
    phone.send(f"ST/1 -ERR {phone.query_id} unknown")


def overstate(phone, verb, reply):
    phone.send(f"ST/1 VAL {phone.query_id} {41 if phone.body else phone.upper + 1}")


def when_scored(script):
    return lambda phone, verb, reply: (
        script(phone, verb, reply) if verb == "LCSS" else phone.send(reply)
    )


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("script, timeout, declined", [
    (stay_silent, "2s", 0), (overstate, "2s", 0), (never_know, "2s", 0),
    (leave, "1h", 0), (decline, "1h", 2),
])
def test_the_search_goes_on_without_its_best_candidates(
    db, crowd, algorithm, script, timeout, declined
):
    crowd(timeout, A4=when_scored(script), A2=when_scored(script))
    assert top_two(db, algorithm) == [("A3", 18), ("A0", 16)]
    assert f"2 of 6 phones did not answer: {2 - declined} timed out" in db.notices[0]
    assert ('"A4"' in db.notices[0]) == (declined == 0)
    run = last_run(db)
    assert (run["answered"], run["declined"], run["complete"]) == (4, declined, False)


def test_require_all_makes_an_absence_an_error(db, crowd):
    crowd(A7=decline)
    assert top_two(db, "topk_nist") == [("A4", 23), ("A2", 22)]
    with pytest.raises(psycopg2.errors.FdwError, match="1 of 6 phones did not answer"):
        top_two(db, "topk_st", ", require_all => true")
    assert last_run(db)["declined"] == 1
    db.execute("ALTER FOREIGN TABLE scores OPTIONS (require_all 'true')")
    with pytest.raises(psycopg2.errors.FdwError):
        db.rows("SELECT * FROM scores WHERE query = %s", QUERY)


def test_a_lost_request_is_repeated_to_that_phone_alone(db, crowd):
    def miss_each_first(phone, verb, reply):
        if phone.requests.count(verb) > 1:
            phone.send(reply)

    phones = crowd("10s", A2=miss_each_first)
    assert top_two(db, "topk_nist") == [("A4", 23), ("A2", 22)]
    assert last_run(db)["complete"]
    assert phones["A4"].requests == ["UB+LB", "LCSS"]


def test_a_phone_that_forgot_the_query_gets_it_again(db, crowd):
    def need_the_body(phone, verb, reply):
        phone.send(reply if phone.body else f"ST/1 -ERR {phone.query_id} unknown")

    crowd("1h", A4=need_the_body)
    assert top_two(db, "topk_st") == [("A4", 23), ("A2", 22)]
    assert last_run(db)["complete"]


def test_bad_replies_are_ignored_and_counted(db, crowd):
    def babble(phone, verb, reply):
        id = phone.query_id
        for noise in [
            b"", b"\xff\x00" * 50000, f"ST/2 VAL {id} 23", f"ST/1 VAL {id}", f"ST/1 VAL {id} -1",
            f"ST/1 VAL {id} 41", f"ST/1 VAL {id} 4294967319", f"ST/1 +OK {id} 3 4",
            f"ST/1 +OK {id} 41 0", f"ST/1 UB {id}", reply.replace(id, "0" * 16),
            *([f"ST/1 VAL {id} 21", f"ST/1 VAL {id} 31"] if verb == "LCSS" else [reply]),
        ]:
            phone.send(noise)
        for stranger, words in ("nobody", "hello"), ("%41", reply), ("%FF", reply):
            phone.publish(f"smarttrace/city/from/{stranger}/{id}", words)
        phone.send(reply)

    crowd(A4=babble)
    assert top_two(db, "topk_nist") == [("A4", 23), ("A2", 22)]
    run = last_run(db)
    assert (run["ignored"], run["complete"]) == (2 * (11 + 3) + 2 + 1, True)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_an_unlisted_phone_that_answers_is_ranked(db, crowd, algorithm):
    def wait_for_the_unlisted(phone, verb, reply):
        assert has_replied.wait(PATIENCE)
        phone.send(reply)

    def reply_first(phone, verb, reply):
        phone.send(reply)
        has_replied.set()

    has_replied = threading.Event()
    phones = crowd("1h", A7=wait_for_the_unlisted, A4=reply_first)
    phones["A4"].leave()
    phones["A4"].settle()
    assert top_two(db, algorithm) == [("A4", 23), ("A2", 22)]
    assert (last_run(db)["asked"], last_run(db)["complete"]) == (6, True)
    assert phones["A4"].was_missed.wait(PATIENCE)


def test_an_unlisted_phone_that_answers_late_makes_the_run_incomplete(db, crowd):
    def let_the_unlisted_speak(phone, verb, reply):
        phone.publish(f"smarttrace/city/from/late/{phone.query_id}",
                      f"ST/1 +OK {phone.query_id} 40 39")
        phone.send(reply)

    crowd("1h", A4=when_scored(let_the_unlisted_speak))
    assert top_two(db, "topk_nist") == [("A4", 23), ("A2", 22)]
    assert "1 of 7 phones did not answer" in db.notices[0] and '"late"' in db.notices[0]
    assert not last_run(db)["complete"]


def test_a_bad_presence_is_no_phone(db, broker, crowd, cleanup):
    crowd()
    client = Client(broker)
    cleanup.callback(client.close)
    for device, payload in ("junk", b"hello"), ("%FF", b"ST/1 USER"), ("a%0Ab", b"ST/1 USER"):
        client.publish(f"smarttrace/city/presence/{device}", payload, retain=True)
    client.publish("smarttrace/city/presence/A7", b"ST/1 USER\n\xff\x00", retain=True)
    client.settle()
    assert db.rows("SELECT * FROM devices") == [(device, None) for device in sorted(PAPER)]
    top_two(db, "topk_st")
    assert (last_run(db)["ignored"], last_run(db)["complete"]) == (3, True)


def test_a_damaged_matched_part_is_ignored(db, crowd):
    whole = bytes(db.value("SELECT trace_send('TRACE((1 2,3 4))')"))

    def send_both(phone, verb, reply):
        for body in whole[:-1], whole:
            phone.send(f"ST/1 TRAJ {phone.query_id}\n".encode() + body)

    crowd(A4=send_both)
    assert db.value("SELECT retrieve_match('city', %s, 'A4')", "0" * 16) == "TRACE((1 2,3 4))"


def descriptors(db):
    folder = f"/proc/{db.connection.get_backend_pid()}/fd"
    links = [os.readlink(f"{folder}/{name}") for name in os.listdir(folder)]
    return [link for link in links if link.startswith("socket")]


def fails(db, error, message):
    """Also checks that no socket outlives the error."""
    before = descriptors(db)
    with pytest.raises(error, match=message) as raised:
        top_two(db, "topk_st")
    assert descriptors(db) == before
    return raised.value


def test_an_unreachable_broker(db):
    port = free_port()
    add_server(db, port)
    for _ in range(400):  # more than a backend may hold
        error = fails(db, psycopg2.errors.SqlclientUnableToEstablishSqlconnection,
                      f"127.0.0.1 port {port}: Connection refused")
    assert error.diag.message_hint
    assert db.rows("SELECT * FROM last_run()") == []


def test_dead_and_silent_hosts_are_passed_over(db, broker, crowd, cleanup):
    crowd("6s")
    dead = free_port()
    silent = cleanup.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
    move = "ALTER SERVER city OPTIONS (SET host %s, SET port %s)"
    db.execute(move, "127.0.0.1, 127.0.0.1, localhost", f"{silent}, {dead}, {broker.port}")
    assert top_two(db, "topk_st") == [("A4", 23), ("A2", 22)]

    db.execute(move, "127.0.0.1,localhost", str(dead))
    fails(db, psycopg2.errors.SqlclientUnableToEstablishSqlconnection,
          f"127.0.0.1 port {dead}: Connection refused; at localhost port {dead}: ")


def test_a_host_name_is_resolved(db, broker, crowd):
    crowd()
    db.execute("ALTER SERVER city OPTIONS (SET host 'localhost')")
    assert top_two(db, "topk_st") == [("A4", 23), ("A2", 22)]


@pytest.mark.parametrize("greeting", [b"", b"HTTP/1.1 400 Bad Request\r\n\r\n" * 9])
def test_a_server_that_is_no_broker(db, cleanup, greeting):
    server = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
    threading.Thread(
        target=lambda: cleanup.enter_context(server.accept()[0]).sendall(greeting), daemon=True
    ).start()
    add_server(db, server.getsockname()[1], "500ms")
    fails(db, psycopg2.errors.SqlclientUnableToEstablishSqlconnection, "could not connect")


def test_a_refused_login(db, start_broker):
    add_server(db, start_broker(logins={"planner": "right"}).port)
    refused = psycopg2.errors.InvalidAuthorizationSpecification
    fails(db, refused, "without a username")
    db.execute("""
        ALTER USER MAPPING FOR PUBLIC SERVER city OPTIONS (username 'planner', password 'hunter2')
    """)
    assert "hunter2" not in fails(db, refused, 'login of "planner"').pgerror
    db.execute("ALTER USER MAPPING FOR PUBLIC SERVER city OPTIONS (SET password 'right')")
    assert db.rows("SELECT * FROM devices") == []


def test_a_broker_that_dies_in_mid_query(db, broker, crowd):
    crowd("1h", A4=when_scored(lambda *_: os.kill(broker.pid, signal.SIGKILL)))
    fails(db, psycopg2.errors.ConnectionFailure, "lost the connection")


@pytest.mark.slow
@pytest.mark.skipif(scaled(1) == 1, reason="takes two minutes, so it needs SMT_TEST_SCALE")
def test_a_broker_that_freezes_in_mid_query_is_given_up(db, broker, crowd):
    crowd("1h", A4=when_scored(lambda *_: os.kill(broker.pid, signal.SIGSTOP)))
    fails(db, psycopg2.errors.ConnectionFailure, "lost the connection .* does not answer a ping")


def test_a_wait_for_a_frozen_broker_can_be_cancelled(db, broker):
    add_server(db, broker.port, "1h")
    os.kill(broker.pid, signal.SIGSTOP)
    db.execute("SET statement_timeout = '200ms'")
    fails(db, psycopg2.errors.QueryCanceled, "statement timeout")


def test_a_wait_for_a_phone_can_be_cancelled(db, crowd):
    phones = crowd("1h", A4=when_scored(lambda *_: db.connection.cancel()))
    fails(db, psycopg2.errors.QueryCanceled, "user request")
    phones["A4"].script = None
    assert top_two(db, "topk_st") == [("A4", 23), ("A2", 22)]


def test_a_waiting_backend_can_be_terminated(db, crowd):
    other = db.connect()
    pid = other.connection.get_backend_pid()
    crowd("1h", A4=lambda *_: db.execute("SELECT pg_terminate_backend(%s)", pid))
    with pytest.raises(psycopg2.OperationalError):
        top_two(other, "topk_all")
    wait_until(lambda: not os.path.exists(f"/proc/{pid}"), "the backend to end")
