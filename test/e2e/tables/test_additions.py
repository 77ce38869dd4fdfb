"""What a user adds to the extension's tables survives a dump, or is refused."""

import subprocess

import psycopg2.errors
import pytest

from support import SOURCE_TREE
from support.released import stage_release
from support.server_copy import start_server_copy
from support.waiting import wait_until

ADDITIONS = """
    CREATE TABLE audit (seq bigint);
    CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN INSERT INTO public.audit VALUES (NEW.seq); RETURN NEW; END';
    CREATE TRIGGER note AFTER INSERT ON events FOR EACH ROW EXECUTE FUNCTION note();
    CREATE INDEX by_place ON positions USING gist (location);
    ALTER TABLE events SET (autovacuum_vacuum_scale_factor = 0.01);
    SELECT add_fence('yard', 'POINT(1 1)', 9), track('bus', '2025-01-01', 'POINT(1 1)')"""


@pytest.mark.parametrize("options", [[], ["-j", "2"], ["--single-transaction"]])
@pytest.mark.slow
def test_indexes_triggers_and_parameters_survive_a_dump(db, new_database, tmp_path, options):
    db.execute(ADDITIONS)
    copy = new_database("template0")
    subprocess.run(["pg_dump", "-Fc", "-f", tmp_path / "dump", db.name], check=True)
    subprocess.run(["pg_restore", *options, "-d", copy.name, tmp_path / "dump"], check=True)
    assert copy.column("TABLE audit") == [1]
    copy.execute("SELECT track('van', '2025-01-01', 'POINT(1 1)')")
    assert copy.column("TABLE audit") == [1, 2]
    assert copy.rows("""SELECT to_regclass('by_place')::text, reloptions FROM pg_class
                        WHERE oid = 'events'::regclass""") == [
        ("by_place", ["autovacuum_vacuum_scale_factor=0.01"])]


@pytest.mark.parametrize("statement", [
    "ALTER TABLE positions ENABLE ROW LEVEL SECURITY", "CREATE POLICY own ON events USING (false)",
    "ALTER TABLE positions ADD tenant text DEFAULT 'a'",
    "ALTER TABLE events ALTER count SET DEFAULT 1",
    "ALTER TABLE events ADD CHECK (seq > 0)", "ALTER TABLE fences ENABLE ROW LEVEL SECURITY",
    "CREATE RULE none AS ON DELETE TO events DO INSTEAD NOTHING",
    "ALTER TABLE events RENAME kind TO sort", "ALTER TABLE positions SET UNLOGGED",
    "CREATE STATISTICS s ON object, watch FROM events", "ALTER TABLE events OWNER TO pg_monitor",
    "ALTER TABLE events CLUSTER ON events_pkey",
    "ALTER TABLE events SET (toast.autovacuum_enabled = off)",
])
def test_what_a_dump_would_lose_is_refused(db, statement):
    with pytest.raises(psycopg2.errors.FeatureNotSupported, match="a dump would lose"):
        db.execute(statement)


def test_another_layout_is_an_error(db):
    db.execute("""ALTER EVENT TRIGGER smarttrace_tables DISABLE;
                  ALTER TABLE positions ADD tenant text""")
    with pytest.raises(psycopg2.errors.ObjectNotInPrerequisiteState, match="is not as version"):
        db.execute("SELECT track('bus', now(), 'POINT(1 1)')")


@pytest.fixture
def old(db, cleanup):
    stage_release(SOURCE_TREE / "test/released/0.1.0", "smarttrace", "0.1.0", cleanup)
    db.execute("DROP EXTENSION smarttrace; CREATE EXTENSION smarttrace VERSION '0.1.0'")
    return db


@pytest.mark.parametrize("statement", [
    "ALTER TABLE positions ENABLE ROW LEVEL SECURITY", "ALTER TABLE positions ADD tenant text"])
def test_an_update_stops_at_what_is_now_refused(old, statement):
    old.execute(statement)
    with pytest.raises(psycopg2.errors.ObjectNotInPrerequisiteState, match=": positions"):
        old.execute("ALTER EXTENSION smarttrace UPDATE")


@pytest.mark.slow
def test_views_and_grants_on_the_functions_survive_an_update_and_a_dump(old, new_database):
    old.execute("""
        CREATE TABLE t AS SELECT 'a' AS device, 'TRACE((10 50,10.1 50))'::trace AS trace,
                                 route_query('LINESTRING(10 50,10.02 50)', 50) AS q;
        CREATE VIEW loads AS SELECT l.* FROM t, route_load('t'::regclass, q) AS l;
        CREATE VIEW page AS
        SELECT load_page(array_agg(l)) ~ '<h1>' FROM t, route_load('t'::regclass, q) AS l;
        CREATE VIEW runs AS SELECT * FROM last_run();
        CREATE VIEW counts AS SELECT c.* FROM t, count_riders('city', q) AS c;
        REVOKE ALL ON FUNCTION load_page FROM PUBLIC;
        GRANT EXECUTE ON FUNCTION load_page TO pg_monitor;
        ALTER EXTENSION smarttrace UPDATE""")
    copy = new_database("template0")
    subprocess.run(["psql", "-Xq", "-v", "ON_ERROR_STOP=1", copy.name], check=True,
                   input=subprocess.check_output(["pg_dump", old.name]), stdout=subprocess.DEVNULL)
    for db in old.connect(), copy:
        assert db.column("SELECT riders FROM loads") == [1, 1, 1] and db.value("TABLE page")
        assert len(db.execute("TABLE runs").description) == 13
        assert db.rows("""SELECT has_function_privilege(role, 'load_page'::regproc, 'EXECUTE')
                          FROM unnest('{public, pg_monitor}'::name[]) AS role""") == [
            (False,), (True,)]


@pytest.mark.slow
def test_the_schema_can_be_published(db, public_path, cleanup):
    if db.connection.server_version < 150000:
        pytest.skip("a schema can be published from version 15 on")
    ports = [start_server_copy(db, public_path / name, cleanup, settings=["wal_level=logical"])
             for name in ("publisher", "subscriber")]
    publisher, subscriber = (db.connect(port=port) for port in ports)
    publisher.execute("CREATE PUBLICATION everything FOR TABLES IN SCHEMA smarttrace")
    info = publisher.connection.info
    subscriber.execute("CREATE SUBSCRIPTION everything CONNECTION %s PUBLICATION everything",
                       f"host=127.0.0.1 port={info.port} dbname={db.name} user={info.user} "
                       f"password={info.password}")
    wait_until(lambda: subscriber.value("SELECT every(srsubstate = 'r') FROM pg_subscription_rel"),
               "the first copy")
    for statement in [
        "SELECT add_fence('a', 'POINT(1 1)', 9), add_fence('b', 'POINT(1 1)', 9)",
        "SELECT enable_synopses()",
        "SELECT track('bus', '2025-01-01', 'POINT(1 1)'), watch_area('q', 'POINT(1 1)', 9)",
        "SELECT remove_fence('a'), untrack('bus'), track('van', now(), 'POINT(1 1)')",
        "DELETE FROM live_synopsis_points; DELETE FROM live_links; DELETE FROM link_features",
    ]:
        publisher.execute(statement)
    for rows in "TABLE events ORDER BY seq", "TABLE watch_answers", "TABLE live_synopsis_points":
        wait_until(lambda: subscriber.rows(rows) == publisher.rows(rows), rows)
    assert subscriber.column("SELECT fences_at('POINT(1 1)')") == ["b"]
