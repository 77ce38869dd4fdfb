/*
 * Top-K over a table. Each row is bounded as it comes, and waits in a batch only if it may still
 * rank. A full batch goes through the core's algorithm, as a crowd would, and its winners raise
 * the bar for the rows to come. A large trace waits as its TOAST pointer.
 */
#include "pg/query_type.h"

#include "access/htup_details.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/typcache.h"

#include "core/lcss/score.h"
#include "core/topk/topk.h"
#include "pg/trace_type.h"

#define BATCH_ROWS 4096

enum {
    ARG_STATE,
    ARG_DEVICE,
    ARG_TRACE,
    ARG_QUERY,
    ARG_K,
    ARG_LAMBDA
};

typedef struct {
    SmtHost host;
    SmtGoal goal;
    Datum argument; /* the query as it was passed */
    SmtQuery query;
    SmtMatcher matcher;

    SmtTopK batch; /* each candidate owns a trace and a name */
    size_t batch_bytes;
    size_t *waiting_bytes; /* of all groups' batches, which share work_mem */

    SmtBuffer winners; /* SmtRanked, which own their names */
    size_t ranked;     /* this many at the front are distinct and in order */

    uint64 rows;
    uint64 exact_scores;
} Search;

static SmtRanked *winners(const Search *search)
{
    return (SmtRanked *)search->winners.data;
}

static size_t winner_count(const Search *search)
{
    return search->winners.size / sizeof(SmtRanked);
}

static Search *new_search(MemoryContext context, const SmtGoal *goal, Datum query)
{
    MemoryContext caller = MemoryContextSwitchTo(context);
    Search *search = palloc0(sizeof *search);

    search->host = smt_pg_host(context);
    search->goal = *goal;
    search->argument = datumCopy(smt_self_contained(query), false, -1);
    search->batch = smt_new_topk(&search->host, goal);
    search->winners.host = &search->host;
    MemoryContextSwitchTo(caller);
    return search;
}

/* The state in the first argument, which is made on the first call. */
static Search *search_for(FunctionCallInfo fcinfo, const SmtGoal *goal, Datum query)
{
    MemoryContext context;

    if (!AggCheckCallContext(fcinfo, &context))
        elog(ERROR, "top-K function called outside an aggregate");
    if (PG_ARGISNULL(ARG_STATE)) {
        Search *search = new_search(context, goal, query);

        search->waiting_bytes = smt_call_site(fcinfo, sizeof(size_t));
        smt_open_query(&search->query, &search->host, query);
        smt_check(&search->host,
                  smt_matcher_init(&search->matcher, &search->query, smt_chosen_kernel()));
        return search;
    }

    Search *search = (Search *)PG_GETARG_POINTER(ARG_STATE);
    if (goal->k != search->goal.k)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("k must be the same for all rows of a group, got %u and %u", search->goal.k,
                       goal->k),
                errhint("Add it to GROUP BY."));
    if (!datumIsEqual(search->argument, query, false, -1) &&
        !datum_image_eq(search->argument, query, false, -1))
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("the query must be the same for all rows of a group"),
                errhint("Add the route, or the query itself, to GROUP BY."));
    return search;
}

static SmtRanked copy_entry(Search *search, const SmtRanked *entry)
{
    char *device = MemoryContextAlloc(search->host.context, entry->device_size);

    memcpy(device, entry->device, entry->device_size);
    return (SmtRanked){device, entry->device_size, entry->length, NULL};
}

static void add_winner(Search *search, const SmtRanked *entry)
{
    SmtRanked copy = copy_entry(search, entry);

    smt_put_bytes(&search->winners, &copy, sizeof copy);
}

static void rank_winners(Search *search)
{
    search->ranked = winner_count(search);
    smt_check(&search->host,
              smt_rank(&search->host, winners(search), &search->ranked, search->goal.k));
    for (size_t i = search->ranked; i < winner_count(search); i++)
        pfree((void *)winners(search)[i].device);
    search->winners.size = search->ranked * sizeof(SmtRanked);
}

/* With a large k, ranking after every batch would take quadratic time. */
static void rank_when_due(Search *search)
{
    if (search->ranked < BATCH_ROWS || winner_count(search) >= 2 * search->ranked)
        rank_winners(search);
}

/* The entry to beat, once there are k. */
static const SmtRanked *bar(const Search *search)
{
    return search->ranked == search->goal.k ? &winners(search)[search->ranked - 1] : NULL;
}

static bool may_rank(const Search *search, const SmtRanked *entry)
{
    return entry->length > 0 && (!bar(search) || smt_ranked_compare(entry, bar(search)) < 0);
}

static void score_round(Search *search, SmtCandidate **round, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct varlena *value = round[i]->entry.owner;
        SmtTrace trace;
        uint32 length;

        smt_open_lazily(&trace, &search->host, PointerGetDatum(value));
        smt_check(&search->host, smt_score(&search->matcher, &trace, &length));
        smt_trace_close(&trace);
        smt_topk_report(&search->batch, round[i], length);
        MemoryContextReset(CurrentMemoryContext);
    }
    search->exact_scores += count;
}

