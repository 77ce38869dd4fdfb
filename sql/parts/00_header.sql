\echo Use "CREATE EXTENSION smarttrace CASCADE" to load this file. \quit

-- Asking a crowd takes USAGE on its server, which nobody has by default.
GRANT USAGE ON SCHEMA @extschema@ TO PUBLIC;

