"""predict, its models and the live view. The real data here is from before the test periods."""

import psycopg2.errors
import pytest

from support import forecasts

# Each day every ferry goes east for 20 minutes at 5 m/s. Then 'south' turns south, the rest north.
FERRIES = """
    CREATE FUNCTION ferry_at(name text, seconds int, lon float8) RETURNS geometry
    RETURN ST_Project(ST_Project(ST_Point(lon, 50, 4326)::geography, 5 * least(seconds, 1200),
                                 pi() / 2),
                      5 * greatest(seconds - 1200, 0), (name = 'south')::int * pi())::geometry;
    CREATE TABLE ferries AS
    SELECT name, trace_agg(ST_Translate(ferry_at(name, s, %(lon)s), 0, day / 1e5),
                           to_timestamp(day * 86400 + s)) AS trace
    FROM unnest('{north, other, south}'::text[]) AS name, generate_series(1, 8) AS day,
         generate_series(0, 3600, 30) AS s
    GROUP BY name;
    CREATE TABLE today AS
    SELECT trace_agg(ferry_at('', s, %(lon)s), to_timestamp(864000 + s)) AS recent
    FROM generate_series(0, 600, 30) AS s;
    SELECT train_model('ferries', 'ferries', 'name')
"""
ONE_FIX = "'TRACE((10 50 2025-01-01T00:00:00Z))'"


def miss(db, model, name, goes, lon=10):
    return db.rows("""
        SELECT method, ST_DistanceSphere(location, ferry_at(%s, 2400, %s)), calibrated
        FROM today, predict(recent, '{30 min}', %s, %s)""", goes, lon, model, name)[0]


@pytest.mark.parametrize("lon", [10, 179.94])
def test_it_follows_the_fleet_and_prefers_its_own_history(db, lon):
    db.execute(FERRIES, lon=lon)
    for name, goes in (None, "north"), ("newcomer", "north"), ("south", "south"):
        method, metres, calibrated = miss(db, "ferries", name, goes, lon)
        assert (method, calibrated) == ("history", True) and metres < 100
    method, metres, calibrated = miss(db, None, None, "north", lon)
    assert (method, calibrated) == ("linear", False) and metres > 8000


def test_off_the_known_routes_it_is_the_motion_model(db):
    db.execute(FERRIES, lon=10)
    far = "'TRACE((20 50 2025-01-01T00:00:00Z,20.01 50 2025-01-01T00:02:00Z))'"
    select = f"SELECT location, method FROM predict({far}, '{{1 h}}', %s)"
    assert db.rows(select, "ferries") == db.rows(select, None)


def test_it_follows_mined_routes(db):
    db.execute(FERRIES, lon=10)
    db.execute("""
        DELETE FROM ferries WHERE name = 'south';
        CREATE TABLE routes AS SELECT * FROM mine_routes('ferries', 100, device_column => 'name');
        SELECT train_model('mined', 'routes', trace_column => 'medoid')""")
    method, metres, calibrated = miss(db, "mined", None, "north")
    assert (method, calibrated) == ("history", False) and metres < 300
    db.execute("""
        CREATE VIEW many AS SELECT trace AS medoid FROM ferries;
        SELECT train_model('many', 'many', trace_column => 'medoid')""")
    assert not miss(db, "many", None, "north")[2]


def test_a_model_is_replaced_and_rolled_back_in_every_connection(db):
    db.execute(FERRIES, lon=10)
    other = db.connect()
    assert miss(other, "ferries", None, "north")[1] < 100
    retrain = "DELETE FROM ferries WHERE name <> 'south'; SELECT train_model('ferries', 'ferries')"
    db.execute(f"BEGIN; {retrain}")
    assert miss(db, "ferries", None, "south")[1] < 100
    db.execute("ROLLBACK")
    assert miss(db, "ferries", None, "north")[1] < 100
    db.execute(retrain)
    assert miss(other, "ferries", None, "south")[1] < 100
    for _ in range(6):
        db.execute("SELECT train_model('ferries', 'ferries')")
        assert miss(db, "ferries", None, "south")[1] < 100
    assert db.value("""
        SELECT count(*) FROM pg_backend_memory_contexts WHERE name = 'smarttrace model'""") == 4
    db.execute("SELECT remove_model('ferries')")
    assert db.value("SELECT count(*) FROM prediction_traces") == 0
    with pytest.raises(psycopg2.errors.UndefinedObject):
        miss(other, "ferries", None, "south")


def test_the_live_view_and_its_rights(db):
    db.execute(FERRIES, lon=10)
    db.execute("""
        SELECT enable_synopses();
        INSERT INTO arrivals SELECT 'south', at, location FROM today, fixes(recent);
        SELECT track('moored', '2025-01-01Z', 'POINT(1 1)')""")
    assert db.value("SELECT count(*) FROM live_forecasts") == 6
    db.execute("SELECT set_forecast('{30 min}', 'ferries', 0.8)")
    with pytest.raises(psycopg2.errors.DependentObjectsStillExist):
        db.execute("SELECT remove_model('ferries')")
    expected = db.rows("""
        SELECT 'south', p.* FROM today, predict(recent, '{30 min}', 'ferries', 'south', 0.8) p""")

    db.execute("BEGIN; CREATE ROLE forecast_reader; SET ROLE forecast_reader")
    assert db.value(f"SELECT method FROM predict({ONE_FIX}, '{{1 h}}')") == "unknown"
    for closed in ("TABLE live_forecasts", f"SELECT predict({ONE_FIX}, '{{1 h}}', 'ferries')",
                   f"SELECT live_forecast({ONE_FIX}, 'a')", "SELECT set_forecast('{1 h}')",
                   "SELECT remove_model('ferries')", "SELECT train_model('a', 'ferries')"):
        with pytest.raises(psycopg2.errors.InsufficientPrivilege):
            db.execute(f"SAVEPOINT attempt; {closed}")
        db.execute("ROLLBACK TO attempt")
    db.execute("""
        RESET ROLE;
        GRANT SELECT ON live_forecasts, prediction_models TO forecast_reader;
        GRANT EXECUTE ON FUNCTION live_forecast TO forecast_reader;
        SET ROLE forecast_reader""")
    assert db.rows("SELECT * FROM live_forecasts WHERE object = 'south'") == expected
    with pytest.raises(psycopg2.errors.InsufficientPrivilege, match="prediction_traces"):
        db.execute(f"SELECT predict({ONE_FIX}, '{{1 h}}', 'ferries')")
    db.execute("ROLLBACK")