static void run_batch(Search *search)
{
    SmtTopK *batch = &search->batch;
    SmtBuffer ranking = {.host = &search->host};
    MemoryContext scratch =
        AllocSetContextCreate(CurrentMemoryContext, "top-K row", ALLOCSET_DEFAULT_SIZES);
    MemoryContext caller = MemoryContextSwitchTo(scratch);
    SmtCandidate **round;
    size_t count;

    do {
        smt_check(&search->host, smt_topk_next(batch, &round, &count));
        score_round(search, round, count);
    } while (count > 0);
    MemoryContextSwitchTo(caller);
    MemoryContextDelete(scratch);

    smt_check(&search->host, smt_topk_result(batch, &ranking));
    for (size_t i = 0; i < ranking.size / sizeof(SmtRanked); i++)
        add_winner(search, (SmtRanked *)ranking.data + i);
    smt_buffer_free(&ranking);
    rank_when_due(search);

    for (size_t i = 0; i < batch->candidates.size / sizeof(SmtCandidate); i++) {
        const SmtRanked *entry = &((SmtCandidate *)batch->candidates.data)[i].entry;

        pfree((void *)entry->device);
        smt_free(&search->host, entry->owner);
    }
    smt_topk_free(batch);
    *batch = smt_new_topk(&search->host, &search->goal);
    *search->waiting_bytes -= search->batch_bytes;
    search->batch_bytes = 0;
    smt_matcher_release_scratch(&search->matcher);
}

/* False if the row cannot rank. Otherwise the entry's length is its lower bound. */
static bool bound_row(Search *search, Datum value, SmtRanked *entry, uint32 *upper)
{
    SmtMatcher *matcher = &search->matcher;
    SmtAlgorithm algorithm = search->goal.algorithm;
    SmtTrace trace;

    smt_open_lazily(&trace, &search->host, value);
    smt_check(&search->host, algorithm == SMT_ALL ? smt_score(matcher, &trace, upper)
                                                  : smt_bounds(matcher, &trace, NULL, upper));
    search->exact_scores += algorithm == SMT_ALL;
    entry->length = *upper;

    bool ranks = may_rank(search, entry);
    if (algorithm == SMT_ST)
        entry->length = 0;
    else if (algorithm == SMT_NIST && ranks)
        smt_check(&search->host, smt_bounds(matcher, &trace, &entry->length, upper));
    smt_trace_close(&trace);
    return ranks;
}

static void add_row(Search *search, text *device, Datum trace)
{
    SmtRanked entry = {VARDATA_ANY(device), VARSIZE_ANY_EXHDR(device)};
    uint32 upper;

    search->rows++;
    if (!bound_row(search, trace, &entry, &upper))
        return;
    entry = copy_entry(search, &entry);

    size_t bytes = entry.device_size + sizeof(SmtCandidate);
    if (entry.length < upper) {
        MemoryContext caller = MemoryContextSwitchTo(search->host.context);

        entry.owner = DatumGetPointer(datumCopy(smt_self_contained(trace), false, -1));
        bytes += GetMemoryChunkSpace(entry.owner);
        MemoryContextSwitchTo(caller);
    }
    smt_check(&search->host, smt_topk_add(&search->batch, &entry, upper));
    search->batch_bytes += bytes;
    *search->waiting_bytes += bytes;
    if (search->batch.candidates.size >= BATCH_ROWS * sizeof(SmtCandidate) ||
        *search->waiting_bytes >= (size_t)work_mem * 1024)
        run_batch(search);
}

static Datum step(FunctionCallInfo fcinfo, SmtAlgorithm algorithm)
{
    /* In a table a round costs nothing, so ST takes one score at a time. */
    SmtGoal goal = {algorithm, smt_count_argument(fcinfo, ARG_K, "k"), 1};

    if (PG_NARGS() > ARG_LAMBDA && !PG_ARGISNULL(ARG_LAMBDA))
        goal.lambda = smt_count_argument(fcinfo, ARG_LAMBDA, "lambda");
    if (PG_ARGISNULL(ARG_QUERY)) {
        fcinfo->isnull = PG_ARGISNULL(ARG_STATE);
        return PG_GETARG_DATUM(ARG_STATE);
    }

    Search *search = search_for(fcinfo, &goal, PG_GETARG_DATUM(ARG_QUERY));
    if (!PG_ARGISNULL(ARG_DEVICE) && !PG_ARGISNULL(ARG_TRACE))
        add_row(search, PG_GETARG_TEXT_PP(ARG_DEVICE), PG_GETARG_DATUM(ARG_TRACE));
    PG_RETURN_POINTER(search);
}

PG_FUNCTION_INFO_V1(topk_st_step);
Datum topk_st_step(PG_FUNCTION_ARGS)
{
    return step(fcinfo, SMT_ST);
}

