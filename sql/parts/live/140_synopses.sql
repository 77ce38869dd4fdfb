-- Synopses of the tracked positions. Nothing here is open to PUBLIC.
-- src/pg/live/synopses.c reads these tables' columns by position.

CREATE TABLE synopsis_settings (
    only_row boolean PRIMARY KEY CHECK (only_row),
    tolerance float8 NOT NULL,
    stop_metres float8, min_duration interval, slow_speed float8, max_gap interval, turn_degrees float8,
    speed_change float8, max_speed float8, smoothing interval
);
COMMENT ON TABLE synopsis_settings IS 'the arguments of enable_synopses; empty while synopses are off';
COMMENT ON COLUMN synopsis_settings.only_row IS 'internal: allows no second row';

CREATE FUNCTION _live_settings_change() RETURNS trigger AS 'MODULE_PATHNAME', 'live_settings_change' LANGUAGE C;
COMMENT ON FUNCTION smarttrace._live_settings_change
    IS 'internal: takes the writers'' lock, and invalidates cached settings';

CREATE TRIGGER before_statement BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON synopsis_settings
    EXECUTE FUNCTION smarttrace._live_settings_change();
CREATE TRIGGER after_insert AFTER INSERT ON synopsis_settings
    FOR EACH ROW EXECUTE FUNCTION smarttrace._live_settings_change();
ALTER TABLE synopsis_settings ENABLE ALWAYS TRIGGER before_statement, ENABLE ALWAYS TRIGGER after_insert;

CREATE TABLE track_states (
    object text COLLATE "C" PRIMARY KEY,
    trace trace NOT NULL,
    trip_start timestamptz NOT NULL,
    state bytea NOT NULL
) WITH (fillfactor = 45, toast_tuple_target = 4000);
COMMENT ON TABLE track_states IS 'internal: the state of each object''s synopsis between two fixes';

CREATE TABLE live_critical_points (
    seq bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    object text COLLATE "C" NOT NULL,
    at timestamptz NOT NULL,
    location geometry(Point, 4326) NOT NULL,
    kind text NOT NULL,
    speed float8,
    heading float8
);
COMMENT ON TABLE live_critical_points IS 'the tracked objects'' critical points, numbered in the order of writing';
COMMENT ON SEQUENCE live_critical_points_seq_seq IS 'internal: numbers of critical points';

CREATE TABLE live_synopsis_points (
    object text COLLATE "C" NOT NULL,
    trip_start timestamptz NOT NULL,
    at timestamptz NOT NULL,
    location geometry(Point, 4326) NOT NULL
);
CREATE INDEX live_synopsis_points_object_idx ON live_synopsis_points (object, trip_start);
COMMENT ON INDEX live_synopsis_points_object_idx IS 'internal: finds a trip''s fixes';
ALTER TABLE live_synopsis_points REPLICA IDENTITY FULL;
COMMENT ON TABLE live_synopsis_points IS 'the fixes that the tracked objects'' synopses keep';

-- Statistics would leak positions, because PostGIS shows a geometry column's statistics to anyone.
ALTER TABLE live_critical_points ALTER location SET STATISTICS 0;
ALTER TABLE live_synopsis_points ALTER location SET STATISTICS 0;

SELECT pg_catalog.pg_extension_config_dump('synopsis_settings', '');
SELECT pg_catalog.pg_extension_config_dump('track_states', '');
SELECT pg_catalog.pg_extension_config_dump('live_critical_points', '');
SELECT pg_catalog.pg_extension_config_dump('live_critical_points_seq_seq', '');
SELECT pg_catalog.pg_extension_config_dump('live_synopsis_points', '');

-- A grid may delete an object's position without ending its track, so the view checks for a position.
CREATE VIEW live_tracks AS
SELECT object, trace FROM track_states WHERE object IN (SELECT object FROM positions);
COMMENT ON VIEW live_tracks IS 'each tracked object''s latest 48 fixes, while synopses are on';

-- Each object's latest fix is added, so that the synopsis of an unfinished trip reaches it.
-- DISTINCT is needed, as live_synopsis_points may already hold that fix.
CREATE VIEW live_synopses AS
SELECT object, trip_start, smarttrace.trace_agg(location, at, interval '20000 years') AS trace
FROM (
    SELECT DISTINCT ON (object, trip_start, at) * FROM (
        SELECT object, trip_start, at, location FROM live_synopsis_points
        UNION ALL
        SELECT object, trip_start, latest.at, smarttrace.location_at(trace, latest.at)
        FROM track_states, pg_catalog.upper(smarttrace.time_span(trace)) AS latest (at)
    ) AS all_points
) AS points
GROUP BY object, trip_start;
COMMENT ON VIEW live_synopses IS 'the synopsis of each tracked object''s trips, up to its latest fix';

