/* The phone's store: its id, its settings and its history, in the SQLite file of docs/store.md. */
#ifndef SMT_STORE_H
#define SMT_STORE_H

#include "core/geo/fix.h"

typedef struct SmtStore SmtStore;

typedef enum {
    SMT_STORE_EXISTING,
    SMT_STORE_CREATE /* unless it exists */
} SmtStoreMode;

/* The host must outlive the store, and takes the errors of every call on it. */
SmtStore *smt_store_open(SmtHost *host, const char *path, SmtStoreMode mode);

/* Drops what was not committed. Takes NULL. */
void smt_store_close(SmtStore *store);

/* Lower-case letters and digits, drawn at random when the store was made. */
const char *smt_store_device_id(const SmtStore *store);

/* *value is NULL if the key is not set, and otherwise the caller's to smt_free. */
bool smt_store_get(SmtStore *store, const char *key, char **value);

/* A value of NULL removes the key. */
bool smt_store_set(SmtStore *store, const char *key, const char *value);

/*
 * The changes between these two land together or not at all; a call that fails drops them all.
 * Other processes go on reading meanwhile, and their writes wait.
 */
bool smt_store_begin(SmtStore *store);
bool smt_store_commit(SmtStore *store);

/*
 * Merges one batch of fixes, in the order of smt_fix_compare, into the history, as
 * smt_merge_fixes does. Only between begin and commit.
 */
bool smt_store_add(SmtStore *store, const SmtFix *fixes, size_t count, size_t *added);

/* Records why a history of more than SMT_MAX_FIXES is refused, and is false. */
bool smt_refuse_full_store(SmtHost *host);

/* The whole history as one stored trace, cut at SMT_DEFAULT_MAX_GAP. The caller frees it. */
bool smt_store_load(SmtStore *store, SmtBuffer *trace);

/* Whether another connection has committed anything since the last load. Reads no history. */
bool smt_store_changed(SmtStore *store, bool *changed);

/*
 * Merges a batch into an array of SmtFix, both in order. Each fix ends up as many times as the
 * side with more copies had it: a batch keeps its own repeats, and adds nothing a second time.
 */
bool smt_merge_fixes(SmtBuffer *history, const SmtFix *batch, size_t count);

#endif
