/* Tells the event trigger in 900_additions.sql which changes to the extension's tables to allow. */
#include "pg/compat.h"

#include "catalog/pg_class.h"
#include "fmgr.h"
#include "tcop/deparse_utility.h"
#include "utils/lsyscache.h"

static bool is_tuning(const AlterTableCmd *change)
{
    ListCell *cell;

    switch (change->subtype) {
    case AT_EnableTrig:
    case AT_EnableAlwaysTrig:
    case AT_EnableReplicaTrig:
    case AT_DisableTrig:
    case AT_EnableTrigAll:
    case AT_DisableTrigAll:
    case AT_EnableTrigUser:
    case AT_DisableTrigUser:
    case AT_ResetRelOptions:
    case AT_SetTableSpace:
        return true;
    case AT_SetRelOptions:
        /* The options of a TOAST table are not brought along. */
        foreach (cell, castNode(List, change->def)) {
            if (lfirst_node(DefElem, cell)->defnamespace)
                return false;
        }
        return true;
    default:
        return false;
    }
}

PG_FUNCTION_INFO_V1(only_tunes);
Datum only_tunes(PG_FUNCTION_ARGS)
{
    const CollectedCommand *command = (CollectedCommand *)PG_GETARG_POINTER(0);
    ListCell *cell;

    if (command->type != SCT_AlterTable ||
        get_rel_relkind(command->d.alterTable.objectId) != RELKIND_RELATION)
        PG_RETURN_BOOL(false);
    foreach (cell, command->d.alterTable.subcmds) {
        if (!is_tuning(castNode(AlterTableCmd, ((CollectedATSubcmd *)lfirst(cell))->parsetree)))
            PG_RETURN_BOOL(false);
    }
    PG_RETURN_BOOL(true);
}
