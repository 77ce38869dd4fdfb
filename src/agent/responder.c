#include "agent/responder.h"

#include "agent/clock.h"
#include "core/lcss/match.h"
#include "core/lcss/score.h"

#define MAX_QUESTIONS 256
#define MAX_REMEMBERED_BYTES (2 << 20)

/* Longer than anyone waits, and short enough to keep the connection alive. */
#define MAX_WORK_MS 20000

/* What has been worked out for a query. */
enum {
    HAS_UPPER = 1,
    HAS_LOWER = 2,
    HAS_LENGTH = 4,
    HAS_PART = 8
};

typedef struct {
    char id[SMT_QUERY_ID_SIZE + 1];
    unsigned known;
    bool failed;
    SmtReason reason;
    uint32_t lower; /* both are the length once that is known */
    uint32_t upper;

    /* The request's body while there is more to work out, and then the matched part. */
    SmtBuffer bytes;
} Question;

typedef struct {
    int64_t deadline;
    unsigned checks;
} Budget;

static Question *questions(const SmtResponder *responder)
{
    return (Question *)responder->questions.data;
}

static size_t question_count(const SmtResponder *responder)
{
    return responder->questions.size / sizeof(Question);
}

SmtResponder smt_new_responder(SmtHost *host, SmtPolicy policy, SmtBuffer history, SmtStore *store)
{
    return (SmtResponder){host, policy, history, store, {.host = host}};
}

void smt_responder_free(SmtResponder *responder)
{
    for (size_t i = 0; i < question_count(responder); i++)
        smt_buffer_free(&questions(responder)[i].bytes);
    smt_buffer_free(&responder->questions);
    smt_buffer_free(&responder->history);
}

static bool is_spent(SmtHost *host)
{
    Budget *budget = host->context;

    return ++budget->checks % 64 == 0 && smt_clock() > budget->deadline;
}

/* All that this phone could still be asked. */
static unsigned everything(const SmtResponder *responder)
{
    return HAS_UPPER | HAS_LOWER | HAS_LENGTH | (responder->policy.allow_retrieve ? HAS_PART : 0U);
}

static bool measure(SmtMatcher *matcher, SmtTrace *trace, unsigned wanted, Question *question)
{
    if (wanted & HAS_PART) {
        SmtMatch match;

        if (!smt_match(matcher, trace, &match))
            return false;
        question->lower = question->upper = match.length;
        smt_buffer_free(&question->bytes);
        smt_put_bytes(&question->bytes, match.part.data, match.part.size);
        smt_buffer_free(&match.part);
    } else if (wanted & HAS_LENGTH) {
        if (!smt_score(matcher, trace, &question->upper))
            return false;
        question->lower = question->upper;
    } else if (!smt_bounds(matcher, trace, wanted & HAS_LOWER ? &question->lower : NULL,
                           &question->upper)) {
        return false;
    }

    question->known |= wanted;
    if (question->lower == question->upper)
        question->known |= HAS_UPPER | HAS_LOWER | HAS_LENGTH;
    if (question->upper == 0) {
        question->known |= HAS_PART;
        smt_buffer_free(&question->bytes);
    }
    return !question->bytes.failed;
}

static void work_out(SmtResponder *responder, Question *question, unsigned wanted)
{
    if (question->failed || (question->known & wanted) == wanted)
        return;

    Budget budget = {.deadline = smt_clock() + MAX_WORK_MS};
    SmtHost host = smt_heap_host();
    SmtMatcher matcher = {0};
    SmtQuery query;
    SmtTrace trace;
    host.cancelled = is_spent;
    host.context = &budget;

    bool parsed = smt_parse_request_body(&host, question->bytes.data, question->bytes.size, &query);
    question->failed =
        !parsed || !smt_matcher_init(&matcher, &query, smt_kernel(0)) ||
        !smt_trace_open(&trace, &host, responder->history.data, responder->history.size) ||
        !measure(&matcher, &trace, wanted, question);
    question->reason = parsed ? SMT_FAILED : SMT_BAD_REQUEST;
    smt_matcher_free(&matcher);
    smt_query_free(&query);

    if (host.status == SMT_ERROR_CANCELLED)
        smt_set_error(responder->host, host.status, NULL, "it took over %d s", MAX_WORK_MS / 1000);
    else if (host.status != SMT_OK)
        smt_set_error(responder->host, host.status, NULL, "%s", host.message);
    if (question->failed || (question->known & HAS_LENGTH && !responder->policy.allow_retrieve))
        smt_buffer_free(&question->bytes);
}

