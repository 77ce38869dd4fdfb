-- What users may add to the extension's tables. pg_dump leaves out all of it, so whatever is not
-- brought along here is refused.

CREATE FUNCTION _own_relations() RETURNS SETOF oid
LANGUAGE sql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
SELECT objid FROM pg_depend
WHERE classid = 'pg_class'::regclass AND deptype = 'e'
  AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'smarttrace')
$$;
COMMENT ON FUNCTION _own_relations IS 'internal: the extension''s tables, views and sequences';

-- pg_dump refuses to read a view.
CREATE FUNCTION _current_additions() RETURNS TABLE (name text, definition text)
LANGUAGE sql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
WITH own_relations (relation) AS (SELECT smarttrace._own_relations())
SELECT indexrelid::regclass::text AS name, pg_get_indexdef(indexrelid) AS definition
FROM pg_index JOIN own_relations ON relation = indrelid
WHERE indisvalid AND coalesce(obj_description(indexrelid, 'pg_class'), '') NOT LIKE 'internal:%'
  AND NOT EXISTS (SELECT FROM pg_constraint WHERE conindid = indexrelid AND conrelid = indrelid)
UNION ALL
SELECT format('%I on %s', tgname, tgrelid::regclass),
       format('%s; ALTER TABLE %s %s TRIGGER %I', pg_get_triggerdef(oid), tgrelid::regclass,
              CASE tgenabled WHEN 'D' THEN 'DISABLE' WHEN 'R' THEN 'ENABLE REPLICA'
                             WHEN 'A' THEN 'ENABLE ALWAYS' ELSE 'ENABLE' END, tgname)
FROM pg_trigger JOIN own_relations ON relation = tgrelid
WHERE NOT tgisinternal
  AND tgfoid NOT IN (SELECT oid FROM pg_proc
                     WHERE pronamespace = to_regnamespace('smarttrace') AND starts_with(proname, '_'))
UNION ALL
SELECT format('%s of %s', option, oid::regclass),
       format('ALTER TABLE %s SET (%I = %L)', oid::regclass, split_part(option, '=', 1), split_part(option, '=', 2))
FROM pg_class JOIN own_relations ON relation = oid, unnest(reloptions) AS option
WHERE relkind = 'r'
$$;
COMMENT ON FUNCTION _current_additions IS 'internal: the indexes, triggers and storage parameters that a dump must bring along';

-- The table stays empty. A dump reads its rows from that function, and a restore runs them.
CREATE TABLE user_additions (name text PRIMARY KEY, definition text NOT NULL);
COMMENT ON TABLE user_additions IS 'internal: carries _current_additions through a dump';
SELECT pg_catalog.pg_extension_config_dump('user_additions',
    'WHERE false UNION ALL SELECT * FROM smarttrace._current_additions()');

CREATE FUNCTION _restore_addition() RETURNS trigger LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM smarttrace._current_additions() WHERE name = NEW.name) THEN
        EXECUTE NEW.definition;
    END IF;
    RETURN NULL;
END $$;
COMMENT ON FUNCTION _restore_addition IS 'internal: makes what a dump has brought along';

CREATE TRIGGER restore BEFORE INSERT ON user_additions FOR EACH ROW EXECUTE FUNCTION _restore_addition();
ALTER TABLE user_additions ENABLE ALWAYS TRIGGER restore;

-- A trigger may be restored before its table's rows, for which it must not fire a second time.
CREATE FUNCTION _mute_triggers() RETURNS trigger LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF TG_WHEN = 'BEFORE' THEN
        PERFORM set_config('smarttrace_restore.role', current_setting('session_replication_role'), true);
        PERFORM set_config('session_replication_role', 'replica', true);
    ELSE
        PERFORM set_config('session_replication_role', current_setting('smarttrace_restore.role'), true);
    END IF;
    RETURN NULL;
END $$;
COMMENT ON FUNCTION _mute_triggers IS 'internal: keeps users'' triggers from firing for restored rows';

CREATE FUNCTION _only_tunes(pg_ddl_command) RETURNS boolean AS 'MODULE_PATHNAME', 'only_tunes' LANGUAGE C STRICT;
COMMENT ON FUNCTION _only_tunes IS 'internal: whether an ALTER TABLE leaves a table''s rows and rules as they are';

