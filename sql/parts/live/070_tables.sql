-- Positions, watches and their events. Nothing here is open to PUBLIC.
-- src/pg/live reads these tables' columns by position, and their indexes by name.

CREATE TABLE fences (
    name text COLLATE "C" PRIMARY KEY,
    area geometry(Geometry, 4326) NOT NULL,
    radius float8,
    margin float8 NOT NULL DEFAULT 30,
    confirm integer NOT NULL DEFAULT 1,
    crossing boolean NOT NULL DEFAULT false,
    dwell interval,
    id bigint GENERATED ALWAYS AS IDENTITY UNIQUE
);
COMMENT ON TABLE fences IS 'the areas that give events when objects enter or leave them';
COMMENT ON COLUMN fences.id IS 'internal: identifies the fence in positions.state';
COMMENT ON SEQUENCE fences_id_seq IS 'internal: keys of fences';

CREATE TABLE watches (
    name text COLLATE "C" PRIMARY KEY,
    area geometry(Geometry, 4326),
    radius float8,
    around text COLLATE "C",
    k integer,
    counts boolean NOT NULL,
    max_age interval,
    id bigint GENERATED ALWAYS AS IDENTITY (INCREMENT -1) UNIQUE
);
COMMENT ON TABLE watches IS 'the continuous queries, as the watch_ functions made them';
COMMENT ON COLUMN watches.id IS 'internal: identifies the query in positions.state';
COMMENT ON SEQUENCE watches_id_seq IS 'internal: keys of continuous queries';

-- Half of each page is left free, so that updates are HOT and need no new index entry.
CREATE TABLE positions (
    object text COLLATE "C" PRIMARY KEY,
    at timestamptz NOT NULL,
    location geometry(Point, 4326) NOT NULL,
    state bytea NOT NULL,
    version bigint NOT NULL
) WITH (fillfactor = 45);
CREATE INDEX positions_version_idx ON positions (version);
COMMENT ON INDEX positions_version_idx IS 'internal: finds the rows that have changed';
COMMENT ON TABLE positions IS 'each object''s latest position, and the watches that it is in';
COMMENT ON COLUMN positions.state IS 'internal: the watches that the object is in';
COMMENT ON COLUMN positions.version IS 'internal: lets backends find the rows that have changed';

CREATE SEQUENCE position_versions;
COMMENT ON SEQUENCE position_versions IS 'internal: lets a backend find the positions that others wrote';

CREATE TABLE events (
    seq bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    at timestamptz NOT NULL,
    object text COLLATE "C",
    watch text COLLATE "C" NOT NULL,
    kind text NOT NULL,
    location geometry(Point, 4326),
    count integer
);
COMMENT ON TABLE events IS 'each change to a watch''s answer, numbered in the order of writing';
COMMENT ON SEQUENCE events_seq_seq IS 'internal: numbers of events';

CREATE TABLE live_clock (only_row boolean PRIMARY KEY CHECK (only_row), at timestamptz NOT NULL);
COMMENT ON TABLE live_clock IS 'internal: how far the clock has been advanced without a fix';

CREATE TABLE watch_changes (
    number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    watch bigint NOT NULL,
    object text COLLATE "C"
);
COMMENT ON TABLE watch_changes IS 'internal: the log of changes to watches and of untracked objects, from which backends update their caches';
COMMENT ON SEQUENCE watch_changes_number_seq IS 'internal: numbers of changes to watches';

-- Statistics would leak positions, because PostGIS shows a geometry column's statistics to anyone.
ALTER TABLE fences ALTER area SET STATISTICS 0;
ALTER TABLE watches ALTER area SET STATISTICS 0;
ALTER TABLE positions ALTER location SET STATISTICS 0;
ALTER TABLE events ALTER location SET STATISTICS 0;

SELECT pg_catalog.pg_extension_config_dump('fences', '');
SELECT pg_catalog.pg_extension_config_dump('fences_id_seq', '');
SELECT pg_catalog.pg_extension_config_dump('watches', '');
SELECT pg_catalog.pg_extension_config_dump('watches_id_seq', '');
SELECT pg_catalog.pg_extension_config_dump('positions', '');
SELECT pg_catalog.pg_extension_config_dump('position_versions', '');
SELECT pg_catalog.pg_extension_config_dump('events', '');
SELECT pg_catalog.pg_extension_config_dump('events_seq_seq', '');
SELECT pg_catalog.pg_extension_config_dump('live_clock', '');

CREATE FUNCTION _live_before_statement() RETURNS trigger AS 'MODULE_PATHNAME', 'live_before_statement' LANGUAGE C;
COMMENT ON FUNCTION smarttrace._live_before_statement IS 'internal: takes the writers'' lock';

CREATE FUNCTION _live_before_row() RETURNS trigger AS 'MODULE_PATHNAME', 'live_before_row' LANGUAGE C;
COMMENT ON FUNCTION smarttrace._live_before_row IS 'internal: checks and logs a change to a watch';

CREATE FUNCTION _live_after_truncate() RETURNS trigger AS 'MODULE_PATHNAME', 'live_after_truncate' LANGUAGE C;
COMMENT ON FUNCTION smarttrace._live_after_truncate IS 'internal: keeps the ids of watches from being reused';

