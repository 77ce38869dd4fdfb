-- The user's own files come without routes, so trips from histories stand in for them: of a
-- sample, those that many other devices share in part. Whole matches do not count, because a
-- main road or a copied file would fill the ranking with perfect scores.
SET client_min_messages = error; -- some candidates are short, and would be warned of
CREATE TABLE routes AS
WITH sampled_devices AS MATERIALIZED (
    SELECT * FROM histories ORDER BY md5(device) LIMIT 60),
sampled_trips AS MATERIALIZED (
    SELECT device, ST_M(ST_StartPoint(geom)) AS started, ST_Force2D(geom) AS line
    FROM sampled_devices, LATERAL (
        SELECT * FROM ST_Dump(trace::geometry)
        ORDER BY ST_NPoints(geom) >= 10 DESC, md5(path::text) LIMIT 10) AS trip),
first_ten_kilometres AS MATERIALIZED (
    SELECT device, started, ST_LineSubstring(line, 0, least(1, 10000 / metres)) AS shape
    FROM sampled_trips, ST_Length(line::geography) AS metres
    WHERE metres > 0),
candidates AS MATERIALIZED (
    SELECT *, ST_DistanceSphere(ST_StartPoint(shape), ST_EndPoint(shape)) >= 3000 AS goes_somewhere
    FROM first_ten_kilometres
    ORDER BY goes_somewhere DESC, md5(device || started) LIMIT 40),
ranked AS (
    SELECT *, row_number() OVER (ORDER BY goes_somewhere DESC, shared DESC, device, started) AS id
    FROM candidates, route_query(shape, :epsilon) AS query, LATERAL (
        SELECT coalesce(sum(score), 0) AS shared
        FROM unnest((SELECT topk_st(histories.device, trace, query, 10) FROM histories))
        WHERE score < 0.9) AS top)
SELECT id::int, format('trip of %s on %s', device, to_timestamp(started)::date) AS name, shape
FROM ranked WHERE id <= 6 ORDER BY id;
RESET client_min_messages;
