SELECT no_plan();
SET client_min_messages = error;

-- The objects here move by whole degrees in a minute.
SET smarttrace.keep_outliers = on;

-- Moves an object through the points, a minute apart, and returns its events as "minute kind".
CREATE FUNCTION drive(fence text, places geometry) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    start timestamptz := '2025-01-01Z';
    name text := gen_random_uuid();
BEGIN
    PERFORM track(name, start + path[1] * interval '1 min', geom) FROM ST_DumpPoints(places);
    RETURN (SELECT string_agg(extract(epoch FROM at - start)::int / 60 || ' ' || kind, ', ' ORDER BY seq)
            FROM events WHERE object = name AND watch = fence);
END $$;

INSERT INTO fences (name, area, radius, margin, confirm, crossing, dwell) VALUES
    ('holed', 'POLYGON((0 0,4 0,4 4,0 4,0 0),(1 1,3 1,3 3,1 3,1 1))', NULL, 0, 1, false, NULL),
    ('parts', 'MULTIPOLYGON(((0 0,2 0,0 2,0 0)),((3 3,4 3,4 4,3 3)))', NULL, 0, 1, false, NULL),
    ('wrapped', 'MULTIPOLYGON(((179 0,180 0,180 1,179 1,179 0)),((-180 0,-179 0,-179 1,-180 1,-180 0)))', NULL, 0, 1, true, NULL),
    ('shifted', 'POLYGON((179 0,181 0,181 1,179 1,179 0))', NULL, 0, 1, false, NULL),
    ('round', 'POINT(180 60)', 50000, 0, 1, false, NULL),
    ('polar', 'POINT(20 89.9)', 50000, 0, 1, false, NULL),
    ('wary', ST_MakeEnvelope(30, 0, 31, 1), NULL, 75, 2, true, NULL),
    ('crossed', ST_MakeEnvelope(10, 0, 11, 1), NULL, 0, 1, true, NULL),
    ('dwelt', ST_MakeEnvelope(10, 0, 11, 1), NULL, 0, 1, false, '2 min'),
    ('confirmed', ST_MakeEnvelope(10, 0, 11, 1), NULL, 0, 2, false, NULL),
    ('sharp', ST_MakeEnvelope(20, 0, 21, 1), NULL, 0, 1, false, NULL),
    ('blunt', ST_MakeEnvelope(20, 0, 21, 1), NULL, 75, 1, true, NULL);

SELECT is(count(*) FILTER (WHERE ST_Covers(area, place) <> (name IN (SELECT fences_at(place)))), 0::bigint,
          name || ' agrees with ST_Covers, also on edges and corners')
FROM fences, generate_series(-2, 18) AS x, generate_series(-2, 18) AS y,
     ST_SetSRID(ST_Point(x / 4.0, y / 4.0), 4326) AS place
WHERE name IN ('holed', 'parts') GROUP BY name;

SELECT is(count(*) FILTER (WHERE is_near <> (name IN (SELECT fences_at(place::geometry)))), 0::bigint,
          name || ' is a circle on the sphere')
FROM fences, generate_series(0, 359, 5) AS azimuth, generate_series(49000, 51000, 70) AS metres,
     ST_Project(area::geography, metres, radians(azimuth)) AS place,
     ST_DWithin(area::geography, place, radius, false) AS is_near
WHERE radius > 0 GROUP BY name;

