\echo Use "CREATE EXTENSION smarttrace CASCADE" to load this file. \quit

-- PostGIS's schema, often public, is on the search_path until 180_search_path.sql. Until then, a
-- function that is named without its arguments, as in COMMENT ON, is schema-qualified, because a
-- function of the same name in PostGIS's schema would make it ambiguous.

-- The extension's schema may already exist, so this refuses one that an untrusted role owns or can
-- create in. That role could drop our objects, or add a type or a better-matching overload that
-- this script and its users would pick up.
DO $$
DECLARE
    script_path text := pg_catalog.current_setting('search_path');
    geometry oid := pg_catalog.to_regtype('geometry');
    schema oid := pg_catalog.to_regnamespace('@extschema@');
    untrusted_role text;
BEGIN
    PERFORM pg_catalog.set_config('search_path', 'pg_catalog, pg_temp', true);

    SELECT coalesce(quote_ident(rolname), 'PUBLIC') INTO untrusted_role
    FROM (
        SELECT nspowner FROM pg_namespace WHERE oid = schema
        UNION
        SELECT grantee FROM pg_namespace, aclexplode(nspacl)
        WHERE oid = schema AND privilege_type = 'CREATE'
        UNION
        SELECT owned.refobjid
        FROM pg_depend AS inside JOIN pg_shdepend AS owned USING (classid, objid)
        WHERE inside.refclassid = 'pg_namespace'::regclass AND inside.refobjid = schema
          AND owned.deptype = 'o'
          AND owned.dbid = (SELECT oid FROM pg_database WHERE datname = current_database())
    ) AS holders (id) LEFT JOIN pg_roles ON pg_roles.oid = id
    WHERE rolsuper IS NOT TRUE;
    IF FOUND THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('schema "@extschema@" is not safe from %s', untrusted_role),
            DETAIL = 'Only superusers may own it, create in it, or own what it holds.',
            HINT = 'Drop or rename the schema. CREATE EXTENSION makes a new one.';
    END IF;

    IF NOT EXISTS (
        SELECT FROM pg_depend JOIN pg_extension ON pg_extension.oid = refobjid
        WHERE classid = 'pg_type'::regclass AND objid = geometry AND deptype = 'e'
          AND extname = 'postgis'
    ) THEN
        RAISE duplicate_object USING
            MESSAGE = format('type %s hides PostGIS''s geometry', geometry::regtype),
            HINT = 'Rename it, or move it to another schema.';
    END IF;

    PERFORM set_config('search_path', script_path, true);
END $$;

-- Opening the schema to everyone is safe, because asking a crowd also needs USAGE on its foreign
-- server, which nobody has by default.
GRANT USAGE ON SCHEMA @extschema@ TO PUBLIC;

CREATE FUNCTION _skip_replicated() RETURNS trigger AS 'MODULE_PATHNAME', 'skip_replicated' LANGUAGE C;
COMMENT ON FUNCTION smarttrace._skip_replicated IS 'internal: keeps a publisher''s rows out of a table about this server';
REVOKE ALL ON FUNCTION smarttrace._skip_replicated FROM PUBLIC;

-- The arguments are pairs of a name and a value.
CREATE FUNCTION _refuse_nulls(VARIADIC "any") RETURNS void
    AS 'MODULE_PATHNAME', 'refuse_nulls' LANGUAGE C STABLE PARALLEL SAFE;
COMMENT ON FUNCTION smarttrace._refuse_nulls IS 'internal: an error that names the first argument that is NULL';
