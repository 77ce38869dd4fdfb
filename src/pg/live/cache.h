/*
 * The live cache is this backend's copy of the watches and objects, held in an SmtEngine. It keeps
 * these invariants:
 *
 * - The tables are the truth. The cache can be discarded at any time and rebuilt from them, so
 *   crashes, dumps and standbys need no code.
 * - The fences are an image, which backends share if it is large, and the few changes since. Before
 *   the cache is used, it reads the log's new entries, and the watches that they name.
 * - While there are only fences, writers share the writers' lock and lock their objects' rows. An
 *   object is read when its fix arrives, and is trusted only for as long as its row is locked.
 * - A continuous query relates objects to each other. While one exists, each writer takes the
 *   writers' lock exclusively, the cache holds every object, and a writer first reads the rows
 *   with a newer version, and the objects that the log names as untracked.
 * - After a rollback, the watches and objects that it undid are read again. All objects are read
 *   again if an error interrupted the engine, and all watches if it interrupted their reading.
 *
 * cache.c keeps the watches and follows transactions. objects.c loads and saves the objects.
 */
#ifndef SMT_PG_LIVE_CACHE_H
#define SMT_PG_LIVE_CACHE_H

#include "pg/live/log.h"
#include "pg/live/watch_rows.h"

#include "datatype/timestamp.h"

/* What the objects were like when a subtransaction first wrote any. */
typedef struct {
    SubTransactionId subtransaction;
    size_t written; /* how many items SmtLiveCache.written had */
    int64 clock;
    int64 latest_time;
} SmtUndoMark;

typedef struct {
    SmtEngine engine;
    SmtHost host;
    SmtPostgis postgis;
    int64 cursor; /* the last entry of the log that was applied */

    /* The rest describes the objects. */
    bool is_current;        /* no lock has been released since they were brought up to date */
    bool is_changing;       /* an error now would leave them half changed */
    bool must_drop_objects; /* they may differ from the table in unknown ways */
    bool has_all_objects;
    bool is_broken;        /* the whole cache must be rebuilt */
    int64 version;         /* the highest positions.version that was read or written */
    bool has_own_version;  /* this backend has taken a new version since it took the lock */
    int64 latest_time;     /* the newest fix's time, which the clock follows but not past now */
    size_t untracked;      /* an upper bound on the untracked objects that are still cached */
    Oid positions_file;    /* positions' relfilenode; if it changes, cached TIDs are invalid */
    SmtObjectArray tagged; /* the objects whose tag holds the TID of their row */
    SmtObjectArray stale;  /* the objects that other backends have untracked */

    /* These undo a rollback's work while the cache holds every object. */
    SmtObjectArray written; /* the objects that were saved, once for each batch */
    SMT_ARRAY(SmtUndoMark) marks;
    SmtUndoMark undo;       /* the mark to go back to, if its subtransaction is valid */
    bool drops_on_rollback; /* rows that this transaction wrote have been read without a mark */
    bool has_written;       /* this transaction has begun a write batch */
} SmtLiveCache;

/*
 * Takes the writers' lock until the transaction ends. It is exclusive if that is asked for, if a
 * continuous query exists, or if events are published, since subscribers need them in commit order.
 */
void smt_lock_writers(bool exclusively);

/* Registers the callbacks that handle commits and rollbacks. Call this before writing anything. */
void smt_follow_transactions(void);

/*
 * Returns the cache, with the latest committed watches. The cache is in use until smt_release_cache
 * or a rollback, and using it again meanwhile is an error.
 */
SmtLiveCache *smt_use_cache(void);
void smt_release_cache(void);

/* Builds the cache if there is none. Call this before locking, so that no writer waits for that. */
void smt_warm_cache(void);

/*
 * Returns the engine for matching fences only, without taking a lock. The watches are brought up
 * to date once per statement, whose start time the caller keeps in *statement.
 */
SmtEngine *smt_refresh_fence_cache(TimestampTz *statement);

#endif
