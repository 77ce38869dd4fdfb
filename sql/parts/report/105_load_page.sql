-- A route's load as a web page.

CREATE FUNCTION load_page(
    stretches stretch_load[], title text DEFAULT NULL, query tracequery DEFAULT NULL
) RETURNS text AS 'MODULE_PATHNAME' LANGUAGE C STABLE PARALLEL SAFE;
COMMENT ON FUNCTION smarttrace.load_page IS 'the rows of a route load as a self-contained web page';

CREATE FUNCTION route_load_page(
    crowd text, query tracequery, title text DEFAULT NULL, stretch_metres float8 DEFAULT NULL,
    stops geometry DEFAULT NULL, stop_names text[] DEFAULT NULL, min_metres float8 DEFAULT NULL,
    require_all boolean DEFAULT false
) RETURNS text LANGUAGE sql PARALLEL RESTRICTED
RETURN (SELECT smarttrace.load_page(pg_catalog.array_agg(load ORDER BY load.stretch), title, query)
        FROM smarttrace.route_load(crowd, query, stretch_metres, stops, stop_names, min_metres,
                                   require_all) AS load);
COMMENT ON FUNCTION smarttrace.route_load_page IS 'a crowd''s load on a route, as a web page';
