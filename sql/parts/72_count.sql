CREATE FUNCTION count_riders(
    crowd text, query tracequery, min_score float8 DEFAULT NULL, min_metres float8 DEFAULT NULL,
    min_days integer DEFAULT 1, require_all boolean DEFAULT false,
    OUT riders integer, OUT low integer, OUT high integer, OUT withheld boolean,
    OUT answered integer, OUT noisy integer, OUT declined integer, OUT timed_out integer,
    OUT complete boolean
) AS 'MODULE_PATHNAME', 'crowd_count_riders' LANGUAGE C PARALLEL RESTRICTED COST 10000;
COMMENT ON FUNCTION count_riders IS 'how many phones of a crowd ride a route, with a 95% interval';