CREATE FUNCTION _guard_tables() RETURNS event_trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, smarttrace, pg_temp AS $$
DECLARE
    change record;
BEGIN
    FOR change IN
        SELECT command_tag, command, target FROM pg_event_trigger_ddl_commands(), LATERAL (
            SELECT objid WHERE classid = 'pg_class'::regclass
            UNION ALL SELECT polrelid FROM pg_policy WHERE classid = 'pg_policy'::regclass AND oid = objid
            UNION ALL SELECT ev_class FROM pg_rewrite WHERE classid = 'pg_rewrite'::regclass AND oid = objid
            UNION ALL SELECT stxrelid FROM pg_statistic_ext WHERE classid = 'pg_statistic_ext'::regclass AND oid = objid
            UNION ALL SELECT tgrelid FROM pg_trigger AS added
            WHERE classid = 'pg_trigger'::regclass AND oid = objid
              AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = added.tgrelid AND tgname = '!restoring')
        ) AS targets (target)
        WHERE NOT in_extension AND target IN (SELECT _own_relations())
          AND (SELECT relkind FROM pg_class WHERE oid = target) IN ('r', 'v')
    LOOP
        IF change.command_tag <> 'ALTER TABLE' OR NOT _only_tunes(change.command) THEN
            RAISE feature_not_supported USING
                MESSAGE = format('%s cannot be used like this on smarttrace.%s', change.command_tag,
                                 change.target::regclass),
                DETAIL = 'It belongs to the extension, so a dump would lose the change.',
                HINT = 'To restrict rows, grant access to a view of your own with security_barrier. '
                       'To keep more columns, join a table of your own.';
        END IF;
    END LOOP;
END $$;
COMMENT ON FUNCTION _guard_tables IS 'internal: refuses the changes to the extension''s tables that a dump would lose';

REVOKE ALL ON FUNCTION _restore_addition, _mute_triggers, _only_tunes, _guard_tables FROM PUBLIC;

DO $$
DECLARE
    relation regclass;
    moment text;
BEGIN
    -- These tables may have users' triggers.
    FOREACH relation IN ARRAY '{events, positions, fences, watches, live_critical_points, live_links,
                                live_synopsis_points}'::regclass[] LOOP
        FOREACH moment IN ARRAY '{BEFORE, AFTER}'::text[] LOOP
            EXECUTE format($q$
                CREATE TRIGGER %1$I %2$s INSERT ON %3$s
                WHEN (current_setting('check_function_bodies') = 'off' AND current_setting('row_security') = 'off'
                      AND current_setting('is_superuser') = 'on')
                EXECUTE FUNCTION _mute_triggers();
                ALTER TABLE %3$s ENABLE ALWAYS TRIGGER %1$I
            $q$, CASE moment WHEN 'BEFORE' THEN '!restoring' ELSE '~restored' END, moment, relation);
        END LOOP;
    END LOOP;

    -- These tables describe their own server, so a subscriber must not take a publisher's rows.
    FOREACH relation IN ARRAY '{watch_changes, listed_roles, worker_home, tracking_backlog}'::regclass[] LOOP
        EXECUTE format($q$
            CREATE TRIGGER skip_replicated BEFORE INSERT OR UPDATE OR DELETE ON %1$s
                FOR EACH ROW EXECUTE FUNCTION _skip_replicated();
            ALTER TABLE %1$s ENABLE REPLICA TRIGGER skip_replicated
        $q$, relation);
    END LOOP;

    -- The database's owner must be able to dump it.
    FOR relation IN SELECT unnest(extconfig) FROM pg_extension WHERE extname = 'smarttrace' LOOP
        EXECUTE format('GRANT SELECT ON %s TO pg_database_owner', relation);
    END LOOP;
END $$;

CREATE EVENT TRIGGER smarttrace_tables ON ddl_command_end
    WHEN TAG IN ('ALTER TABLE', 'ALTER VIEW', 'CREATE POLICY', 'CREATE RULE', 'CREATE STATISTICS', 'CREATE TRIGGER',
                 'CREATE VIEW')
    EXECUTE FUNCTION _guard_tables();
COMMENT ON EVENT TRIGGER smarttrace_tables IS 'internal: refuses the changes to the extension''s tables that a dump would lose';
