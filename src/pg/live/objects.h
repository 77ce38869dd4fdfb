/* Loads, locks and saves the live cache's objects, which are the rows of positions. */
#ifndef SMT_PG_LIVE_OBJECTS_H
#define SMT_PG_LIVE_OBJECTS_H

#include "pg/live/cache.h"

/* A large batch visits its objects in no order, and so would wait for memory at each. */
#define SMT_PREFETCH_DISTANCE 4

static inline void smt_prefetch_object(const SmtObject *object)
{
    for (size_t offset = 0; offset <= sizeof *object; offset += 64)
        __builtin_prefetch((const char *)object + offset);
}

/* All but smt_wait_for_object need the writers' lock, and the cache in use. */

/*
 * Brings the cached objects up to date at the start of a batch, and drops those that may be stale.
 */
void smt_catch_up_objects(SmtLiveCache *cache, SmtTable *positions, int64 now);

/*
 * Locks and loads an object, and returns NULL if another transaction has it. An object without a
 * row is protected by SMT_LOCK_NEW_OBJECTS until its row is written. That is taken if *may_create
 * is false, which is then set. The caller releases it, and must wait for no object meanwhile.
 */
SmtObject *smt_claim_object(SmtLiveCache *cache, SmtTable *positions, const char *name, int64 now,
                            bool *may_create);

/* Waits for the transaction that has an object. */
void smt_wait_for_object(SmtTable *positions, const char *name);

/* Untracks an object that has a fix. Its row is deleted when the objects are saved. */
void smt_drop_object(SmtLiveCache *cache, SmtObject *object, int64 now);

/* Writes the objects that have changed. */
void smt_save_objects(SmtLiveCache *cache, SmtTable *positions);

/*
 * Writes the engine's clock to live_clock if it is later than the stored one. Backends otherwise
 * take the clock from the newest position, which lags after advance_clock or an untrack.
 */
void smt_save_clock(const SmtLiveCache *cache);

#endif
