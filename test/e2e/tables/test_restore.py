"""pg_dump and pg_restore, in each format."""

import re
import subprocess

import pytest

from support.deployment import behaviour, deploy
from support.waiting import PATIENCE

FORMATS = {
    "plain": ([], ["psql", "-Xq", "-v", "ON_ERROR_STOP=1", "-f"]),
    "inserts": (["--inserts"], ["psql", "-Xq1", "-v", "ON_ERROR_STOP=1", "-f"]),
    "custom": (["-Fc"], ["pg_restore", "--exit-on-error"]),
    "parallel": (["-Fd", "-j3"], ["pg_restore", "--exit-on-error", "-j3"]),
}


def run(*command):
    return subprocess.run(command, text=True, capture_output=True, timeout=PATIENCE)


@pytest.fixture
def restore(new_database, tmp_path):
    """restore(db, format) gives the copy, with the restoring program's complaints in .errors."""
    def copy_of(db, format="custom"):
        options, command = FORMATS[format]
        copy = new_database("template0")
        dump = tmp_path / copy.name
        dumped = run("pg_dump", *options, "-f", dump, db.name)
        assert dumped.returncode == 0, dumped.stderr
        copy.errors = run(*command, dump, "-d", copy.name).stderr
        return copy

    return copy_of


def definitions(db):
    dump = subprocess.check_output(["pg_dump", "--schema-only", db.name], text=True)
    return [line for line in dump.splitlines() if "restrict " not in line]  # it has a random key


@pytest.mark.parametrize("format", FORMATS)
def test_everything_comes_back(db, deployed_broker, restore, format):
    deploy(db, deployed_broker)
    before = behaviour(db)

    # Nothing in a dump may depend on the settings of either side.
    db.execute(f"""
        ALTER DATABASE {db.name} SET timezone = 'Asia/Kathmandu';
        ALTER DATABASE {db.name} SET datestyle = 'German';
        ALTER DATABASE {db.name} SET extra_float_digits = -10""")
    copy = restore(db, format)
    assert copy.errors == ""
    assert behaviour(copy) == before
    db.execute(f"ALTER DATABASE {db.name} RESET ALL")
    assert definitions(copy) == definitions(db)


@pytest.mark.parametrize("schema", ['"My GIS"', "smarttrace"])
def test_postgis_may_be_in_another_schema(db, new_database, deployed_broker, restore, schema):
    def with_postgis(database):
        return database.connect(options="-c search_path=public,smarttrace," + schema.replace(
            " ", "\\ "))

    other = new_database("template0")
    other.execute(f"""
        CREATE SCHEMA {schema};
        CREATE EXTENSION postgis SCHEMA {schema};
        CREATE EXTENSION smarttrace""")
    deploy(with_postgis(other), deployed_broker)
    deploy(db, deployed_broker)
    copy = restore(other)
    assert copy.errors == ""
    assert behaviour(other) == behaviour(copy) == behaviour(db)


def test_saved_questions_can_be_refreshed_after_a_restore(db, deployed_broker, restore):
    deploy(db, deployed_broker)
    copy = restore(db)
    copy.execute("SELECT save_load('new', 'city', query) FROM routes WHERE name = 'route 2'")
    assert copy.rows("CALL refresh_questions()") == [(4, 0)]


def test_the_databases_owner_can_dump_it_and_others_cannot(db, deployed_broker):
    deploy(db, deployed_broker)
    owner, other = f"owner_{db.name}", f"other_{db.name}"
    db.execute(f"""
        CREATE ROLE {owner}; CREATE ROLE {other}; ALTER DATABASE {db.name} OWNER TO {owner};
        GRANT SELECT ON ALL TABLES IN SCHEMA public TO {owner}, {other};
        GRANT SELECT ON ALL SEQUENCES IN SCHEMA public TO {owner}, {other}""")
    dumped = run("pg_dump", f"--role={owner}", db.name)
    assert dumped.returncode == 0, dumped.stderr
    assert re.search(r"COPY smarttrace.question_store .*\n\d", dumped.stdout)
    assert run("pg_dump", f"--role={other}", db.name).returncode != 0


def test_rights_come_back(db, restore):
    db.execute("""
        REVOKE USAGE ON SCHEMA smarttrace FROM PUBLIC;
        GRANT USAGE ON SCHEMA smarttrace TO pg_monitor;
        REVOKE EXECUTE ON FUNCTION dtw FROM PUBLIC""")
    assert restore(db).rows("""
        SELECT has_schema_privilege('public', 'smarttrace', 'USAGE'),
               has_schema_privilege('pg_monitor', 'smarttrace', 'USAGE'),
               has_function_privilege('public', 'dtw'::regproc, 'EXECUTE'),
               has_function_privilege('public', 'erp'::regproc, 'EXECUTE')
    """) == [(False, True, False, True)]


@pytest.mark.parametrize("condition", [
    "USING (query)", "ON a.query IS NOT DISTINCT FROM b.query",
    "ON NULLIF(a.query, b.query) IS NULL", "ON CASE a.query WHEN b.query THEN true END",
])
def test_sql_that_cannot_name_its_operator_does_not_restore(db, restore, condition):
    """PostgreSQL has this limit for any extension's types. See docs/operations/server.md."""
    db.execute(f"""
        CREATE TABLE saved (query tracequery);
        CREATE VIEW pairs AS SELECT 1 FROM saved AS a JOIN saved AS b {condition}""")
    assert "operator does not exist: smarttrace.tracequery =" in restore(db).errors
