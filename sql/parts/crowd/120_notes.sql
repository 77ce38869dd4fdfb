
CREATE FUNCTION search_notes(
    crowd text, keywords text[], k integer DEFAULT 10, near geometry DEFAULT NULL,
    radius float8 DEFAULT 500, alpha float8 DEFAULT 0, popular integer DEFAULT 0,
    require_all boolean DEFAULT false
) RETURNS TABLE (
    rank integer, screen_name text, text text, keywords text[], angle float8, tier integer,
    popularity float8, location geometry(Point, 4326), added_on date, turnout float8
) AS 'MODULE_PATHNAME', 'crowd_search_notes' LANGUAGE C PARALLEL RESTRICTED COST 10000 ROWS 10;
COMMENT ON FUNCTION smarttrace.search_notes
    IS 'the notes on a crowd''s phones whose keywords are closest to these';
