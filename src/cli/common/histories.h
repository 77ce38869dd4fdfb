/* Loads the user's files as one history for each device, of GPS fixes or of Wi-Fi scans. */
#ifndef SMT_CLI_COMMON_HISTORIES_H
#define SMT_CLI_COMMON_HISTORIES_H

#include "agent/store/store.h"
#include "formats/reading.h"

typedef struct {
    char *device;    /* the device's name: any bytes, but not empty */
    SmtBuffer trace; /* a GPS history's stored trace, split into trips at SMT_DEFAULT_MAX_GAP */
    SmtSignalArray signals; /* a Wi-Fi history's signals, sorted into scans */
} SmtHistory;

typedef struct {
    SmtHost *host;
    SmtHistory *items; /* sorted by device with strcmp */
    size_t count;
    uint64_t sample_count; /* the fixes or scans of all devices together */
} SmtHistories;

/* What differs between loading GPS fixes and Wi-Fi scans. --wifi chooses between the two. */
typedef struct {
    const char *noun; /* "fix" or "scan" */
    const char *plural_suffix;

    /* Reads the paths, which end with NULL. A failure is printed, and leaves nothing to free. */
    bool (*load)(SmtHost *host, const SmtReadOptions *options, char *const *paths,
                 SmtHistories *histories);

    /* Adds a history in the caller's transaction, and counts the new fixes or scans. */
    bool (*add_to_store)(SmtStore *store, SmtHistory *history, size_t *added);

    /* Moves a history into the two empty buffers that a responder without a store answers from. */
    bool (*move_to_responder)(SmtHistory *history, SmtBuffer *trace, SmtBuffer *scans);
} SmtHistoryKind;

extern const SmtHistoryKind smt_gps_histories;
extern const SmtHistoryKind smt_wifi_histories;

#define SMT_WIFI_HELP                                                                              \
    "  --wifi                read CSV files of Wi-Fi scans, whose columns are time,\n"             \
    "                        bssid, dbm and optionally last_seen\n"

/*
 * Loads the Wi-Fi scans for one phone's store. Keeps only the given device, unless that is NULL.
 * All files that name no device make one history together.
 */
bool smt_load_phone_scans(SmtHost *host, const SmtReadOptions *options, char *const *paths,
                          const char *device, SmtHistories *histories);

void smt_histories_free(SmtHistories *histories);

#endif
