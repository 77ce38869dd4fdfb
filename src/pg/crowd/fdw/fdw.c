/* The wrapper's handler, and IMPORT FOREIGN SCHEMA. */
#include "pg/crowd/fdw/fdw.h"

#include "foreign/foreign.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "pg/crowd/options.h"

static List *import_schema(ImportForeignSchemaStmt *statement, Oid server_id)
{
    ForeignServer *server = GetForeignServer(server_id);
    Oid handler = GetForeignDataWrapper(server->fdwid)->fdwhandler;
    const char *name = quote_identifier(server->servername);

    if (strcmp(statement->remote_schema, "crowd") != 0)
        ereport(ERROR, errcode(ERRCODE_FDW_SCHEMA_NOT_FOUND),
                errmsg("server \"%s\" has no schema \"%s\"", server->servername,
                       statement->remote_schema),
                errhint("Write IMPORT FOREIGN SCHEMA crowd, whatever the crowd's name."));
    if (statement->options != NIL)
        ereport(
            ERROR, errcode(ERRCODE_FDW_INVALID_OPTION_NAME),
            errmsg("invalid option \"%s\"", linitial_node(DefElem, statement->options)->defname),
            errhint("Set options after the import, with ALTER FOREIGN TABLE."));

    /*
     * A ranking breaks ties by the bytes of the device's name. The column device has the collation
     * "C" so that ORDER BY device gives the same order.
     */
    return list_make2(
        psprintf("CREATE FOREIGN TABLE devices (device pg_catalog.text COLLATE pg_catalog.\"C\", "
                 "screen_name pg_catalog.text) SERVER %s OPTIONS (table_name 'devices')",
                 name),
        psprintf("CREATE FOREIGN TABLE scores (query %s.tracequery, rank integer, "
                 "device pg_catalog.text COLLATE pg_catalog.\"C\", screen_name pg_catalog.text, "
                 "score double precision, query_id pg_catalog.text, turnout double precision) "
                 "SERVER %s OPTIONS (table_name 'scores')",
                 quote_identifier(get_namespace_name(get_func_namespace(handler))), name));
}

PG_FUNCTION_INFO_V1(crowd_handler);
Datum crowd_handler(PG_FUNCTION_ARGS)
{
    FdwRoutine *routine = makeNode(FdwRoutine);

    smt_set_planner_callbacks(routine);
    smt_set_executor_callbacks(routine);
    routine->ImportForeignSchema = import_schema;
    PG_RETURN_POINTER(routine);
}
