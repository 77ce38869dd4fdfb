/* Making a running Mosquitto take up the changes in its folder. */
#ifndef SMT_RELOAD_H
#define SMT_RELOAD_H

#include "broker/folder.h"

/* Returns once it has the new logins. That it is not running is no failure. */
bool smt_reload_broker(const SmtFolder *folder, bool *is_running);

#endif