CREATE FUNCTION enable_synopses(
    tolerance float8 DEFAULT 50, stop_metres float8 DEFAULT NULL, min_duration interval DEFAULT NULL,
    slow_speed float8 DEFAULT NULL, max_gap interval DEFAULT NULL, turn_degrees float8 DEFAULT NULL,
    speed_change float8 DEFAULT NULL, max_speed float8 DEFAULT NULL, smoothing interval DEFAULT NULL
) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, smarttrace, pg_temp AS $$
BEGIN
    PERFORM _refuse_nulls('tolerance', tolerance);
    -- These calls raise an error for a bad option.
    PERFORM count(*) FROM critical_points(synopsis('TRACE()', tolerance), stop_metres, min_duration,
                                          slow_speed, max_gap, turn_degrees, speed_change, max_speed, smoothing);
    DELETE FROM synopsis_settings;
    INSERT INTO synopsis_settings
    VALUES (true, tolerance, stop_metres, min_duration, slow_speed, max_gap, turn_degrees, speed_change,
            max_speed, smoothing);
END $$;
COMMENT ON FUNCTION smarttrace.enable_synopses
    IS 'starts computing synopses and critical points from tracked positions';

CREATE FUNCTION _live_finish_track(object text) RETURNS void AS 'MODULE_PATHNAME', 'live_finish_track' LANGUAGE C STRICT;
COMMENT ON FUNCTION smarttrace._live_finish_track IS 'internal: writes an object''s last points, and drops its state';

CREATE FUNCTION disable_synopses() RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, smarttrace, pg_temp AS $$
BEGIN
    -- This empty DELETE takes the writers' lock, so that no track starts meanwhile.
    DELETE FROM synopsis_settings WHERE false;
    PERFORM _live_finish_track(object) FROM (SELECT object FROM track_states ORDER BY object) AS open;
    DELETE FROM synopsis_settings;
END $$;
COMMENT ON FUNCTION smarttrace.disable_synopses IS 'finishes every object''s synopsis, and turns synopses off';

REVOKE ALL ON FUNCTION smarttrace._live_settings_change, smarttrace.enable_synopses,
    smarttrace._live_finish_track, smarttrace.disable_synopses FROM PUBLIC;

-- The critical points of tracked objects are linked to copies of the users' layers. So tracking
-- needs no right to a user's table, and runs none of that user's code. Nothing here is open to
-- PUBLIC.

CREATE TABLE link_layers (layer text COLLATE "C" PRIMARY KEY, radius float8 NOT NULL);
COMMENT ON TABLE link_layers IS 'the layers that the stream''s critical points are linked to';

-- Shapes in a projected SRID are stored as geography. Otherwise each position would have to be
-- projected, which can raise an error for one outside the projection's area.
CREATE TABLE link_features (layer text COLLATE "C" NOT NULL, feature text, flat geometry, round geography);
CREATE INDEX link_features_flat_idx ON link_features USING gist (flat) WHERE flat IS NOT NULL;
CREATE INDEX link_features_round_idx ON link_features USING gist (round) WHERE round IS NOT NULL;
COMMENT ON INDEX link_features_flat_idx IS 'internal: finds the shapes near a point';
COMMENT ON INDEX link_features_round_idx IS 'internal: finds the shapes near a point';
ALTER TABLE link_features REPLICA IDENTITY FULL;
ALTER TABLE link_features ALTER flat SET STATISTICS 0, ALTER round SET STATISTICS 0;
COMMENT ON TABLE link_features IS 'the copied shapes of link_layers';
COMMENT ON COLUMN link_features.flat IS 'internal: a shape in longitude and latitude';
COMMENT ON COLUMN link_features.round IS 'internal: a geography, or a projected shape converted to geography';

CREATE TABLE live_links (
    seq bigint NOT NULL,
    relation text NOT NULL,
    layer text COLLATE "C" NOT NULL,
    feature text,
    metres float8 NOT NULL
);
CREATE INDEX live_links_seq_idx ON live_links (seq);
COMMENT ON INDEX live_links_seq_idx IS 'internal: finds a critical point''s links';
ALTER TABLE live_links REPLICA IDENTITY FULL;
COMMENT ON TABLE live_links IS 'the features that each row of live_critical_points is within or near';

