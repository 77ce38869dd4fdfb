"""The expected answers of watches, computed from scratch in the transactions under test."""

import collections

TRUTH = """
    CREATE TABLE latest (object text COLLATE "C" PRIMARY KEY, at timestamptz, location geometry,
                         fences bigint[]);
    CREATE TABLE clock AS SELECT '-infinity'::timestamptz AS at;
    CREATE TYPE fix AS (object text, second int, location geometry(Point, 4326));

    CREATE FUNCTION fences_over(location geometry) RETURNS SETOF fences BEGIN ATOMIC
        SELECT * FROM fences
        WHERE coalesce(ST_DWithin(area::geography, location::geography, radius, false),
                       ST_Covers(area, location));
    END;

    CREATE FUNCTION feed(fixes fix[], in_bulk boolean) RETURNS void LANGUAGE plpgsql AS $$ BEGIN
        IF in_bulk THEN
            INSERT INTO arrivals SELECT object, to_timestamp(second), location FROM unnest(fixes);
        ELSE
            PERFORM track(object, to_timestamp(second), location) FROM unnest(fixes)
            WITH ORDINALITY ORDER BY second, ordinality;
        END IF;
        IF current_setting('test.skips_truth', true) = 'on' THEN
            RETURN;
        END IF;
        INSERT INTO latest
        SELECT DISTINCT ON (object) object, to_timestamp(second), location,
               ARRAY(SELECT id FROM fences_over(location))
        FROM unnest(fixes) WITH ORDINALITY ORDER BY object, second DESC, ordinality
        ON CONFLICT (object) DO UPDATE
        SET (at, location, fences) = (excluded.at, excluded.location, excluded.fences)
        WHERE excluded.at > latest.at;
        UPDATE clock SET at = greatest(at, (SELECT max(at) FROM latest));
    END $$;

    CREATE VIEW true_answers AS
    SELECT name, object FROM fences JOIN latest ON id = ANY (latest.fences)
    UNION ALL
    SELECT name, member.object
    FROM watches AS w LEFT JOIN latest AS focus ON focus.object = around, clock, LATERAL (
        SELECT object
        FROM latest AS l, ST_Distance(coalesce(area, focus.location)::geography,
                                      l.location::geography, false) AS metres
        WHERE object IS DISTINCT FROM around AND metres IS NOT NULL
          AND (max_age IS NULL OR l.at + max_age > clock.at)
          AND (k IS NOT NULL OR coalesce(metres <= radius, ST_Covers(area, l.location)))
        ORDER BY metres, object LIMIT k
    ) AS member;
"""

# This is one statement, so that all its parts see one snapshot.
STATE = """
    SELECT (SELECT json_agg(ARRAY[name, object]) FROM true_answers),
           (SELECT json_agg(ARRAY[watch, object]) FROM watch_answers),
           (SELECT json_object_agg(watch, count) FROM watch_counts),
           (SELECT json_object_agg(name, counts) FROM watches),
           (SELECT json_agg(json_build_array(watch, kind, object, count) ORDER BY seq) FROM events),
           ARRAY(SELECT (object, at, location)::text FROM latest ORDER BY object)
               = ARRAY(SELECT (object, at, location)::text FROM positions ORDER BY object)
"""


def replay(events):
    """Gives the pairs of watch and object, and the counts. Each event must be a change."""
    members, counts = collections.defaultdict(set), {}
    for watch, kind, name, count in events:
        if kind == "remove":
            members.pop(watch, None), counts.pop(watch, None)
        elif kind == "count":
            assert counts.get(watch) != count
            counts[watch] = count
        elif not kind.startswith("late_"):
            assert (name in members[watch]) == (kind == "leave"), (watch, kind, name)
            members[watch] ^= {name}
    return sorted([watch, name] for watch in members for name in members[watch]), counts


def check_answers(db):
    ((truth, answers, counts, queries, events, has_positions),) = db.rows(STATE)
    truth, queries = sorted(truth or []), queries or {}
    sizes = {query: sum(watch == query for watch, _ in truth) for query in queries}
    assert has_positions
    assert sorted(answers or []) == truth
    assert (counts or {}) == sizes
    assert replay(events or []) == ([pair for pair in truth if not queries.get(pair[0])],
                                    {query: sizes[query] for query in queries if queries[query]})
