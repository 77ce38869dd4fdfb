/*
 * The registry of workers in shared memory, with their states and counters. It works without
 * shared_preload_libraries.
 */
#ifndef SMT_PG_WORKERS_REGISTRY_H
#define SMT_PG_WORKERS_REGISTRY_H

#include "pg/compat.h"

#define SMT_KIND_SIZE 16

/* Each key has at most one worker. Keys are compared as bytes, so zero a key before filling it. */
typedef struct {
    Oid database;
    char kind[SMT_KIND_SIZE];
    NameData server;
} SmtWorkerKey;

typedef enum {
    SMT_WORKER_STOPPED,
    SMT_WORKER_CONNECTING,
    SMT_WORKER_RUNNING,
    SMT_WORKER_RETRYING,
    SMT_WORKER_BLOCKED
} SmtWorkerState;

typedef enum {
    SMT_COUNT_HANDLED,
    SMT_COUNT_REFUSED,
    SMT_COUNT_LATE,
    SMT_COUNT_ERRORS,
    SMT_COUNTER_COUNT
} SmtCounter;

/*
 * Signals a worker, by a flag in the registry, to reread its configuration before it stops. Returns
 * false if the worker is not running.
 */
bool smt_signal_worker(const SmtWorkerKey *key);

/*
 * Registers this process as the key's worker, until the process exits. If that worker is already
 * running, signals it and returns false.
 */
bool smt_claim_slot(const SmtWorkerKey *key);

/* Only a process that has claimed a slot may call the following functions. */

/* Returns whether this worker has been signalled since it last asked. */
bool smt_was_signalled(void);

/*
 * Releases this worker's slot in the registry, so that it can exit. If smt_signal_worker was called
 * for it meanwhile, keeps the slot and returns false, as it may have been turned on again.
 */
bool smt_release_slot(void);

/* Releases the slot even if the worker has been signalled, so that a successor can claim it. */
void smt_force_release_slot(void);

void smt_set_worker_state(SmtWorkerState state);
void smt_count(SmtCounter counter);
void smt_count_many(SmtCounter counter, int64 count);

/* Counts a refused message, and keeps its cause for the column workers.last_refusal. */
void smt_record_refusal(const char *cause);

/*
 * Counts an error and keeps its message. Returns whether the message differs from the previous one.
 */
bool smt_record_error(const char *message);

#endif