/*
 * Every round of a query is answered from the history as of its first message. So before a newer
 * history replaces that one, all that could still be asked of it is worked out.
 */
static bool catch_up(SmtResponder *responder)
{
    bool changed = false;

    if (responder->store && !smt_store_changed(responder->store, &changed))
        return false;
    if (!changed)
        return true;
    for (size_t i = 0; i < question_count(responder); i++)
        work_out(responder, &questions(responder)[i], everything(responder));

    /* Two histories would double the phone's memory. If the load fails, the next query retries. */
    smt_buffer_free(&responder->history);
    return smt_store_load(responder->store, &responder->history);
}

static void make_room(SmtResponder *responder, size_t size)
{
    size_t count = question_count(responder);
    size_t kept = 0;

    for (; kept < count && kept < MAX_QUESTIONS - 1; kept++) {
        size += questions(responder)[count - 1 - kept].bytes.size;
        if (size > MAX_REMEMBERED_BYTES)
            break;
    }
    if (kept == count)
        return;
    for (size_t i = 0; i < count - kept; i++)
        smt_buffer_free(&questions(responder)[i].bytes);
    responder->questions.size = kept * sizeof(Question);
    memmove(questions(responder), questions(responder) + count - kept, responder->questions.size);
}

static Question *remember(SmtResponder *responder, const SmtMessage *request)
{
    Question question = {.bytes = {.host = responder->host}};

    if (!catch_up(responder))
        return NULL;
    make_room(responder, request->body_size);
    memcpy(question.id, request->query_id, sizeof question.id);
    smt_put_bytes(&question.bytes, request->body, request->body_size);
    if (!question.bytes.failed)
        smt_put_bytes(&responder->questions, &question, sizeof question);
    if (question.bytes.failed || responder->questions.failed) {
        smt_buffer_free(&question.bytes);
        responder->questions.failed = false;
        return NULL;
    }
    return &questions(responder)[question_count(responder) - 1];
}

static Question *recall(const SmtResponder *responder, const char *id)
{
    for (size_t i = question_count(responder); i > 0; i--) {
        if (strcmp(questions(responder)[i - 1].id, id) == 0)
            return &questions(responder)[i - 1];
    }
    return NULL;
}

static void answer(SmtResponder *responder, Question *question, SmtVerb verb, SmtMessage *reply)
{
    static const struct {
        unsigned wanted;
        SmtVerb reply;
    } forms[] = {[SMT_UB] = {HAS_UPPER, SMT_BOUNDS},
                 [SMT_UB_LB] = {HAS_UPPER | HAS_LOWER, SMT_BOUNDS},
                 [SMT_LCSS] = {HAS_LENGTH, SMT_VAL},
                 [SMT_RETR] = {HAS_PART, SMT_TRAJ}};

    work_out(responder, question, forms[verb].wanted);
    if (question->failed) {
        reply->reason = question->reason;
        return;
    }
    reply->verb = forms[verb].reply;
    reply->upper = question->upper;
    reply->lower = verb == SMT_UB ? 0 : question->lower;
    if (verb == SMT_RETR) {
        reply->body = question->bytes.data;
        reply->body_size = question->bytes.size;
    }
}

bool smt_respond(SmtResponder *responder, const void *bytes, size_t size, SmtMessage *reply)
{
    SmtMessage request;

    responder->host->status = SMT_OK;
    if (!smt_parse_message(bytes, size, &request) || request.verb < SMT_UB ||
        request.verb > SMT_RETR)
        return false;
    *reply = (SmtMessage){.verb = SMT_ERR, .reason = SMT_UNKNOWN_QUERY};
    memcpy(reply->query_id, request.query_id, sizeof reply->query_id);
    if (request.verb == SMT_RETR && !responder->policy.allow_retrieve) {
        reply->reason = SMT_DENIED;
        return true;
    }

    Question *question = recall(responder, request.query_id);
    if (!question && request.verb != SMT_RETR && request.body_size > 0) {
        question = remember(responder, &request);
        reply->reason = SMT_FAILED;
    }
    if (question)
        answer(responder, question, request.verb, reply);
    return true;
}
