/* Decides who may ask a crowd what. The login for every connection to a broker comes from here. */
#ifndef SMT_RIGHTS_H
#define SMT_RIGHTS_H

#include "pg/crowd/options.h"

typedef enum {
    SMT_RIGHT_LOGIN, /* only to connect to the broker, for a worker that asks phones nothing */
    SMT_RIGHT_COUNTS,
    SMT_RIGHT_NOTES,
    SMT_RIGHT_SCORES /* scores, and anything else that names a device */
} SmtRight;

/*
 * Returns a crowd's options with the login to use. Raises an error unless the user has the right.
 */
SmtCrowd smt_open_crowd(Oid server, Oid user, SmtRight right);

/* Returns a crowd's options without a login, if the current user may have its counts. */
SmtCrowd smt_crowd_for_status(const char *name);

/* Opens the crowd that a function's first argument names, for the current user. */
SmtCrowd smt_crowd_argument(FunctionCallInfo fcinfo, SmtRight right);

#endif
