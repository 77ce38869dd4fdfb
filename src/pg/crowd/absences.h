/* Tells the caller of the phones that a result leaves out. */
#ifndef SMT_ABSENCES_H
#define SMT_ABSENCES_H

#include "pg/crowd/conversation.h"

/* A warning, or with require_all an error, unless there were phones and all of them answered. */
void smt_report_absences(const SmtConversation *conversation, bool require_all);

#endif
