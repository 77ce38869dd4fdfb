-- Cursors over the events. A reader never passes a pending event, which is one whose transaction is
-- still open. So one seq says how far it has come.

CREATE TABLE event_cursors (
    name text COLLATE "C" PRIMARY KEY,
    seq bigint NOT NULL,
    skipped bigint[] NOT NULL DEFAULT '{}'
);
COMMENT ON COLUMN event_cursors.skipped IS 'internal: later events that were there before the cursor was placed';
COMMENT ON TABLE event_cursors IS 'how far each named consumer has read';
SELECT pg_catalog.pg_extension_config_dump('event_cursors', '');

CREATE TABLE event_horizon (only_row boolean PRIMARY KEY CHECK (only_row), seq bigint NOT NULL);
COMMENT ON TABLE event_horizon IS 'internal: the last event that was pruned';
SELECT pg_catalog.pg_extension_config_dump('event_horizon', '');

-- This updates the row of event_horizon instead of only locking it, so that a transaction with an
-- older snapshot fails. It could otherwise prune past a new cursor that it cannot see.
CREATE FUNCTION _events_hold_horizon() RETURNS void LANGUAGE sql
BEGIN ATOMIC
    INSERT INTO event_horizon AS h VALUES (true, 0) ON CONFLICT (only_row) DO UPDATE SET seq = h.seq;
END;
COMMENT ON FUNCTION _events_hold_horizon IS 'internal: serialises pruning with adding and moving cursors';

CREATE FUNCTION _events_check_place(after bigint) RETURNS void AS 'MODULE_PATHNAME', 'events_check_place' LANGUAGE C STABLE STRICT;
COMMENT ON FUNCTION _events_check_place IS 'internal: raises an error if events after a seq were pruned';

CREATE FUNCTION _events_first_pending(after bigint, max_count bigint DEFAULT 9223372036854775807) RETURNS bigint
    AS 'MODULE_PATHNAME', 'events_first_pending' LANGUAGE C STABLE STRICT;
COMMENT ON FUNCTION _events_first_pending IS 'internal: the first event after a seq that may yet be committed';

-- The default place is after all that the snapshot sees. If an event is pending, the cursor waits
-- before it, and lists the later ones that the snapshot sees.
CREATE FUNCTION _events_place_cursor(name text, after bigint) RETURNS event_cursors
LANGUAGE plpgsql SET search_path = pg_catalog, smarttrace, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    latest bigint;
    pending bigint;
    skipped bigint[];
BEGIN
    PERFORM _refuse_nulls('name', name);
    IF octet_length(name) NOT BETWEEN 1 AND 255 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('the name of a cursor must be 1 to 255 bytes, got %s', octet_length(name));
    END IF;
    PERFORM _events_hold_horizon();
    SELECT greatest(h.seq, (SELECT max(e.seq) FROM events AS e)), first.seq,
           ARRAY(SELECT e.seq FROM events AS e WHERE e.seq > first.seq ORDER BY e.seq)
    INTO latest, pending, skipped
    FROM event_horizon AS h, _events_first_pending(
        CASE WHEN after IS NULL THEN greatest(h.seq, (SELECT max(c.seq) FROM event_cursors AS c)) END
    ) AS first (seq);
    IF after NOT BETWEEN 0 AND latest THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('after must be from 0 to %s, got %s', latest, after);
    END IF;
    PERFORM _events_check_place(after);
    RETURN ROW(name, coalesce(after, least(pending - 1, latest)), skipped)::event_cursors;
END $$;
COMMENT ON FUNCTION _events_place_cursor IS 'internal: validates a cursor''s name and new position';