PG_FUNCTION_INFO_V1(topk_nist_step);
Datum topk_nist_step(PG_FUNCTION_ARGS)
{
    return step(fcinfo, SMT_NIST);
}

PG_FUNCTION_INFO_V1(topk_all_step);
Datum topk_all_step(PG_FUNCTION_ARGS)
{
    return step(fcinfo, SMT_ALL);
}

/* More rows may follow, as in a window function. */
static Search *settled_search(FunctionCallInfo fcinfo)
{
    Search *search = (Search *)PG_GETARG_POINTER(ARG_STATE);

    run_batch(search);
    rank_winners(search);
    return search;
}

PG_FUNCTION_INFO_V1(topk_serial);
Datum topk_serial(PG_FUNCTION_ARGS)
{
    Search *search = settled_search(fcinfo);
    SmtHost host = smt_pg_host(CurrentMemoryContext);
    SmtBuffer bytes = {.host = &host};
    struct varlena *query = PG_DETOAST_DATUM(search->argument);

    smt_put_varint(&bytes, search->goal.k);
    smt_put_varint(&bytes, search->rows);
    smt_put_varint(&bytes, search->exact_scores);
    smt_put_varint(&bytes, VARSIZE(query) - VARHDRSZ);
    smt_put_bytes(&bytes, VARDATA(query), VARSIZE(query) - VARHDRSZ);
    for (size_t i = 0; i < search->ranked; i++) {
        smt_put_varint(&bytes, winners(search)[i].length);
        smt_put_varint(&bytes, winners(search)[i].device_size);
        smt_put_bytes(&bytes, winners(search)[i].device, winners(search)[i].device_size);
    }
    PG_RETURN_BYTEA_P(smt_varlena(&bytes));
}

PG_FUNCTION_INFO_V1(topk_deserial);
Datum topk_deserial(PG_FUNCTION_ARGS)
{
    bytea *bytes = PG_GETARG_BYTEA_PP(0);
    SmtReader reader = smt_reader(VARDATA_ANY(bytes), VARSIZE_ANY_EXHDR(bytes));
    SmtGoal goal = {.k = (uint32)smt_get_varint(&reader)};
    uint64 rows = smt_get_varint(&reader);
    uint64 exact_scores = smt_get_varint(&reader);
    SmtBuffer query = {.size = smt_get_varint(&reader)};

    query.data = (uint8_t *)smt_get_bytes(&reader, query.size);

    Search *search = new_search(CurrentMemoryContext, &goal, PointerGetDatum(smt_varlena(&query)));
    search->rows = rows;
    search->exact_scores = exact_scores;
    while (reader.at < reader.end) {
        SmtRanked entry = {.length = (uint32)smt_get_varint(&reader)};

        entry.device_size = (uint32)smt_get_varint(&reader);
        entry.device = (const char *)smt_get_bytes(&reader, entry.device_size);
        add_winner(search, &entry);
    }
    PG_RETURN_POINTER(search);
}

PG_FUNCTION_INFO_V1(topk_combine);
Datum topk_combine(PG_FUNCTION_ARGS)
{
    if (PG_ARGISNULL(1)) {
        fcinfo->isnull = PG_ARGISNULL(ARG_STATE);
        return PG_GETARG_DATUM(ARG_STATE);
    }

    const Search *other = (Search *)PG_GETARG_POINTER(1);
    Search *search = search_for(fcinfo, &other->goal, other->argument);
    for (size_t i = 0; i < winner_count(other); i++)
        add_winner(search, &winners(other)[i]);
    search->rows += other->rows;
    search->exact_scores += other->exact_scores;
    rank_when_due(search);
    PG_RETURN_POINTER(search);
}

PG_FUNCTION_INFO_V1(topk_final);
Datum topk_final(PG_FUNCTION_ARGS)
{
    Search *search = settled_search(fcinfo);
    Oid row_type = get_element_type(get_func_rettype(fcinfo->flinfo->fn_oid));
    TupleDesc columns = lookup_rowtype_tupdesc_copy(row_type, -1);
    ArrayBuildState *array = initArrayResult(row_type, CurrentMemoryContext, false);

    for (size_t i = 0; i < search->ranked; i++) {
        const SmtRanked *entry = &winners(search)[i];
        Datum values[] = {
            PointerGetDatum(cstring_to_text_with_len(entry->device, (int)entry->device_size)),
            smt_score_datum(entry->length, search->matcher.rows)};
        bool nulls[] = {false, false};

        accumArrayResult(array, HeapTupleGetDatum(heap_form_tuple(columns, values, nulls)), false,
                         row_type, CurrentMemoryContext);
        CHECK_FOR_INTERRUPTS();
    }
    elog(DEBUG1, "top-K took " UINT64_FORMAT " exact scores for " UINT64_FORMAT " rows",
         search->exact_scores, search->rows);
    return makeArrayResult(array, CurrentMemoryContext);
}