def test_bad_input_gets_a_clear_error(db):
    db.execute("CREATE TABLE lines AS SELECT 'LINESTRING(0 0,1 1)'::geometry::trace AS trace")
    for call, words in [
        ("predict('TRACE()', '{1 h}')", "without fixes"),
        ("predict((TABLE lines), '{1 h}')", "without times"),
        (f"predict({ONE_FIX}, '{{-1 s}}')", "from 0 to 7 days, got -00:00:01"),
        (f"predict({ONE_FIX}, '{{100000 years}}')", "from 0 to 7 days"),
        (f"predict({ONE_FIX}, '{{NULL}}')", "got NULL"),
        (f"predict({ONE_FIX}, '{{1 h}}', confidence => 'NaN')", "from 0.5 to 0.99"),
        (f"predict({ONE_FIX}, '{{1 h}}', 'none')", 'model "none" does not exist'),
        ("predict('TRACE((0 0 9999-12-31T23:30:00Z))', '{1 h}')", "year 9999"),
        ("train_model('m', 'lines')", "without times"),
        ("train_model('m', 'lines', 'no; such')", "no; such does not exist"),
        ("train_model(NULL, 'lines')", "name must not be null"),
        ("set_forecast('{}')", "horizons must not be empty"),
        ("set_forecast('{1 h}', 'none')", "does not exist"),
        ("remove_model('none')", "does not exist"),
    ]:
        with pytest.raises(psycopg2.Error, match=words):
            db.execute(f"SELECT {call}")
    assert db.value("SELECT count(*) FROM prediction_traces") == 0
    assert db.rows("SELECT * FROM predict(NULL, '{1 h}')") == []


def test_too_few_fixes_and_an_empty_model_leave_it_where_it_is(db):
    db.execute("CREATE TABLE bare AS SELECT 'TRACE()'::trace; SELECT train_model('m', 'bare')")
    for recent in ONE_FIX, "'TRACE((10 50 2025-01-01T00:00:00Z,11 50 2025-01-01T00:00:00Z))'":
        assert db.rows(f"""
            SELECT ST_AsText(location), method, calibrated, at = '2025-01-01 01:00Z'
            FROM predict({recent}, '{{1 h}}', 'm')""") == [("POINT(10 50)", "unknown", False, True)]


def test_a_share_of_brest(db, data):
    forecasts.load_reports(db, forecasts.SHIP_COLUMNS, [data / "ais-brest/positions/type50.csv.xz"])
    forecasts.prepare(db, forecasts.BREST_VALIDATION)
    db.execute("SELECT train_model('m', 'training', 'object')")
    for outcome, reckoned, most in zip(forecasts.outcomes(db, "m"),
                                       db.column(forecasts.DEAD_RECKONING), [0.85, 0.65, 0.65],
                                       strict=True):
        assert outcome.moments > 150
        assert outcome.error <= most * reckoned
        assert 0.85 <= outcome.held <= 0.98


@pytest.mark.parametrize("flight", ["noisy_spoofing", "noisy_time_issue", "belevingsvlucht"])
def test_noisy_flights(db, data, flight):
    forecasts.load_reports(db, forecasts.FLIGHT_COLUMNS, [data / f"adsb/{flight}.csv.xz"])
    db.execute("""
        CREATE INDEX ON reports (t);
        CREATE TABLE flight AS
        SELECT trace_agg(ST_Point(lon, lat), to_timestamp(t)) AS trace FROM reports;
        SELECT train_model('m', 'flight')""")
    for model in None, "m":
        count, is_sound, metres = db.rows("""
            SELECT count(*), bool_and(radius BETWEEN 1 AND 1e6),
                   max((SELECT min(ST_DistanceSphere(guess.location, f.location))
                        FROM fixes(recent) AS f))
            FROM (SELECT (SELECT trace_agg(ST_Point(lon, lat), to_timestamp(t)) FROM reports
                          WHERE t BETWEEN now.t - 47 AND now.t) AS recent
                  FROM reports AS now WHERE t::bigint %% 13 = 0 OFFSET 0) AS moments,
                 predict(recent, '{1 min}', %s) AS guess""", model)[0]
        # No farther than the top speed goes in the horizon and the fixes' own span.
        assert count > 500 and is_sound and metres < 400 * (60 + 47)


def test_one_fix_dated_1970_leaves_the_model_calibrated(db):
    db.execute(FERRIES, lon=10)
    db.execute("""
        UPDATE ferries SET trace = (
            SELECT trace_agg(location, at + interval '55 years') FROM fixes(trace));
        INSERT INTO ferries VALUES ('odd', 'TRACE((10 50 1970-01-01T00:00:00Z))');
        SELECT train_model('ferries', 'ferries', 'name')""")
    method, metres, calibrated = miss(db, "ferries", None, "north")
    assert (method, calibrated) == ("history", True) and metres < 100