-- The function is STABLE so that it checks for pruning and reads the events under one snapshot.
CREATE FUNCTION read_events(after bigint, max_count integer DEFAULT 1000) RETURNS SETOF events
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, smarttrace, pg_temp AS $$
BEGIN
    PERFORM _refuse_nulls('after', after, 'max_count', max_count);
    IF after < 0 THEN
        RAISE invalid_parameter_value USING MESSAGE = format('after must not be negative, got %s', after);
    ELSIF max_count < 1 THEN
        RAISE invalid_parameter_value USING MESSAGE = format('max_count must be at least 1, got %s', max_count);
    END IF;
    PERFORM _events_check_place(after);
    RETURN QUERY SELECT * FROM events AS e
                 WHERE e.seq > after
                   AND e.seq < (SELECT coalesce(_events_first_pending(after, max_count), 9223372036854775807))
                 ORDER BY e.seq LIMIT max_count;
END $$;
COMMENT ON FUNCTION read_events IS 'the events after a seq, in order; an error if any were pruned';

CREATE FUNCTION _events_of_cursor(name text, max_count integer) RETURNS SETOF events
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, smarttrace, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    place event_cursors := (SELECT c FROM event_cursors AS c WHERE c.name = name);
BEGIN
    IF place IS NULL THEN
        RAISE undefined_object USING MESSAGE = format('cursor "%s" does not exist', name);
    END IF;
    RETURN QUERY SELECT * FROM read_events(place.seq, CASE WHEN max_count < 1 THEN max_count ELSE
                     least(max_count::bigint + cardinality(place.skipped), 2147483647)::integer END) AS e
                 WHERE e.seq NOT IN (SELECT unnest(place.skipped)) ORDER BY e.seq LIMIT greatest(max_count, 1);
END $$;
COMMENT ON FUNCTION _events_of_cursor IS 'internal: a cursor''s next events, without advancing it';

CREATE FUNCTION _events_advance_cursor(name text, seq bigint) RETURNS void LANGUAGE sql
BEGIN ATOMIC
    UPDATE event_cursors AS c
    SET seq = _events_advance_cursor.seq,
        skipped = ARRAY(SELECT s FROM unnest(c.skipped) AS s WHERE s > _events_advance_cursor.seq)
    WHERE c.name = _events_advance_cursor.name;
END;
COMMENT ON FUNCTION _events_advance_cursor IS 'internal: moves a cursor past an event that has been read';

CREATE FUNCTION _events_lock_cursor(name text) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, smarttrace, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    cursor_seq bigint;
BEGIN
    PERFORM _refuse_nulls('name', name);
    SELECT c.seq INTO cursor_seq FROM event_cursors AS c WHERE c.name = name FOR UPDATE;
    IF NOT FOUND THEN
        RAISE undefined_object USING
            MESSAGE = format('cursor "%s" does not exist', name), HINT = 'To create a cursor, call add_cursor.';
    END IF;
    RETURN cursor_seq;
END $$;
COMMENT ON FUNCTION _events_lock_cursor IS 'internal: locks a cursor, and returns its position';

CREATE FUNCTION add_cursor(name text, after bigint DEFAULT NULL) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, smarttrace, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    place event_cursors := _events_place_cursor(name, after);
BEGIN
    INSERT INTO event_cursors VALUES (place.*) ON CONFLICT DO NOTHING;
    IF NOT FOUND THEN
        RAISE duplicate_object USING
            MESSAGE = format('cursor "%s" already exists', name), HINT = 'To move the cursor, call move_cursor.';
    END IF;
    RETURN place.seq;
END $$;
COMMENT ON FUNCTION add_cursor IS 'adds a named cursor over the events, by default after the latest';

CREATE FUNCTION move_cursor(name text, after bigint DEFAULT NULL) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, smarttrace, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    place event_cursors;
BEGIN
    PERFORM _events_lock_cursor(name);
    place := _events_place_cursor(name, after);
    UPDATE event_cursors AS c SET seq = place.seq, skipped = place.skipped WHERE c.name = name;
    RETURN place.seq;
END $$;
COMMENT ON FUNCTION move_cursor IS 'moves a cursor, by default after the latest event';

