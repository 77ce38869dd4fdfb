#include "pg/crowd/questions/load.h"

#include "pg/crowd/questions/coordinator.h"

typedef struct {
    SmtLoad *loads;
    uint32 stretch_count;
} Sums;

static bool accept_flags(SmtConversation *conversation, SmtRosterEntry *phone,
                         const SmtMessage *reply)
{
    const Sums *sums = conversation->result;

    if (reply->verb != SMT_VERB_MARKS ||
        (reply->body_size > 0 && reply->body_size != sums->stretch_count))
        return false;
    smt_add_stretch_flags(sums->loads, reply->body, reply->body_size);
    return true;
}

static const SmtQuestionKind load_question = {
    .accept_reply = accept_flags,
    .partial_hint = "Only the phones that answered are counted.",
    .require_all_hint = "Without require_all, the phones that answered are counted.",
};

SmtTurnout smt_load_crowd(const SmtCrowd *crowd, const SmtQuery *query, const SmtCuts *cuts,
                          uint32 run, bool require_all, SmtLoad *loads, int *count_only)
{
    Sums sums = {loads, smt_stretch_count(cuts)};
    SmtConversation *conversation = smt_new_conversation(crowd, &load_question, &sums);

    conversation->request.verb = SMT_VERB_LOAD;
    conversation->request.count.length = run;
    smt_put_cuts(&conversation->body, cuts);
    smt_put_request_body(&conversation->body, query);
    smt_poll_crowd(conversation, require_all);
    *count_only = (int)conversation->denials[SMT_RULE_COUNTS_ONLY];
    return conversation->turnout;
}
