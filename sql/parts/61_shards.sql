-- postgres_fdw sends an aggregate to another server only if its result type is a member of a listed
-- extension. Array types are members by themselves only from PostgreSQL 17 on.
DO $$
BEGIN
    IF pg_catalog.current_setting('server_version_num')::integer < 170000 THEN
        ALTER EXTENSION smarttrace ADD TYPE device_score[];
    END IF;
END $$;
