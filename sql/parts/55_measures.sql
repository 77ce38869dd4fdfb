CREATE FUNCTION dtw(
    a trace, b trace, delta integer DEFAULT NULL, root_of_squares boolean DEFAULT false
) RETURNS float8
    AS 'MODULE_PATHNAME', 'trace_dtw' LANGUAGE C IMMUTABLE PARALLEL SAFE COST 50000;
COMMENT ON FUNCTION smarttrace.dtw IS 'dynamic time warping of two whole sequences, in metres';

CREATE FUNCTION edr(a trace, b trace, epsilon float8, delta integer DEFAULT NULL) RETURNS integer
    AS 'MODULE_PATHNAME', 'trace_edr' LANGUAGE C IMMUTABLE PARALLEL SAFE COST 10000;
COMMENT ON FUNCTION smarttrace.edr
    IS 'how many fixes to insert, delete or replace so that a matches b';

CREATE FUNCTION erp(a trace, b trace, gap geometry DEFAULT NULL, delta integer DEFAULT NULL)
    RETURNS float8
    AS 'MODULE_PATHNAME', 'trace_erp' LANGUAGE C IMMUTABLE PARALLEL SAFE COST 50000;
COMMENT ON FUNCTION smarttrace.erp
    IS 'edit distance with real penalty of two whole sequences, in metres';