CREATE FUNCTION _live_after_insert() RETURNS trigger AS 'MODULE_PATHNAME', 'live_after_insert' LANGUAGE C;
COMMENT ON FUNCTION smarttrace._live_after_insert IS 'internal: keeps a fence and a query from sharing a name';

CREATE FUNCTION _live_after_delete() RETURNS trigger AS 'MODULE_PATHNAME', 'live_after_delete' LANGUAGE C;
COMMENT ON FUNCTION smarttrace._live_after_delete IS 'internal: writes the event of a watch''s removal';

CREATE TRIGGER after_insert AFTER INSERT ON fences FOR EACH ROW EXECUTE FUNCTION smarttrace._live_after_insert();
CREATE TRIGGER after_insert AFTER INSERT ON watches FOR EACH ROW EXECUTE FUNCTION smarttrace._live_after_insert();
CREATE TRIGGER after_delete AFTER DELETE ON fences FOR EACH ROW EXECUTE FUNCTION smarttrace._live_after_delete();
CREATE TRIGGER after_delete AFTER DELETE ON watches FOR EACH ROW EXECUTE FUNCTION smarttrace._live_after_delete();
CREATE TRIGGER before_statement BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON fences
    EXECUTE FUNCTION smarttrace._live_before_statement();
CREATE TRIGGER before_statement BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON watches
    EXECUTE FUNCTION smarttrace._live_before_statement();
CREATE TRIGGER before_statement BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON positions
    EXECUTE FUNCTION smarttrace._live_before_statement();
CREATE TRIGGER after_truncate AFTER TRUNCATE ON fences EXECUTE FUNCTION smarttrace._live_after_truncate();
CREATE TRIGGER after_truncate AFTER TRUNCATE ON watches EXECUTE FUNCTION smarttrace._live_after_truncate();

-- Triggers fire in the order of their names. The "~" puts these after a user's triggers, which may
-- change or skip the row, so that they check the row that is really written.
CREATE TRIGGER "~before_row" BEFORE INSERT OR UPDATE OR DELETE ON fences
    FOR EACH ROW EXECUTE FUNCTION smarttrace._live_before_row();
CREATE TRIGGER "~before_row" BEFORE INSERT OR UPDATE OR DELETE ON watches
    FOR EACH ROW EXECUTE FUNCTION smarttrace._live_before_row();

-- These triggers must also fire when logical replication applies a change.
ALTER TABLE fences ENABLE ALWAYS TRIGGER before_statement, ENABLE ALWAYS TRIGGER "~before_row",
    ENABLE ALWAYS TRIGGER after_delete, ENABLE ALWAYS TRIGGER after_truncate;
ALTER TABLE watches ENABLE ALWAYS TRIGGER before_statement, ENABLE ALWAYS TRIGGER "~before_row",
    ENABLE ALWAYS TRIGGER after_delete, ENABLE ALWAYS TRIGGER after_truncate;
ALTER TABLE positions ENABLE ALWAYS TRIGGER before_statement;

CREATE VIEW arrivals AS
SELECT NULL::text AS object, NULL::timestamptz AS at, NULL::geometry AS location WHERE false;
COMMENT ON VIEW arrivals IS 'tracks positions in bulk, by COPY or INSERT; it is always empty';

CREATE FUNCTION _live_arrive() RETURNS trigger AS 'MODULE_PATHNAME', 'live_arrive' LANGUAGE C;
COMMENT ON FUNCTION smarttrace._live_arrive IS 'internal: gathers and tracks the rows of arrivals';

CREATE TRIGGER before_statement BEFORE INSERT ON arrivals EXECUTE FUNCTION smarttrace._live_arrive();
CREATE TRIGGER each_row INSTEAD OF INSERT ON arrivals
    FOR EACH ROW EXECUTE FUNCTION smarttrace._live_arrive();
CREATE TRIGGER after_statement AFTER INSERT ON arrivals EXECUTE FUNCTION smarttrace._live_arrive();

-- This function is open to PUBLIC, as readers of the views below call it. It only decodes its argument.
CREATE FUNCTION _live_watch_ids(state bytea) RETURNS bigint[]
    AS 'MODULE_PATHNAME', 'live_watch_ids' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION smarttrace._live_watch_ids IS 'internal: the watches in a position''s state';

CREATE VIEW watch_answers AS
SELECT watch.name AS watch, object, at, location
FROM positions, pg_catalog.unnest(smarttrace._live_watch_ids(state)) AS inside (id),
     (SELECT id, name FROM fences UNION ALL SELECT id, name FROM watches) AS watch
WHERE watch.id = inside.id;
COMMENT ON VIEW watch_answers IS 'the objects in each fence, and in the answer of each continuous query';

CREATE VIEW watch_counts AS
SELECT watches.name AS watch, coalesce(members.count, 0) AS count
FROM watches LEFT JOIN (
    SELECT inside.id, pg_catalog.count(*)::integer AS count
    FROM positions, pg_catalog.unnest(smarttrace._live_watch_ids(state)) AS inside (id)
    GROUP BY inside.id
) AS members ON members.id = watches.id;
COMMENT ON VIEW watch_counts IS 'how many objects each continuous query has in its answer';

REVOKE ALL ON FUNCTION smarttrace._live_before_statement, smarttrace._live_before_row,
    smarttrace._live_after_truncate, smarttrace._live_after_insert, smarttrace._live_after_delete,
    smarttrace._live_arrive FROM PUBLIC;
