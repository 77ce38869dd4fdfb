SET search_path = public, smarttrace;
SET timezone = 'Europe/Nicosia';
SET intervalstyle = 'postgres';
\pset format unaligned
\pset null NULL
\set street '''LINESTRING(0 0,0.009 0)'''
\set example '''TRACE((1 2 2024-06-15T08:00:00Z,1.001 2 2024-06-15T08:00:10Z))'''

SELECT route_query(:street, 100);
SELECT route_query(:street, 100, loop => true, from_time => '22:00', to_time => '02:30:00.5',
                   weekdays => '{7,1,1}', during => '[2024-01-01 00:00Z,2024-02-01 00:00Z]');
SELECT trace_query(:example, 25);
SELECT trace_query(:example, 25, delta => 3, anchored => true, tolerance => '90 seconds',
                   to_time => '09:00', time_zone => 'america/chicago');
SELECT trace_query(:example, 25, during => 'empty');
SELECT num_points(route_query(:street, 10)), route_query(NULL, 10), trace_query(:example, NULL);

-- What has no effect leaves no mark
SELECT route_query(:street, 100, from_time => '00:00', to_time => '24:00', during => '(,infinity)',
                   weekdays => '{1,2,3,4,5,6,7}', time_zone => 'Asia/Tokyo')
     = route_query('MULTILINESTRING M ((0 0 5,0.009 0 6))', 100) AS same;

SELECT route_query(:street, 100, to_time => '00:00') = route_query(:street, 100) AS same;

-- Parts that meet are one route
SELECT route_query('MULTILINESTRING((0 0,0.004 0),(0.004 0,0.009 0))', 100)::text ~ 'length=1000.7';

-- A short route warns once, however many rows it is built for
SELECT count(route_query(:street, 500)) FROM generate_series(1, 3);

-- Bad input
SELECT route_query(:street, 0);
SELECT route_query(:street, 0.0005);
SELECT route_query(:street, 'NaN');
SELECT route_query('LINESTRING EMPTY', 50);
SELECT route_query('LINESTRING(1 1,1 1)', 50);
SELECT route_query('POINT(1 1)', 50);
SELECT route_query('GEOMETRYCOLLECTION(POINT(1 1),LINESTRING(0 0,1 1))', 50);
SELECT route_query('MULTILINESTRING((0 0,0.01 0),(0.02 0,0.03 0))', 50);
SELECT route_query('LINESTRING(0 0,0 400)', 50);
SELECT route_query('LINESTRING(0 0,100 0)', 10);
SELECT route_query(:street, 50, from_time => '08:00', to_time => '08:00');
SELECT route_query(:street, 50, weekdays => '{0}');
SELECT route_query(:street, 50, weekdays => '{}');
SELECT route_query(:street, 50, from_time => '08:00', time_zone => 'Mars/Olympus');
SELECT trace_query('TRACE()', 50);
SELECT trace_query(:example, 50, delta => -3);
SELECT trace_query(:example, 50, tolerance => '-1 minute');
SELECT trace_query('TRACE((1 2))', 50, tolerance => '1 minute');
SELECT lcss(route_query(:street, 50, from_time => '08:00'), 'TRACE((50 50))');
SELECT 'epsilon=50;speed=3;EXAMPLE(1 2)'::text::tracequery;
SELECT 'epsilon=50;loop;EXAMPLE(1 2)'::text::tracequery;
SELECT 'epsilon=50;length=5000;ROUTE(1 2)'::text::tracequery;