SELECT pg_catalog.pg_extension_config_dump('link_layers', '');
SELECT pg_catalog.pg_extension_config_dump('link_features', '');
SELECT pg_catalog.pg_extension_config_dump('live_links', '');

CREATE FUNCTION enable_links(
    features regclass, radius float8 DEFAULT 0, feature_column name DEFAULT 'name',
    geometry_column name DEFAULT 'geom', layer text DEFAULT NULL
) RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, smarttrace, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    source record;
    copied bigint;
BEGIN
    PERFORM _refuse_nulls('features', features, 'radius', radius, 'feature_column', feature_column,
                          'geometry_column', geometry_column);
    -- This call raises an error for a bad radius.
    PERFORM FROM links('POINT EMPTY', features, radius, feature_column, geometry_column) AS checked;
    SELECT * INTO source FROM _link_source(features, feature_column, geometry_column) AS described;
    layer := coalesce(layer, source.name);

    INSERT INTO link_layers VALUES (layer, radius)
    ON CONFLICT ON CONSTRAINT link_layers_pkey DO UPDATE SET radius = excluded.radius;
    DELETE FROM link_features AS f WHERE f.layer = layer;
    EXECUTE format('INSERT INTO link_features (layer, feature, flat, round)
                    SELECT $1, feature, %s FROM (%s) AS t WHERE shape IS NOT NULL',
                   CASE WHEN source.is_geography THEN 'NULL, shape'
                        WHEN source.srid IN (0, 4326) THEN '_link_in_srid(shape, 4326), NULL'
                        ELSE 'NULL, _link_on_globe(shape, $2)' END, source.rows_query)
    USING layer, _link_step(source.srid);
    GET DIAGNOSTICS copied = ROW_COUNT;
    RETURN copied;
END $$;
COMMENT ON FUNCTION smarttrace.enable_links IS 'links the stream''s critical points to a table as it is now';

CREATE FUNCTION disable_links(layer text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, smarttrace, pg_temp AS $$
#variable_conflict use_variable
BEGIN
    PERFORM _refuse_nulls('layer', layer);
    DELETE FROM link_layers AS l WHERE l.layer = layer;
    IF NOT FOUND THEN
        RAISE undefined_object USING MESSAGE = format('layer "%s" does not exist', layer);
    END IF;
    DELETE FROM link_features AS f WHERE f.layer = layer;
END $$;
COMMENT ON FUNCTION smarttrace.disable_links IS 'stops linking the stream''s critical points to a layer';

-- The shapes in link_features have no statistics, so enable_seqscan = off makes the planner use
-- their indexes.
CREATE FUNCTION _live_link_points(first_seq bigint, last_seq bigint) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, smarttrace, pg_temp
SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    linked link_layers;
    step float8 := _link_step(4326);
BEGIN
    FOR linked IN SELECT * FROM link_layers ORDER BY layer LOOP
        INSERT INTO live_links
        SELECT seq, link.relation, linked.layer, link.feature, link.metres
        FROM live_critical_points AS p,
        LATERAL (SELECT ARRAY(SELECT * FROM _link_boxes(p.location, linked.radius, 4326) AS box) OFFSET 0)
            AS near (boxes),
        LATERAL (
            SELECT feature, one.* FROM link_features, _link_to(flat, p.location, linked.radius, step) AS one
            WHERE layer = linked.layer AND flat IS NOT NULL
              AND _link_may_reach(flat, boxes, p.location, linked.radius)
            UNION ALL
            SELECT feature, one.* FROM link_features, _link_to(round, p.location, linked.radius, step) AS one
            WHERE layer = linked.layer AND round IS NOT NULL
              AND _link_may_reach(round, boxes, p.location, linked.radius)
            OFFSET 0
        ) AS link
        WHERE seq BETWEEN first_seq AND last_seq AND kind <> 'noise';
    END LOOP;
    RETURN FOUND;
END $$;
COMMENT ON FUNCTION smarttrace._live_link_points IS 'internal: links the critical points of one write batch';

REVOKE ALL ON FUNCTION smarttrace.enable_links, smarttrace.disable_links, smarttrace._live_link_points
FROM PUBLIC;
