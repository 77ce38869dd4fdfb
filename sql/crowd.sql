-- All that a crowd does without a broker: options, permissions and plans.
SET search_path = public, smarttrace;
\pset format unaligned

CREATE SERVER bad FOREIGN DATA WRAPPER smarttrace OPTIONS (hots 'localhost');
CREATE SERVER bad FOREIGN DATA WRAPPER smarttrace OPTIONS (host 'mqtt://localhost/city');
CREATE SERVER bad FOREIGN DATA WRAPPER smarttrace OPTIONS (port '70000');
CREATE SERVER bad FOREIGN DATA WRAPPER smarttrace OPTIONS (timeout 'soon');
CREATE SERVER bad FOREIGN DATA WRAPPER smarttrace OPTIONS (timeout '5');
CREATE SERVER bad FOREIGN DATA WRAPPER smarttrace OPTIONS (host '127.0.0.1:1883');
CREATE SERVER bad FOREIGN DATA WRAPPER smarttrace OPTIONS (host 'a,,b');
CREATE SERVER bad FOREIGN DATA WRAPPER smarttrace OPTIONS (host 'a,b', port '1883,');
CREATE SERVER bad FOREIGN DATA WRAPPER smarttrace OPTIONS (host 'a, b, c', port '1883, 1884');
CREATE SERVER bad FOREIGN DATA WRAPPER smarttrace OPTIONS (crowd '');
CREATE SERVER bad FOREIGN DATA WRAPPER smarttrace OPTIONS (host 'planner:secret@localhost');
CREATE SERVER bad FOREIGN DATA WRAPPER smarttrace OPTIONS (tls 'perhaps');
CREATE SERVER bad FOREIGN DATA WRAPPER smarttrace OPTIONS (ca_file 'ca.crt');
CREATE SERVER bad FOREIGN DATA WRAPPER smarttrace OPTIONS (ca_file '/ca.crt', tls 'false');
CREATE SERVER city FOREIGN DATA WRAPPER smarttrace OPTIONS (timeout '2s');
CREATE USER MAPPING FOR CURRENT_USER SERVER city OPTIONS (user 'planner');
CREATE USER MAPPING FOR CURRENT_USER SERVER city OPTIONS (password 'secret');
CREATE USER MAPPING FOR PUBLIC SERVER city;

IMPORT FOREIGN SCHEMA city FROM SERVER city INTO public;
IMPORT FOREIGN SCHEMA crowd FROM SERVER city INTO public;
SELECT attrelid::regclass, attname, atttypid::regtype FROM pg_attribute
WHERE attrelid IN ('devices'::regclass, 'scores'::regclass) AND attnum > 0 ORDER BY attrelid, attnum;
ALTER FOREIGN TABLE scores OPTIONS (algorithm 'fastest');
CREATE FOREIGN TABLE mine (device text, score numeric) SERVER city OPTIONS (table_name 'scores');
SELECT * FROM mine;
ALTER FOREIGN TABLE mine OPTIONS (SET table_name 'devices');
SELECT * FROM mine;
ALTER FOREIGN TABLE mine OPTIONS (DROP table_name);
SELECT * FROM mine;

-- None of these needs the phones
CREATE TABLE routes (name text, shape geometry, query tracequery);
\set q 'route_query(''LINESTRING(0 0,0.009 0)'', 50)'
SELECT * FROM scores;
SELECT * FROM scores WHERE query <> :q;
SELECT * FROM scores LIMIT 0;
SELECT * FROM scores WHERE query = :q AND score > 1;
SELECT * FROM scores WHERE query = route_query(NULL, 50);
SELECT * FROM last_run();
SELECT * FROM topk_st('city', NULL);
SELECT * FROM topk_st('city', :q, 0);
SELECT * FROM topk_st('city', :q, lambda => 0);
SELECT * FROM topk_st('town', :q);
SELECT retrieve_match('city', 'latest', 'phone');
CREATE FOREIGN DATA WRAPPER other;
CREATE SERVER other FOREIGN DATA WRAPPER other;
SELECT * FROM topk_st('other', :q);

CREATE ROLE regress_analyst;
GRANT SELECT ON scores, devices TO regress_analyst;
SET ROLE regress_analyst;
SELECT * FROM topk_nist('city', :q);
SELECT * FROM scores WHERE query = :q;
SELECT * FROM devices;
SELECT retrieve_match('city', '0123456789abcdef', 'phone');
RESET ROLE;

-- Plans, by the names of their nodes and our own lines
CREATE FUNCTION plan_of(statement text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    plan jsonb;
BEGIN
    EXECUTE 'EXPLAIN (FORMAT JSON) ' || statement INTO plan;
    RETURN concat_ws(' ', jsonb_path_query_array(plan, 'strict $.**."Node Type"'),
                     jsonb_path_query_first(plan, 'strict $.**.Algorithm'),
                     jsonb_path_query_first(plan, 'strict $.**."Pushed Down"'));
END $$;
SELECT rest, plan_of('SELECT device FROM scores WHERE query = ' || :'q' || ' ' || rest) FROM (VALUES
    (''),
    ('LIMIT 5'),
    ('ORDER BY score DESC LIMIT 5 OFFSET 5'),
    ('ORDER BY score DESC, device LIMIT 5'),
    ('ORDER BY rank, screen_name LIMIT 5'),
    ('AND score >= 0.8'),
    ('AND 0.8 < score ORDER BY score DESC LIMIT 5'),
    ('AND rank <= 5'),
    ('LIMIT 51'),
    ('AND score >= 0.8 LIMIT 40 OFFSET 40'),
    ('LIMIT (SELECT 500)'),
    ('AND score <= 0.8 ORDER BY score DESC LIMIT 5'),
    ('AND score = 0.8 ORDER BY score DESC LIMIT 5'),
    ('AND device > ''m'' ORDER BY score DESC LIMIT 5'),
    ('ORDER BY score LIMIT 5'),
    ('ORDER BY score DESC FETCH FIRST 5 ROWS WITH TIES')) AS v (rest);
SELECT plan_of('SELECT count(*) FROM scores WHERE query = ' || :'q' || ' LIMIT 1');
SELECT plan_of('SELECT * FROM routes JOIN scores USING (query) ORDER BY score DESC LIMIT 5');
SELECT plan_of('SELECT * FROM routes LEFT JOIN scores s ON s.query = route_query(shape, 50) AND rank < 4');
SELECT plan_of('SELECT * FROM routes r, LATERAL (SELECT * FROM scores WHERE query = r.query LIMIT 3) s');

SET client_min_messages = warning;
DROP SERVER city CASCADE;
DROP FOREIGN DATA WRAPPER other CASCADE;
DROP ROLE regress_analyst;
DROP TABLE routes;
DROP FUNCTION plan_of;
