#include "pg/prepared.h"

#include "pg/cache.h"
#include "pg/query_type.h"

typedef struct {
    SmtHost host;
    SmtQuery query;
    SmtMatcher matcher;
} Prepared;

SmtMatcher *smt_prepared_query(FunctionCallInfo fcinfo, int argument)
{
    SmtCache *cache = smt_call_site(fcinfo, sizeof *cache);

    smt_cache_start_key(cache, fcinfo);
    smt_cache_add_to_key(cache, fcinfo->args[argument], -1, false);

    SmtCached *cached = smt_cache_entry(cache, fcinfo);
    Prepared *prepared = cached->value;
    if (!prepared) {
        prepared = MemoryContextAlloc(cached->context, sizeof *prepared);
        prepared->host = smt_pg_host(cached->context);
        smt_open_query(&prepared->query, &prepared->host, PG_GETARG_DATUM(argument));
        smt_check(&prepared->host,
                  smt_matcher_init(&prepared->matcher, &prepared->query, smt_chosen_kernel()));
        cached->value = prepared;
    }
    prepared->host.status = SMT_OK;
    prepared->matcher.kernel = smt_chosen_kernel();
    return &prepared->matcher;
}
