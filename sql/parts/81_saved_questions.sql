-- Saving and dropping questions. Nothing here reaches a broker.

CREATE FUNCTION save_question(name text, kind text, crowd text, query tracequery) RETURNS integer
LANGUAGE plpgsql SET search_path = pg_catalog, smarttrace, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    id integer;
BEGIN
    IF num_nulls(name, crowd, query) > 0 THEN
        RAISE null_value_not_allowed USING MESSAGE = 'a question needs a name, a crowd and a query';
    END IF;
    PERFORM crowd_allows(crowd, kind = 'ranking', complain => true);

    -- The old result stays until the next refresh, unless other rights apply to it.
    UPDATE own_questions AS q
    SET query = query, saved_at = clock_timestamp(), time_zone = current_setting('timezone')
    WHERE (q.name, q.kind, q.crowd, q.saved_by) = (name, kind, crowd, current_user)
    RETURNING q.id INTO id;
    IF NOT FOUND THEN
        DELETE FROM own_questions AS q WHERE q.name = name;
        INSERT INTO own_questions AS q (name, kind, crowd, query, saved_at, time_zone)
        VALUES (name, kind, crowd, query, clock_timestamp(), current_setting('timezone'))
        RETURNING q.id INTO id;
    END IF;
    RETURN id;
EXCEPTION WHEN unique_violation THEN
    RAISE duplicate_object USING
        MESSAGE = format('question "%s" has been saved by someone else', name),
        HINT = 'Choose another name.';
END $$;
COMMENT ON FUNCTION save_question IS 'internal: saves what all kinds of question have in common';

CREATE FUNCTION save_count(
    name text, crowd text, query tracequery, min_score float8 DEFAULT NULL,
    min_metres float8 DEFAULT NULL, min_days integer DEFAULT 1, require_all boolean DEFAULT false,
    OUT id integer
) LANGUAGE plpgsql SET search_path = pg_catalog, smarttrace, pg_temp AS $$
#variable_conflict use_variable
BEGIN
    id := save_question(name, 'count', crowd, query);
    UPDATE own_questions AS q
    SET min_score = min_score, min_metres = min_metres, min_days = min_days,
        require_all = require_all
    WHERE q.id = id;
END $$;
COMMENT ON FUNCTION save_count IS 'saves a call of count_riders, for the view saved_counts';

-- %TYPE, as PostGIS is not on the search_path here.
CREATE FUNCTION save_load(
    name text, crowd text, query tracequery, stretch_metres float8 DEFAULT NULL,
    stops question_store.stops%TYPE DEFAULT NULL, stop_names text[] DEFAULT NULL,
    min_metres float8 DEFAULT NULL, require_all boolean DEFAULT false, OUT id integer
) LANGUAGE plpgsql SET search_path = pg_catalog, smarttrace, pg_temp AS $$
#variable_conflict use_variable
BEGIN
    id := save_question(name, 'load', crowd, query);
    UPDATE own_questions AS q
    SET stretch_metres = stretch_metres, stops = stops, stop_names = stop_names,
        min_metres = min_metres, require_all = require_all
    WHERE q.id = id;
END $$;
COMMENT ON FUNCTION save_load IS 'saves a call of route_load, for the view saved_loads';

CREATE FUNCTION save_ranking(
    name text, crowd text, query tracequery, k integer DEFAULT 10,
    require_all boolean DEFAULT false, OUT id integer
) LANGUAGE plpgsql SET search_path = pg_catalog, smarttrace, pg_temp AS $$
#variable_conflict use_variable
BEGIN
    id := save_question(name, 'ranking', crowd, query);
    UPDATE own_questions AS q SET k = k, require_all = require_all WHERE q.id = id;
END $$;
COMMENT ON FUNCTION save_ranking IS 'saves a call of topk_st, for the view saved_rankings';

CREATE FUNCTION drop_result() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, smarttrace, pg_temp AS $$
BEGIN
    DELETE FROM result_store WHERE question_id = OLD.id;
    RETURN NULL;
END $$;
COMMENT ON FUNCTION drop_result IS 'internal: drops the result of a question that was dropped';

-- On a table of somebody's own, it would drop any result.
REVOKE EXECUTE ON FUNCTION drop_result FROM PUBLIC;
CREATE TRIGGER drop_result AFTER DELETE ON question_store
    FOR EACH ROW EXECUTE FUNCTION drop_result();
COMMENT ON TRIGGER drop_result ON question_store IS 'takes a question''s result along with it';

CREATE FUNCTION drop_question(name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, smarttrace, pg_temp AS $$
BEGIN
    DELETE FROM own_questions AS q WHERE q.name = drop_question.name;
    IF NOT FOUND THEN
        RAISE undefined_object USING MESSAGE = format('you have no saved question "%s"', name);
    END IF;
END $$;
COMMENT ON FUNCTION drop_question IS 'drops a saved question and its result';
