#include "pg/workers/config.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xlog.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_database.h"
#include "catalog/pg_foreign_server.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_shdepend.h"
#include "catalog/pg_type.h"
#include "catalog/pg_user_mapping.h"
#include "commands/extension.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/catcache.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "pg/common/sql.h"

enum {
    COLUMN_KIND,
    COLUMN_CROWD,
    COLUMN_ROLE,
    COLUMN_SETTINGS
};

/* Anybody could create a table of that name, so it must belong to the extension. */
static bool has_table(const char *name)
{
    Oid extension = get_extension_oid("smarttrace", true);
    Oid table = get_relname_relid(name, get_namespace_oid("smarttrace", true));

    return OidIsValid(extension) && getExtensionOfObject(RelationRelationId, table) == extension;
}

static SmtWorkerConfig *read_config(const SmtRows *rows, int row)
{
    SmtWorkerConfig *config = palloc0(sizeof *config);

    config->key.database = MyDatabaseId;
    strlcpy(config->key.kind, TextDatumGetCString(smt_cell(rows, row, COLUMN_KIND)), SMT_KIND_SIZE);
    config->key.server = *DatumGetName(smt_cell(rows, row, COLUMN_CROWD));
    config->role = *DatumGetName(smt_cell(rows, row, COLUMN_ROLE));
    config->settings = DatumGetJsonbPCopy(smt_cell(rows, row, COLUMN_SETTINGS));
    return config;
}

static List *read_configs(const char *statement, const SmtParameter *parameters)
{
    List *configs = NIL;

    PushActiveSnapshot(GetLatestSnapshot());

    SmtRows rows = smt_sql(statement, true, parameters);
    for (int row = 0; row < rows.count; row++)
        configs = lappend(configs, read_config(&rows, row));
    PopActiveSnapshot();
    return configs;
}

#define SELECT_CONFIGS "SELECT kind, crowd, role, settings FROM worker_store"

#define THIS_DATABASE                                                                              \
    SMT_PARAMETERS({INT8OID, Int64GetDatum((int64)GetSystemIdentifier())},                         \
                   {OIDOID, ObjectIdGetDatum(MyDatabaseId)})

List *smt_read_worker_configs(void)
{
    return has_table("worker_store") ? read_configs(SELECT_CONFIGS, NULL) : NIL;
}

List *smt_read_autostart_configs(void)
{
    if (!has_table("worker_home") ||
        !ConditionalLockRelationOid(smt_relation("worker_store"), AccessShareLock) ||
        !ConditionalLockRelationOid(smt_relation("worker_home"), AccessShareLock))
        return NIL;
    return read_configs(SELECT_CONFIGS ", worker_home WHERE (system, database) = ($1, $2)",
                        THIS_DATABASE);
}

void smt_enable_autostart(void)
{
    smt_sql("INSERT INTO worker_home VALUES ($1, $2) ON CONFLICT DO NOTHING", false, THIS_DATABASE);
}

static JsonbValue *find_setting(const SmtWorkerConfig *config, const char *name)
{
    return JB_ROOT_IS_OBJECT(config->settings)
               ? getKeyJsonValueFromContainer(&config->settings->root, name, (int)strlen(name),
                                              NULL)
               : NULL;
}

static List *add_string(List *strings, const JsonbValue *value)
{
    if (!value || value->type != jbvString)
        return strings;

    char *string = pnstrdup(value->val.string.val, value->val.string.len);
    return lappend(strings, pg_server_to_any(string, value->val.string.len, PG_UTF8));
}

List *smt_config_strings(const SmtWorkerConfig *config, const char *name)
{
    const JsonbValue *value = find_setting(config, name);
    List *strings = NIL;

    if (!value || value->type != jbvBinary || !JsonContainerIsArray(value->val.binary.data))
        return add_string(NIL, value);
    for (uint32 i = 0; i < JsonContainerSize(value->val.binary.data); i++)
        strings = add_string(strings, getIthJsonbValueFromContainer(value->val.binary.data, i));
    return strings;
}

int smt_config_number(const SmtWorkerConfig *config, const char *name)
{
    const JsonbValue *value = find_setting(config, name);
    int number =
        value && value->type == jbvNumeric
            ? DatumGetInt32(DirectFunctionCall1(numeric_int4, NumericGetDatum(value->val.numeric)))
            : 0;

    if (number < 1)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("the setting %s must be at least 1", name));
    return number;
}

/* Each check of a worker's role returns what is wrong with the role, or NULL. */
static const char *check_attributes(Oid role)
{
    HeapTuple tuple = SearchSysCacheCopy1(AUTHOID, ObjectIdGetDatum(role));

    if (!HeapTupleIsValid(tuple))
        return "has been dropped";

    const FormData_pg_authid *form = (FormData_pg_authid *)GETSTRUCT(tuple);
    if (form->rolsuper)
        return "is a superuser";
    if (role < FirstNormalObjectId)
        return "is predefined";
    if (form->rolcreaterole || form->rolcreatedb || form->rolreplication || form->rolbypassrls)
        return "has CREATEROLE, CREATEDB, REPLICATION or BYPASSRLS";
    return NULL;
}

static const char *check_memberships(Oid role)
{
    CatCList *memberships = SearchSysCacheList1(AUTHMEMMEMROLE, ObjectIdGetDatum(role));
    bool is_member = memberships->n_members > 0;

    ReleaseSysCacheList(memberships);
    return is_member ? "is a member of another role" : NULL;
}

static const char *check_dependency(const FormData_pg_shdepend *dependency)
{
    Oid catalog = dependency->classid;

    if (dependency->deptype == SHARED_DEPENDENCY_OWNER && catalog != UserMappingRelationId)
        return "owns objects";
    if (dependency->deptype == SHARED_DEPENDENCY_ACL && catalog != ForeignServerRelationId &&
        catalog != NamespaceRelationId && catalog != DatabaseRelationId)
        return "has been granted rights on other objects";
    return NULL;
}

static const char *check_objects(Oid role)
{
    Relation catalog = table_open(SharedDependRelationId, AccessShareLock);
    const char *problem = NULL;
    ScanKeyData keys[2];

    ScanKeyInit(&keys[0], Anum_pg_shdepend_refclassid, BTEqualStrategyNumber, F_OIDEQ,
                ObjectIdGetDatum(AuthIdRelationId));
    ScanKeyInit(&keys[1], Anum_pg_shdepend_refobjid, BTEqualStrategyNumber, F_OIDEQ,
                ObjectIdGetDatum(role));

    SysScanDesc scan =
        systable_beginscan(catalog, SharedDependReferenceIndexId, true, NULL, lengthof(keys), keys);
    for (HeapTuple tuple; !problem && HeapTupleIsValid(tuple = systable_getnext(scan));)
        problem = check_dependency((FormData_pg_shdepend *)GETSTRUCT(tuple));
    systable_endscan(scan);
    table_close(catalog, AccessShareLock);
    return problem;
}

Oid smt_worker_role(const char *name)
{
    static const char *(*const checks[])(Oid) = {check_attributes, check_memberships,
                                                 check_objects};
    Oid role = get_role_oid(name, false);

    for (size_t i = 0; i < lengthof(checks); i++) {
        const char *problem = checks[i](role);

        if (problem)
            ereport(
                ERROR, errcode(ERRCODE_INVALID_ROLE_SPECIFICATION),
                errmsg("a worker cannot run as role \"%s\", which %s", name, problem),
                errhint("A worker acts on messages from a broker, so give it a role of its own: "
                        "CREATE ROLE name NOLOGIN."));
    }
    return role;
}
