\echo Use "CREATE EXTENSION smarttrace CASCADE" to load this file. \quit

-- PostGIS's schema, often public, is on the search_path. A namesake there would make a function's
-- bare name ambiguous, so a name without arguments needs our schema until 59_path.sql.

