-- Asking saved questions again.

-- Rows are kept and overwritten, so that a BI tool's keys mean the same after a refresh.
CREATE FUNCTION resize_result(question integer, size integer) RETURNS void
BEGIN ATOMIC
    DELETE FROM own_results WHERE question_id = question AND place > size;
    INSERT INTO own_results (question_id, place)
    SELECT question, n FROM generate_series(1, size) AS n
    WHERE NOT EXISTS (SELECT FROM own_results AS r WHERE r.question_id = question AND r.place = n)
    ORDER BY n;
END;
COMMENT ON FUNCTION resize_result IS 'internal: gives a saved question so many rows of result';

CREATE FUNCTION ask_question(q own_questions) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, smarttrace, pg_temp AS $$
DECLARE
    run record;
    ranking record;
    stretches route_stretch[];
BEGIN
    CASE q.kind
    WHEN 'count' THEN
        SELECT * INTO run
        FROM count_riders(q.crowd, q.query, q.min_score, q.min_metres, q.min_days, q.require_all);
        PERFORM resize_result(q.id, 1);
        UPDATE own_results
        SET riders = run.riders, low = run.low, high = run.high, noisy = run.noisy
        WHERE question_id = q.id;
    WHEN 'load' THEN
        stretches := ARRAY(SELECT route_load(q.crowd, q.query, q.stretch_metres, q.stops,
                                             q.stop_names, q.min_metres, q.require_all));
        SELECT (stretches[1]).* INTO run;
        PERFORM resize_result(q.id, cardinality(stretches));
        UPDATE own_results SET stretch = stretches[place] WHERE question_id = q.id;
    WHEN 'ranking' THEN
        SELECT count(*)::integer AS size, array_agg(device ORDER BY rank) AS devices,
               array_agg(screen_name ORDER BY rank) AS screen_names,
               array_agg(score ORDER BY rank) AS scores
        INTO ranking FROM topk_st(q.crowd, q.query, q.k, q.require_all);
        SELECT * INTO run FROM last_run();
        PERFORM resize_result(q.id, ranking.size);
        UPDATE own_results
        SET device = ranking.devices[place], screen_name = ranking.screen_names[place],
            score = ranking.scores[place]
        WHERE question_id = q.id;
    END CASE;

    -- A broker that has just restarted lists nobody, which must not wipe out a good result.
    IF coalesce(run.answered, 0) = 0 THEN
        RAISE fdw_error USING MESSAGE = format('no phone of crowd "%s" answered', q.crowd);
    END IF;
    UPDATE own_questions
    SET refreshed_at = clock_timestamp(), answered = run.answered, declined = run.declined,
        timed_out = run.timed_out, complete = run.complete, failed_at = NULL, error = NULL
    WHERE id = q.id;
END $$;
COMMENT ON FUNCTION ask_question IS 'internal: asks one saved question, and keeps its result';

CREATE PROCEDURE refresh_questions(
    pattern text DEFAULT '%', INOUT refreshed integer DEFAULT NULL,
    INOUT failed integer DEFAULT NULL
) LANGUAGE plpgsql SET search_path = pg_catalog, smarttrace, pg_temp AS $$
DECLARE
    callers_role text := current_setting('role');
    callers_zone text := current_setting('timezone');
    key integer;
    q own_questions;
BEGIN
    refreshed := 0;
    failed := 0;

    -- The stalest go first, so that all get their turn if the phones' budgets run out.
    FOR key IN
        SELECT id FROM own_questions WHERE name LIKE pattern ORDER BY refreshed_at NULLS FIRST, id
    LOOP
        SELECT * INTO q FROM own_questions WHERE id = key FOR NO KEY UPDATE SKIP LOCKED;
        CONTINUE WHEN NOT FOUND;
        BEGIN
            -- As whoever saved it, so that nobody gains a right by having another refresh it.
            IF q.saved_by <> current_user THEN
                PERFORM set_config('role', q.saved_by, true);
            END IF;
            PERFORM set_config('timezone', q.time_zone, true);
            PERFORM ask_question(q);
            PERFORM set_config('timezone', callers_zone, true);
            IF current_setting('role') <> callers_role THEN
                PERFORM set_config('role', callers_role, true);
            END IF;
            refreshed := refreshed + 1;
        EXCEPTION WHEN OTHERS THEN
            RAISE WARNING 'could not refresh question "%": %', q.name, SQLERRM;
            UPDATE own_questions SET failed_at = clock_timestamp(), error = SQLERRM WHERE id = q.id;
            failed := failed + 1;
        END;
    END LOOP;
    IF refreshed + failed = 0 THEN
        RAISE WARNING 'no question like "%" to refresh', pattern USING
            HINT = 'It takes the privileges of the role that saved one, and skips those in use.';
    END IF;
END $$;
COMMENT ON PROCEDURE refresh_questions IS 'asks the saved questions again, and keeps their results';
