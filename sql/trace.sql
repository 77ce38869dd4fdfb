SET search_path = public, smarttrace;
SET timezone = 'UTC';
SET datestyle = 'ISO';
SET intervalstyle = 'postgres';
\pset format unaligned
\pset null NULL

-- Text form
SELECT 'TRACE((33.36 35.17 2024-06-15T08:00:00Z,33.3612345 35.17 2024-06-15T08:00:01.250Z))'::trace;
SELECT ' trace ( (1 2, 3 4), (-180 -90) ) '::trace;
SELECT 'max_gap=90.5;TRACE()'::trace;
SELECT 'TRACE((1.00000004 1.00000006))'::trace AS rounded;

-- trace_agg takes any order, skips what is missing, and keeps equal times
CREATE TABLE positions (location geometry, at timestamptz);
INSERT INTO positions VALUES
    ('POINT(10.002 50)', '2024-06-15 08:02:00'),
    ('POINT(10.000 50)', '2024-06-15 08:00:00.0004'),
    ('POINT Z (10.001 50 12)', '2024-06-15 08:02:00'),
    ('SRID=4326;POINT(10.003 50)', '2024-06-15 08:12:00.001'),
    (NULL, '2024-06-15 09:00'), ('POINT EMPTY', '2024-06-15 09:00'), ('POINT(0 0)', NULL);
SELECT trace_agg(location, at) AS t FROM positions \gset
SELECT :'t'::trace;
SELECT trace_agg(location, at, '1 minute'), trace_agg(location, at, '1 day') FROM positions;
SELECT trace_agg(location, at) FROM positions WHERE at IS NULL;
SELECT trace_agg('SRID=3857;POINT(1113194.9079 6446275.8410)', '2024-06-15 08:00') AS transformed;

-- Its parts
SELECT num_fixes(t), num_trips(t), time_span(t), max_gap(t)
FROM (VALUES (:'t'::trace), ('TRACE((1 2))'), ('max_gap=90;TRACE()')) AS v (t);
SELECT trips(:'t');
SELECT trip, ST_AsEWKT(location), at FROM fixes(:'t');
SELECT trip, ST_AsEWKT(location), at FROM fixes('TRACE((1 2),(3 4))');
SELECT count(*) FROM trips('TRACE()'), fixes('TRACE()');

-- Casts
SELECT ST_AsEWKT(t::geometry)
FROM (VALUES (:'t'::trace), ('TRACE((1 2,3 4))'), ('TRACE((1 2))'), ('TRACE()')) AS v (t);
SELECT g::geometry::trace FROM (VALUES
    ('LINESTRING(1 2,3 4)'),
    ('MULTILINESTRING((1 2,3 4),EMPTY,(5 6,7 8))'),
    ('LINESTRING M (1 2 60,1.001 2 0,1.002 2 661)'),
    ('LINESTRING ZM (1 2 9 0,1.001 2 9 1.5)'),
    ('LINESTRING EMPTY')) AS v (g);
SELECT 'LINESTRING(1 2,3 4)'::geography::geometry::trace;

-- Appending follows the first trace's max_gap
SELECT 'max_gap=30;TRACE((1 2 2024-06-15T08:00:00Z))'::trace
    || 'TRACE((1 2 2024-06-15T07:59:50Z,1 2 2024-06-15T08:01:00Z))'::trace;
SELECT 'TRACE((1 2))'::trace || 'TRACE((3 4))'::trace || 'TRACE()'::trace;
SELECT :'t'::trace || 'TRACE((1 2))'::trace;

-- Bad input
SELECT 'LINESTRING(1 2,3 4)'::text::trace;
SELECT 'TRACE((1 2,3 4)'::text::trace;
SELECT 'TRACE((1 2 2024-02-30T08:00:00Z))'::text::trace;
SELECT 'TRACE((1 2 2024-06-15T08:00:00Z,3 4))'::text::trace;
SELECT 'TRACE((1 2 2024-06-15T08:00:01Z,1 2 2024-06-15T08:00:00Z))'::text::trace;
SELECT trace_agg('POINT(116.3 400)', now());
SELECT trace_agg('POINT(39.9 116.3)', now());
SELECT trace_agg('POINT(500000 4649776)', now());
SELECT trace_agg(ST_Point('NaN', 1), now());
SELECT trace_agg('LINESTRING(1 2,3 4)', now());
SELECT trace_agg('POINT(1 2)', 'infinity');
SELECT trace_agg('POINT(1 2)', now(), '-5 minutes');
SELECT trace_agg('POINT(1 2)', now(), n * interval '1 minute') FROM generate_series(1, 2) AS n;
SELECT 'POLYGON((0 0,1 0,1 1,0 0))'::geometry::trace;
SELECT 'LINESTRING M (1 2 1718438400000,1 2 1718438401000)'::geometry::trace;

DROP TABLE positions;
