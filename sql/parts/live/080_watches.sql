-- Functions that track objects and manage watches. A caller needs only EXECUTE, and no table privilege.

CREATE FUNCTION track(object text, at timestamptz, location geometry) RETURNS boolean
    AS 'MODULE_PATHNAME', 'live_track' LANGUAGE C COST 1000;
COMMENT ON FUNCTION smarttrace.track IS 'records an object''s position; returns false if the fix is late, repeated or suspect';

CREATE FUNCTION untrack(object text) RETURNS boolean
    AS 'MODULE_PATHNAME', 'live_untrack' LANGUAGE C COST 1000;
COMMENT ON FUNCTION smarttrace.untrack IS 'takes an object out of every watch, and drops its position';

CREATE FUNCTION advance_clock(at timestamptz DEFAULT pg_catalog.clock_timestamp()) RETURNS void
    AS 'MODULE_PATHNAME', 'live_advance_clock' LANGUAGE C;
COMMENT ON FUNCTION smarttrace.advance_clock IS 'lets max_age expire objects while no position arrives';

CREATE FUNCTION fences_at(location geometry) RETURNS SETOF text
    AS 'MODULE_PATHNAME', 'live_fences_at' LANGUAGE C STRICT COST 50 ROWS 1;
COMMENT ON FUNCTION smarttrace.fences_at IS 'the fences that cover a location, without tracking anything';

CREATE FUNCTION _live_in_wgs84(area geometry) RETURNS geometry LANGUAGE sql STRICT
RETURN ST_Force2D(CASE WHEN ST_SRID(area) IN (0, 4326) THEN area ELSE ST_Transform(area, 4326) END);
COMMENT ON FUNCTION smarttrace._live_in_wgs84 IS 'internal: converts an area to two-dimensional WGS84';

CREATE FUNCTION add_fence(
    name text, area geometry, radius float8 DEFAULT NULL, margin float8 DEFAULT NULL,
    confirm integer DEFAULT NULL, crossing boolean DEFAULT NULL, dwell interval DEFAULT NULL
) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, smarttrace, pg_temp AS $$
#variable_conflict use_variable
BEGIN
    PERFORM _refuse_nulls('name', name, 'area', area);
    INSERT INTO fences
    VALUES (name, _live_in_wgs84(area), radius, coalesce(margin, 30), coalesce(confirm, 1),
            coalesce(crossing, false), dwell)
    ON CONFLICT DO NOTHING;
    IF NOT FOUND THEN
        RAISE duplicate_object USING
            MESSAGE = format('fence "%s" already exists', name), HINT = 'To change the fence, call change_fence.';
    END IF;
END $$;
COMMENT ON FUNCTION smarttrace.add_fence IS 'adds a polygon, or a circle of a point and a radius in metres';

CREATE FUNCTION change_fence(
    name text, area geometry DEFAULT NULL, radius float8 DEFAULT NULL, margin float8 DEFAULT NULL,
    confirm integer DEFAULT NULL, crossing boolean DEFAULT NULL, dwell interval DEFAULT NULL
) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, smarttrace, pg_temp AS $$
#variable_conflict use_variable
BEGIN
    PERFORM _refuse_nulls('name', name);
    UPDATE fences AS f
    SET area = coalesce(_live_in_wgs84(area), f.area),
        radius = CASE WHEN area IS NULL THEN coalesce(radius, f.radius) ELSE radius END,
        margin = coalesce(margin, f.margin), confirm = coalesce(confirm, f.confirm),
        crossing = coalesce(crossing, f.crossing), dwell = coalesce(dwell, f.dwell)
    WHERE f.name = name;
    IF NOT FOUND THEN
        RAISE undefined_object USING MESSAGE = format('fence "%s" does not exist', name);
    END IF;
END $$;
COMMENT ON FUNCTION smarttrace.change_fence IS 'changes the given properties of a fence, and keeps its members';

