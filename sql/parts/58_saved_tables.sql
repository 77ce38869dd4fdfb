-- What saved questions keep. Users reach it only through the views of 80_saved_views.sql.

CREATE FUNCTION query_line(tracequery) RETURNS geometry
    AS 'MODULE_PATHNAME', 'tracequery_line' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION smarttrace.query_line IS 'the line through a query''s points';

-- Roles and servers go by their names, which mean the same after a restore.
CREATE TABLE question_store (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text NOT NULL UNIQUE,
    kind text NOT NULL CHECK (kind IN ('count', 'load', 'ranking')),
    crowd text NOT NULL,
    saved_by name NOT NULL DEFAULT current_user,
    saved_at timestamptz NOT NULL,
    time_zone text NOT NULL,
    query tracequery NOT NULL,
    geom geometry(LineString, 4326) GENERATED ALWAYS AS (smarttrace.query_line(query)) STORED,

    require_all boolean,
    min_score float8,
    min_metres float8,
    min_days integer,
    stretch_metres float8,
    stops geometry,
    stop_names text[],
    k integer,

    refreshed_at timestamptz,
    answered integer,
    declined integer,
    timed_out integer,
    complete boolean,
    failed_at timestamptz,
    error text
);
COMMENT ON TABLE question_store IS 'the saved questions, and how their latest refresh went';
COMMENT ON SEQUENCE question_store_id_seq IS 'keys of saved questions';

CREATE TABLE result_store (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    question_id integer NOT NULL,    -- no foreign key, which a parallel restore would break
    place integer NOT NULL,
    UNIQUE (question_id, place),

    riders integer,
    low integer,
    high integer,
    noisy integer,
    stretch route_stretch,
    device text,
    screen_name text,
    score float8
);
COMMENT ON TABLE result_store IS 'the rows of each saved question''s last good result';
COMMENT ON SEQUENCE result_store_id_seq IS 'keys of saved results';

SELECT pg_catalog.pg_extension_config_dump('question_store', '');
SELECT pg_catalog.pg_extension_config_dump('question_store_id_seq', '');
SELECT pg_catalog.pg_extension_config_dump('result_store', '');
SELECT pg_catalog.pg_extension_config_dump('result_store_id_seq', '');
