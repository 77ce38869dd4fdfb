SET search_path = public, smarttrace;
SET timezone = 'UTC';
\pset format unaligned
\pset null NULL

-- Eleven query points, 100 m apart
SELECT route_query('LINESTRING(0 0,0.009 0)', 100) AS q \gset
CREATE TABLE histories (id text, trace trace);
INSERT INTO histories SELECT id, line::geometry FROM (VALUES
    ('whole', 'LINESTRING M (0 0 0,0.009 0 120)'),
    ('Whole', 'LINESTRING M (0 0 0,0.009 0 120)'),
    ('second half', 'LINESTRING M (0.0045 0 0,0.009 0 60)'),
    ('backwards', 'LINESTRING M (0.009 0 0,0 0 120)'),
    ('too fast', 'LINESTRING M (0 0 0,0.009 0 1)'),
    ('two trips', 'LINESTRING M (0 0 0,0.003 0 40,0.0031 0 4000,0.009 0 4080)'),
    ('two trips', 'LINESTRING M (0 0 9000,0.001 0 9010)'),
    ('elsewhere', 'LINESTRING M (1 1 0,1.009 1 120)')) AS v (id, line);

SELECT id, round(11 * lcss(:'q', trace)) AS links, trace && :'q'::tracequery AS overlaps,
       lcss(:'q', trace) BETWEEN lcss_lb(:'q', trace) AND lcss_mbe_upper(:'q', trace) AS bounded
FROM histories;

SELECT id, matched_points, round(matched_metres) AS metres, round(first_fraction::numeric, 2) AS first,
       round(last_fraction::numeric, 2) AS last, matched_part
FROM histories, lcss_match(:'q', trace) WHERE id IN ('second half', 'elsewhere');

-- Ties go by bytes, a device appears once, and 0 is left out
SELECT device, round(11 * score) AS links
FROM unnest((SELECT topk_st(id, trace, :'q', 100) FROM histories));
SELECT topk_st(id, trace, :'q', 1), topk_nist(id, trace, :'q', 1), topk_all(id, trace, :'q', 1)
FROM histories;
SELECT topk_st(id, trace, :'q', 3) FROM histories WHERE id = 'elsewhere';
SELECT topk_st(id, trace, :'q', 3) FROM histories WHERE false;
SELECT topk_st(NULL, trace, :'q', 3), topk_st(id, NULL, :'q', 3), topk_st(id, trace, NULL, 3)
FROM histories;

-- The pairwise forms: b is a, two fixes late
\set a '''TRACE((0 0,1 0,2 0,3 0))'''
\set b '''TRACE((8 0,9 0),(0 0,1 0,2 0,3 0))'''
SELECT delta, lcss_lb(:a, :b, 10), lcss(:a, :b, 10, delta), lcss_mbe_upper(:a, :b, 10, delta)
FROM unnest('{0,1,2,NULL}'::int[]) AS delta;
SELECT lcss(:a, 'TRACE()', 10), lcss('TRACE()', :a, 10), lcss(:a, :a, NULL);

-- Bad input
SELECT topk_st(id, trace, :'q', 0) FROM histories;
SELECT topk_st(id, trace, :'q', NULL) FROM histories;
SELECT topk_st(id, trace, :'q', 3, -1) FROM histories;
SELECT topk_nist(id, trace, :'q', length(id)) FROM histories;
SELECT topk_nist(id, trace, trace_query(trace, 50), 3) FROM histories;
SELECT lcss(:a, :b, -1);
SELECT lcss(:a, :b, 10, -1);

DROP TABLE histories;