CREATE FUNCTION remove_fence(name text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, smarttrace, pg_temp AS $$
#variable_conflict use_variable
BEGIN
    PERFORM _refuse_nulls('name', name);
    DELETE FROM fences AS f WHERE f.name = name;
    IF NOT FOUND THEN
        RAISE undefined_object USING MESSAGE = format('fence "%s" does not exist', name);
    END IF;
END $$;
COMMENT ON FUNCTION smarttrace.remove_fence IS 'removes a fence, with a single event for all its members';

CREATE FUNCTION _live_start_watch(id bigint) RETURNS void AS 'MODULE_PATHNAME', 'live_start_watch' LANGUAGE C STRICT;
COMMENT ON FUNCTION smarttrace._live_start_watch IS 'internal: gives a new query its first answer';

CREATE FUNCTION _live_add_watch(
    name text, area geometry, radius float8, around text, k integer, counts boolean, max_age interval
) RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, smarttrace, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    added bigint;
BEGIN
    INSERT INTO watches AS w VALUES (name, _live_in_wgs84(area), radius, around, k, counts, max_age)
    ON CONFLICT DO NOTHING RETURNING w.id INTO added;
    IF NOT FOUND THEN
        RAISE duplicate_object USING
            MESSAGE = format('query "%s" already exists', name), HINT = 'To remove the query, call unwatch.';
    END IF;
    PERFORM _live_start_watch(added);
END $$;
COMMENT ON FUNCTION smarttrace._live_add_watch
    IS 'internal: adds and starts a continuous query, for the watch_ functions';

CREATE FUNCTION watch_range(name text, around text, radius float8, max_age interval DEFAULT NULL)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, smarttrace, pg_temp AS $$
BEGIN
    PERFORM _refuse_nulls('name', name, 'around', around, 'radius', radius);
    PERFORM _live_add_watch(name, NULL, radius, around, NULL, false, max_age);
END $$;
COMMENT ON FUNCTION smarttrace.watch_range IS 'watches which objects are within a radius of a moving object';

CREATE FUNCTION watch_area(
    name text, area geometry, radius float8 DEFAULT NULL, max_age interval DEFAULT NULL
) RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, smarttrace, pg_temp AS $$
BEGIN
    PERFORM _refuse_nulls('name', name, 'area', area);
    PERFORM _live_add_watch(name, area, radius, NULL, NULL, false, max_age);
END $$;
COMMENT ON FUNCTION smarttrace.watch_area IS 'watches which objects are in an area, optionally with a maximum age';

CREATE FUNCTION watch_nearest(
    name text, k integer, location geometry DEFAULT NULL, around text DEFAULT NULL,
    max_age interval DEFAULT NULL
) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, smarttrace, pg_temp AS $$
BEGIN
    PERFORM _refuse_nulls('name', name, 'k', k);
    PERFORM _live_add_watch(name, location, NULL, around, k, false, max_age);
END $$;
COMMENT ON FUNCTION smarttrace.watch_nearest IS 'watches the k objects nearest to a moving object or to a point';

CREATE FUNCTION watch_count(
    name text, area geometry DEFAULT NULL, radius float8 DEFAULT NULL, around text DEFAULT NULL,
    max_age interval DEFAULT NULL
) RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, smarttrace, pg_temp AS $$
BEGIN
    PERFORM _refuse_nulls('name', name);
    PERFORM _live_add_watch(name, area, radius, around, NULL, true, max_age);
END $$;
COMMENT ON FUNCTION smarttrace.watch_count IS 'watches how many objects are in an area, or near a moving object';

CREATE FUNCTION unwatch(name text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, smarttrace, pg_temp AS $$
#variable_conflict use_variable
BEGIN
    PERFORM _refuse_nulls('name', name);
    DELETE FROM watches AS w WHERE w.name = name;
    IF NOT FOUND THEN
        RAISE undefined_object USING MESSAGE = format('query "%s" does not exist', name);
    END IF;
END $$;
COMMENT ON FUNCTION smarttrace.unwatch IS 'ends a continuous query, with one event for its whole answer';

REVOKE ALL ON FUNCTION
    smarttrace.track, smarttrace.untrack, smarttrace.advance_clock, smarttrace.fences_at,
    smarttrace._live_in_wgs84, smarttrace.add_fence, smarttrace.change_fence, smarttrace.remove_fence,
    smarttrace._live_start_watch, smarttrace._live_add_watch, smarttrace.watch_range,
    smarttrace.watch_area, smarttrace.watch_nearest, smarttrace.watch_count, smarttrace.unwatch
FROM PUBLIC;