SELECT is(drive(fence, ('LINESTRING(' || places || ')')::geometry), expected, fence || ': ' || places)
FROM (VALUES
    ('holed', '0.5 0.5, 2 2, 1 2, 5 5', '1 enter, 2 leave, 3 enter, 4 leave'),
    ('wrapped', '178 0.5, 180 0.5, -180 0.5, -179 1, 0 0.5', '2 enter, 5 leave'),
    ('shifted', '178 0.5, 180 0.5, -180 0.5, -179 1, 0 0.5', '2 enter, 5 leave'),
    ('wrapped', '178 0.5, -178 0.5, -10 0.5, 10 0.5', '2 cross'),
    ('crossed', '9 0.5, 12 0.5, 12 2, 9 2, 10.5 0.5, 12 0.5', '2 cross, 5 enter, 6 leave'),
    ('crossed', '9 0, 11 2', '2 cross'),
    ('wary', '29 0.5, 30.5 0.5, 32 0.5', '3 cross'),
    ('wary', '29 0.5, 29.9996 0.5, 31.0004 0.5, 32 0.5', '4 cross'),
    ('wary', '29.9996 0.5, 30 0.5, 29.9996 0.5, 30 0.5, 30 0.5, 32 0.5, 32 0.5', '5 enter, 7 leave'),
    ('dwelt', '10 0, 10 0, 10 0, 10 0, 9 0, 10 0, 10 0, 10 0', '1 enter, 3 dwell, 5 leave, 6 enter, 8 dwell'),
    ('confirmed', '10 0, 9 0, 10 0, 10 0, 9 0, 10 0, 9 0, 9 0', '4 enter, 8 leave'),
    ('blunt', '19.9999 0.5, 20 0.5, 19.9994 0.5, 19.9993 0.5', '2 enter, 4 leave')
) AS cases (fence, places, expected);

SELECT setseed(0.25);
INSERT INTO arrivals
SELECT 'parked', to_timestamp(n), ST_Point(20 + metres * cos(angle) / 111195, 0.5 + metres * sin(angle) / 111195)
FROM (SELECT n, 15 * sqrt(-2 * ln(1 - random())) AS metres, 2 * pi() * random() AS angle
      FROM generate_series(1, 10000) AS n) AS noise;
SELECT is(count(*) FILTER (WHERE watch = 'blunt'), 1::bigint, 'noise of 15 m on an edge gives one event with a margin'),
       cmp_ok(count(*) FILTER (WHERE watch = 'sharp'), '>', 4000::bigint,
          'the same noise gives thousands of events without a margin'),
       count(*) FILTER (WHERE watch = 'sharp') AS sharp
FROM events WHERE object = 'parked' \gset noise_
SELECT unnest(ARRAY[:'noise_is', :'noise_cmp_ok', diag(:noise_sharp || ' events without a margin')]);

SELECT add_fence('high', 'POLYGON Z((50 0 9, 51 0 9, 51 1 9, 50 0 9))') \gset
SELECT is(fences_at('POINT(51 0)'), 'high', 'a Z coordinate is ignored');

CREATE FUNCTION track_on_removal() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS
$$ BEGIN PERFORM track('latecomer', now(), 'POINT(51 0)'); RETURN NULL; END $$;
CREATE TRIGGER latecomer AFTER INSERT ON events FOR EACH ROW WHEN (NEW.kind = 'remove')
    EXECUTE FUNCTION track_on_removal();
SELECT remove_fence('high') \gset
DROP TRIGGER latecomer ON events;
SELECT is(string_agg(kind, ' '), 'remove', 'nothing enters a fence after its removal') FROM events WHERE watch = 'high';

