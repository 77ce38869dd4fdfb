-- What the server keeps about each crowd. Servers are stored by name, as their OIDs change in a restore.

CREATE TABLE crowd_sizes (
    crowd text, topic text, size integer NOT NULL, set_at timestamptz, PRIMARY KEY (crowd, topic)
);
COMMENT ON TABLE crowd_sizes IS 'internal: each crowd''s usual size, and when an operator last set it';
SELECT pg_catalog.pg_extension_config_dump('crowd_sizes', '');

CREATE FUNCTION _crowd_server_changed() RETURNS event_trigger
    AS 'MODULE_PATHNAME', 'crowd_server_changed' LANGUAGE C;
COMMENT ON FUNCTION _crowd_server_changed IS 'internal: binds the names in a server''s options to their roles';
REVOKE ALL ON FUNCTION _crowd_server_changed FROM PUBLIC;

CREATE EVENT TRIGGER smarttrace_servers ON ddl_command_end WHEN TAG IN ('CREATE SERVER', 'ALTER SERVER')
    EXECUTE FUNCTION _crowd_server_changed();
ALTER EVENT TRIGGER smarttrace_servers ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER smarttrace_servers IS 'internal: binds the names in a server''s options to their roles';

CREATE FUNCTION _crowd_status(
    crowd text, OUT usual_size integer, OUT size_set_at timestamptz, OUT min_turnout float8,
    OUT last_online integer, OUT silent integer, OUT daily_queries integer, OUT spent integer,
    OUT remaining integer, OUT role_remaining integer, OUT renews_at timestamptz
) AS 'MODULE_PATHNAME', 'crowd_status' LANGUAGE C STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION _crowd_status IS 'internal: a row of crowds';

CREATE VIEW crowds AS
SELECT crowd, status.*
FROM (SELECT srvname::text COLLATE "default" AS crowd
      FROM pg_foreign_server JOIN pg_foreign_data_wrapper AS w ON w.oid = srvfdw
      WHERE fdwhandler = to_regproc('smarttrace.crowd_handler')::oid
        AND _crowd_allows(srvname::text, false) OFFSET 0) AS allowed,
     _crowd_status(crowd) AS status;
COMMENT ON VIEW crowds IS 'each crowd''s usual size, and what remains of today''s budget';
GRANT SELECT ON crowds TO PUBLIC;

CREATE FUNCTION set_crowd_size(crowd text, size integer DEFAULT NULL) RETURNS void
    AS 'MODULE_PATHNAME', 'crowd_set_size' LANGUAGE C;
COMMENT ON FUNCTION set_crowd_size IS 'says that a crowd has shrunk to a size, or to what the next question finds';
