/* search_notes: sends the request FIND, for the phones' notes that best match some keywords. */
#include "pg/crowd/questions/coordinator.h"

#include "catalog/pg_type.h"
#include "funcapi.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/tuplestore.h"

#include "core/wire/bodies.h"
#include "pg/common/backend.h"
#include "pg/common/geometry.h"
#include "pg/crowd/rights.h"
#include "unicode/fold.h"

#define DEFAULT_RADIUS 500

enum {
    ARG_CROWD,
    ARG_KEYWORDS,
    ARG_K,
    ARG_NEAR,
    ARG_RADIUS,
    ARG_ALPHA,
    ARG_POPULAR,
    ARG_REQUIRE_ALL
};

/* The best notes so far. Replies are merged as they come, so memory does not grow with a crowd. */
typedef struct {
    const SmtNoteQuery *query;
    size_t count;
    /* The best notes in ranked order, followed by room for the notes of one more reply. */
    SmtNoteHit hits[2 * SMT_MAX_REPLY_NOTES];
} NoteResults;

static bool accept_notes(SmtConversation *conversation, SmtRosterEntry *phone,
                         const SmtMessage *reply)
{
    NoteResults *results = conversation->result;
    SmtHost host = smt_pg_host(CurrentMemoryContext);
    SmtNoteHit *hits = results->hits;
    size_t count;

    if (reply->verb != SMT_VERB_NOTES ||
        !smt_parse_note_hits(&host, smt_fold, results->query, reply->body, reply->body_size,
                             hits + results->count, &count))
        return false;
    if (count == 0)
        return true;

    const char *author = smt_public_name(phone);
    count += results->count;
    for (SmtNoteHit *hit = hits + results->count; hit < hits + count; hit++) {
        hit->note.text = pstrdup(hit->note.text);
        hit->note.keywords = pstrdup(hit->note.keywords);
        hit->author = author;
    }
    smt_check(&host, smt_choose_notes(&host, results->query, hits, count, &results->count));
    for (SmtNoteHit *hit = hits + results->count; hit < hits + count; hit++) {
        pfree(unconstify(char *, hit->note.text));
        pfree(unconstify(char *, hit->note.keywords));
    }
    return true;
}

static const SmtQuestionKind notes_question = {
    .accept_reply = accept_notes,
    .partial_hint = "Only the phones that answered are searched.",
    .require_all_hint = "Without require_all, the phones that answered are searched.",
};

/* Joins the keywords with commas. A NULL keyword is skipped, as an empty one is. */
static const char *keyword_line(FunctionCallInfo fcinfo)
{
    ArrayIterator keywords = array_create_iterator(PG_GETARG_ARRAYTYPE_P(ARG_KEYWORDS), 0, NULL);
    StringInfo line = makeStringInfo();
    Datum keyword;

    for (bool is_null; array_iterate(keywords, &keyword, &is_null);) {
        CHECK_FOR_INTERRUPTS();
        if (is_null)
            continue;

        const text *word = DatumGetTextPP(keyword);
        appendBinaryStringInfo(line, VARDATA_ANY(word), VARSIZE_ANY_EXHDR(word));
        appendStringInfoChar(line, ',');
    }
    return pg_server_to_any(line->data, line->len, PG_UTF8);
}

static void read_query(FunctionCallInfo fcinfo, SmtPostgis *postgis, SmtNoteQuery *query)
{
    SmtHost host = smt_pg_host(CurrentMemoryContext);

    smt_refuse_null(fcinfo, ARG_K, "k");
    *query = (SmtNoteQuery){.k = PG_GETARG_INT32(ARG_K),
                            .popular = PG_ARGISNULL(ARG_POPULAR) ? 0 : PG_GETARG_INT32(ARG_POPULAR),
                            .alpha = PG_ARGISNULL(ARG_ALPHA) ? 0 : PG_GETARG_FLOAT8(ARG_ALPHA),
                            .has_place = !PG_ARGISNULL(ARG_NEAR),
                            .radius = PG_ARGISNULL(ARG_RADIUS) ? DEFAULT_RADIUS
                                                               : PG_GETARG_FLOAT8(ARG_RADIUS)};
    smt_check(&host,
              (!query->has_place ||
               smt_try_point(postgis, &host, PG_GETARG_DATUM(ARG_NEAR), &query->place)) &&
                  smt_check_note_query(&host, query) &&
                  smt_parse_keywords(&host, smt_fold, keyword_line(fcinfo), &query->keywords));
}

static Datum keyword_array(const char *line)
{
    Datum keywords[SMT_MAX_KEYWORDS];
    int count = 0;

    for (size_t size; *(line += strspn(line, SMT_KEYWORD_SEPARATOR)); line += size) {
        size = strcspn(line, ",");
        keywords[count++] = CStringGetTextDatum(smt_from_utf8_lossy(pnstrdup(line, size)));
    }
    return PointerGetDatum(construct_array(keywords, count, TEXTOID, -1, false, TYPALIGN_INT));
}

PG_FUNCTION_INFO_V1(crowd_search_notes);
Datum crowd_search_notes(PG_FUNCTION_ARGS)
{
    ReturnSetInfo *result = (ReturnSetInfo *)fcinfo->resultinfo;
    SmtNoteQuery query;

    InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
    if (PG_ARGISNULL(ARG_CROWD) || PG_ARGISNULL(ARG_KEYWORDS))
        return 0;

    SmtCrowd crowd = smt_crowd_argument(fcinfo, SMT_RIGHT_NOTES);
    SmtPostgis *postgis = smt_call_site(fcinfo, sizeof *postgis);
    smt_find_postgis_by_argument(postgis, fcinfo, ARG_NEAR);
    read_query(fcinfo, postgis, &query);

    NoteResults *results = palloc0(sizeof *results);
    SmtConversation *conversation = smt_new_conversation(&crowd, &notes_question, results);
    results->query = &query;
    conversation->request.verb = SMT_VERB_FIND;
    smt_put_note_query(&conversation->body, &query);
    smt_poll_crowd(conversation, !PG_ARGISNULL(ARG_REQUIRE_ALL) && PG_GETARG_BOOL(ARG_REQUIRE_ALL));

    for (int rank = 1; rank <= results->count; rank++) {
        const SmtNoteHit *hit = &results->hits[rank - 1];
        const SmtNote *note = &hit->note;
        int tier = rank <= query.k ? 1 : 2;
        Datum values[] = {
            Int32GetDatum(rank),
            hit->author ? CStringGetTextDatum(hit->author) : 0,
            CStringGetTextDatum(smt_from_utf8_lossy(note->text)),
            keyword_array(note->keywords),
            Float8GetDatum(smt_angle(hit->overlap, query.keywords.count)),
            Int32GetDatum(tier),
            Float8GetDatum(hit->popularity),
            note->has_place ? smt_point_geometry(postgis, &note->place) : 0,
            DateADTGetDatum((DateADT)note->day + UNIX_EPOCH_JDATE - POSTGRES_EPOCH_JDATE),
            Float8GetDatum(smt_turnout_share(conversation->turnout))};
        bool nulls[lengthof(values)] = {[1] = !hit->author, [6] = tier == 1, !note->has_place};

        tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
    }
    return 0;
}
