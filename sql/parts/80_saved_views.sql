-- A saved result is for those who could ask its question at the moment of reading.

CREATE FUNCTION crowd_allows(crowd text, scores boolean, complain boolean DEFAULT false)
    RETURNS boolean AS 'MODULE_PATHNAME' LANGUAGE C STABLE STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION crowd_allows IS 'whether the current user may have a crowd''s counts, or scores';

-- Only superusers act for a role that is gone.
CREATE FUNCTION acts_for(role name) RETURNS boolean STABLE STRICT PARALLEL SAFE
    RETURN pg_has_role(coalesce(to_regrole(quote_ident(role::text))::oid, '0'), 'USAGE');
COMMENT ON FUNCTION acts_for IS 'whether the current user has the privileges of a role';

-- The functions of 81_saved_questions.sql write through these two, with their caller's rights.

CREATE VIEW own_questions WITH (security_barrier) AS
SELECT * FROM question_store WHERE acts_for(saved_by);
COMMENT ON VIEW own_questions IS 'internal: the saved questions that the current user may change';

CREATE VIEW own_results WITH (security_barrier) AS
SELECT * FROM result_store
WHERE EXISTS (SELECT FROM question_store AS q
              WHERE q.id = question_id AND acts_for(saved_by)
                AND crowd_allows(crowd, kind = 'ranking'))
WITH CHECK OPTION;
COMMENT ON VIEW own_results IS 'internal: the saved results that the current user may change';

-- The rights follow from kind, crowd and saved_by, so nobody may alter those, or choose the last.
GRANT SELECT, DELETE,
      INSERT (name, kind, crowd, saved_at, time_zone, query),
      UPDATE (saved_at, time_zone, query, require_all, min_score, min_metres, min_days,
              stretch_metres, stops, stop_names, k, refreshed_at, answered, declined, timed_out,
              complete, failed_at, error)
ON own_questions TO PUBLIC;
GRANT SELECT, DELETE, INSERT (question_id, place),
      UPDATE (riders, low, high, noisy, stretch, device, screen_name, score)
ON own_results TO PUBLIC;

CREATE VIEW saved_questions WITH (security_barrier) AS
SELECT id, name, kind, crowd, saved_by::text, saved_at, refreshed_at,
       error IS NOT NULL OR coalesce(refreshed_at < saved_at, true) AS stale,
       answered, declined, timed_out, complete, failed_at, error, geom
FROM question_store
WHERE crowd_allows(crowd, kind = 'ranking') OR acts_for(saved_by);
COMMENT ON VIEW saved_questions IS 'the saved questions, and how their latest refresh went';

CREATE VIEW saved_counts WITH (security_barrier) AS
SELECT r.id, question_id, name, riders, low, high, riders IS NULL AS withheld, answered, noisy,
       declined, timed_out, complete, refreshed_at, stale, geom
FROM saved_questions AS q JOIN result_store AS r ON question_id = q.id
WHERE kind = 'count' AND crowd_allows(crowd, scores => false);
COMMENT ON VIEW saved_counts IS 'the last good result of each saved count';

CREATE VIEW saved_loads WITH (security_barrier) AS
SELECT r.id, question_id, name, (stretch).*, refreshed_at, stale
FROM saved_questions AS q JOIN result_store AS r ON question_id = q.id
WHERE kind = 'load' AND crowd_allows(crowd, scores => false);
COMMENT ON VIEW saved_loads IS 'the last good result of each saved route load, by stretch';

CREATE VIEW saved_rankings WITH (security_barrier) AS
SELECT r.id, question_id, name, place AS rank, device, screen_name, score, answered, declined,
       timed_out, complete, refreshed_at, stale, geom
FROM saved_questions AS q JOIN result_store AS r ON question_id = q.id
WHERE kind = 'ranking' AND crowd_allows(crowd, scores => true);
COMMENT ON VIEW saved_rankings IS 'the last good result of each saved ranking, by rank';

GRANT SELECT ON saved_questions, saved_counts, saved_loads, saved_rankings TO PUBLIC;