SELECT watch_area('query', 'POINT(0 0)', 5) \gset
SELECT throws_like(statement, message, statement) FROM (VALUES
    ($$SELECT track(NULL, now(), 'POINT(0 0)')$$, 'object must not be null'),
    ($$SELECT track('', now(), 'POINT(0 0)')$$, 'the name of an object must be 1 to 255 bytes%'),
    ($$SELECT track(repeat('é', 128), now(), 'POINT(0 0)')$$, 'the name of an object must be%'),
    ($$SELECT track('a', now() + '1 h', 'POINT(0 0)')$$, 'time % is more than 10 minutes in the future'),
    ($$SELECT track('a', '-infinity', 'POINT(0 0)')$$, 'time %'),
    ($$SELECT track('a', now(), 'POINT(0 91)')$$, '%latitude%'),
    ($$SELECT track('a', now(), 'POINT EMPTY')$$, 'location must not be an empty point'),
    ($$SELECT track('a', now(), 'LINESTRING(0 0,1 1)')$$, 'a location must be a POINT, got a LINESTRING'),
    ($$SELECT fences_at('LINESTRING(0 0,1 1)')$$, 'a location must be a POINT, got a LINESTRING'),
    ($$SELECT add_fence(NULL, 'POINT(0 0)', 5)$$, 'name must not be null'),
    ($$SELECT add_fence('', 'POINT(0 0)', 5)$$, 'the name of a fence must be%'),
    ($$INSERT INTO fences (name) VALUES ('a')$$, 'a fence needs an area'),
    ($$SELECT add_fence('a', 'POINT(0 0)')$$, 'an area must be a POLYGON, %, got a POINT'),
    ($$SELECT add_fence('a', ST_MakeEnvelope(0, 0, 1, 1), 5)$$, '%got a POLYGON with a radius'),
    ($$SELECT add_fence('a', 'POLYGON EMPTY')$$, 'the area is empty'),
    ($$SELECT add_fence('a', 'POLYGON((0 0,1 1,1 0,0 1,0 0))')$$, 'the area is not valid: Self-intersection%'),
    ($$SELECT add_fence('a', 'POLYGON((0 80,120 80,-120 81,0 80))')$$, '%ring%'),
    ($$SELECT add_fence('a', 'POLYGON((-170 0,0 0,170 0,300 0,300 1,170 1,0 1,-170 1,-170 0))')$$,
     'the area spans more than 360 degrees of longitude'),
    ($$SELECT add_fence('a', 'POINT(0 0)', 'NaN')$$, 'radius must be from 0.01 to 21000000, got NaN'),
    ($$SELECT add_fence('a', 'POINT(0 0)', 5, margin => -1)$$, 'margin must be from 0 to 100000, got -1'),
    ($$SELECT add_fence('a', 'POINT(0 0)', 5, confirm => 0)$$, 'confirm must be from 1 to 1000, got 0'),
    ($$SELECT add_fence('a', 'POINT(0 0)', 5, dwell => '-1 s')$$, 'dwell must be from 0 to 9998 years, got %'),
    ($$SELECT add_fence('holed', 'POINT(0 0)', 5)$$, 'fence "holed" already exists'),
    ($$SELECT add_fence('query', 'POINT(0 0)', 5)$$, 'query "query" already exists'),
    ($$SELECT change_fence('a', margin => 1)$$, 'fence "a" does not exist'),
    ($$SELECT remove_fence('query')$$, 'fence "query" does not exist'),
    ($$UPDATE fences SET name = 'a'$$, 'a fence''s name or id cannot be changed'),
    ($$INSERT INTO fences (name, id) OVERRIDING SYSTEM VALUE VALUES ('a', -1)$$, 'the id is out of range'),
    ($$UPDATE watches SET radius = 9$$, 'a query cannot be changed'),
    ($$SELECT watch_range('holed', 'a', 5)$$, 'fence "holed" already exists'),
    ($$SELECT watch_range('query', 'a', 5)$$, 'query "query" already exists'),
    ($$SELECT watch_count('a', around => 'a')$$, 'a range around an object needs a radius'),
    ($$SELECT watch_range('a', 'a', 5, '0.0001 s')$$, 'max_age must be from 1 ms to 9998 years, got %'),
    ($$SELECT watch_count('a')$$, 'a query must lie either around an object or at a place'),
    ($$SELECT watch_nearest('a', NULL, around => 'a')$$, 'k must not be null'),
    ($$SELECT watch_nearest('a', 1001, around => 'a')$$, 'k must be from 1 to 1000, got 1001'),
    ($$SELECT watch_nearest('a', 1, location => 'POINT EMPTY')$$, 'location must not be an empty point'),
    ($$SELECT unwatch('holed')$$, 'query "holed" does not exist'),
    ($$SELECT _live_watch_ids('\x02')$$, 'the state of an object cannot be read')
) AS cases (statement, message);

SELECT is_empty($$
    SELECT oid::regclass::text FROM pg_class
    WHERE relnamespace = 'smarttrace'::regnamespace AND relkind IN ('r', 'v', 'S')
      AND relname ~ '^(fence|watch|position|event|live_|arrivals)' AND has_table_privilege('public', oid, 'SELECT')
    UNION ALL
    SELECT proname FROM pg_proc
    WHERE pronamespace = 'smarttrace'::regnamespace AND proname ~ 'fence|watch|track|^_?live_|_clock'
      AND proname <> '_live_watch_ids' AND has_function_privilege('public', oid, 'EXECUTE')
$$, 'only the decoder of a state is open to PUBLIC');

SELECT * FROM finish();