CREATE FUNCTION remove_cursor(name text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, smarttrace, pg_temp AS $$
#variable_conflict use_variable
BEGIN
    PERFORM _events_lock_cursor(name);
    DELETE FROM event_cursors AS c WHERE c.name = name;
END $$;
COMMENT ON FUNCTION remove_cursor IS 'removes a cursor, so that events are no longer kept for it';

CREATE FUNCTION take_events(name text, max_count integer DEFAULT 1000) RETURNS SETOF events
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, smarttrace, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    event events;
BEGIN
    PERFORM _refuse_nulls('max_count', max_count);
    PERFORM _events_lock_cursor(name);
    FOR event IN SELECT * FROM _events_of_cursor(name, max_count) LOOP
        RETURN NEXT event;
    END LOOP;
    IF FOUND THEN
        PERFORM _events_advance_cursor(name, event.seq);
    END IF;
END $$;
COMMENT ON FUNCTION take_events IS 'a cursor''s next events, in order; the cursor advances if the transaction commits';

-- Events are pruned only from the start, in the order of seq. So the last pruned seq tells a reader
-- whether it has missed any.
CREATE FUNCTION prune_events(before timestamptz, force boolean DEFAULT false) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, smarttrace, pg_temp AS $$
DECLARE
    last_old bigint;
    slowest event_cursors;
    pruned bigint;
BEGIN
    PERFORM _refuse_nulls('before', before, 'force', force);
    PERFORM _events_hold_horizon();
    SELECT max(e.seq) INTO last_old FROM events AS e
    WHERE e.seq < (
        SELECT least(kept.seq, _events_first_pending(0, (SELECT count(*) FROM events WHERE seq < kept.seq)))
        FROM (SELECT coalesce(min(seq), 9223372036854775807) FROM events WHERE at >= before) AS kept (seq));

    SELECT * INTO slowest FROM event_cursors WHERE seq < last_old ORDER BY seq, name LIMIT 1;
    IF FOUND AND force THEN
        RAISE WARNING 'pruning events that cursor "%" has not read', slowest.name;
    ELSIF FOUND THEN
        RAISE WARNING 'keeping the events that cursor "%" has not read', slowest.name
            USING HINT = 'If it is no longer used, call remove_cursor.';
        SELECT max(seq) INTO last_old FROM events WHERE seq <= slowest.seq;
    END IF;
    DELETE FROM events WHERE seq <= last_old;
    GET DIAGNOSTICS pruned = ROW_COUNT;
    UPDATE event_horizon SET seq = last_old WHERE seq < last_old;
    RETURN pruned;
END $$;
COMMENT ON FUNCTION prune_events IS 'deletes the oldest events, but none that a cursor has yet to read';

-- TRUNCATE prunes every event, and RESTART IDENTITY must not bring their numbers back.
CREATE FUNCTION _events_truncate() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, smarttrace, pg_temp AS $$
BEGIN
    IF TG_WHEN = 'BEFORE' THEN
        INSERT INTO event_horizon AS h SELECT true, max(seq) FROM events HAVING max(seq) > 0
        ON CONFLICT (only_row) DO UPDATE SET seq = greatest(h.seq, excluded.seq);
    ELSE
        PERFORM setval('events_seq_seq', used)
        FROM events_seq_seq,
             greatest((SELECT seq FROM event_horizon), (SELECT max(seq) FROM event_cursors)) AS used
        WHERE used >= last_value;
    END IF;
    RETURN NULL;
END $$;
COMMENT ON FUNCTION _events_truncate IS 'internal: keeps cursors right when the events are truncated';

CREATE TRIGGER before_truncate BEFORE TRUNCATE ON events EXECUTE FUNCTION _events_truncate();
CREATE TRIGGER after_truncate AFTER TRUNCATE ON events EXECUTE FUNCTION _events_truncate();

REVOKE ALL ON FUNCTION
    _events_hold_horizon, _events_check_place, _events_first_pending, _events_place_cursor,
    _events_lock_cursor, _events_of_cursor, _events_advance_cursor, _events_truncate, read_events,
    add_cursor, move_cursor, remove_cursor, take_events, prune_events
FROM PUBLIC;
