/* What import and fleet do with --wifi. */
#ifndef SMT_CLI_WIFI_H
#define SMT_CLI_WIFI_H

#include "agent/responder.h"
#include "cli/histories.h"

#define SMT_WIFI_HELP                                                                              \
    "  --wifi                the files are CSV of Wi-Fi scans: a time, bssid and dbm\n"            \
    "                        in each row, and last_seen if it is known\n"

/* Gives the exit status. The device may be NULL. */
int smt_import_scans(SmtHost *host, const SmtReadOptions *options, char *const *paths,
                     const char *store_path, const char *device);

/* As smt_load_histories, but each trace is a sorted array of SmtSignal, and scans are counted. */
bool smt_load_scans(SmtHost *host, const SmtReadOptions *options, char *const *paths,
                    SmtHistories *histories);

/* For a phone that has only these signals, which are freed. Without a policy it has no store. */
bool smt_respond_from_scans(SmtResponder *responder, const SmtPolicy *policy, SmtBuffer *signals);

#endif
