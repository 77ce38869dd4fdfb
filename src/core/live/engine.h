/*
 * The live engine evaluates watches, which are fences and continuous queries, over a stream of
 * fixes, and reports each change as an event. See docs/guide/live.md. It keeps these invariants:
 *
 * - An object's state lists the watches that the object is in. So the caller stores only objects,
 *   and the answer of every watch can be restored from them.
 * - A fence needs only the object that moves. While a continuous query exists, the engine must hold
 *   every object.
 * - Work is done in steps: a fix, a removal, a new query, or the expiries of one instant. A step's
 *   events are sorted by kind, watch and object, so two engines with equal state give equal events.
 * - After a function has failed, the engine can only be freed.
 */
#ifndef SMT_ENGINE_H
#define SMT_ENGINE_H

#include "core/base/map.h"
#include "core/base/pool.h"
#include "core/live/fence_image.h"
#include "core/live/octree.h"

#define SMT_MAX_NEAREST 1000

typedef struct SmtMembership SmtMembership;
typedef struct SmtNearObject SmtNearObject;
typedef struct SmtTimer SmtTimer;

typedef SMT_ARRAY(SmtMembership) SmtMembershipArray;
typedef SMT_ARRAY(SmtNearObject) SmtNearObjectArray;

/*
 * A continuous query's options. A query with a shape selects the objects inside the shape. Any
 * other selects the objects within the radius of its focus, or the k nearest to its focus.
 */
typedef struct {
    const char *focus; /* the name of the object to follow, or NULL to stay at the centre */
    SmtFix centre;
    double radius;
    uint32_t k;
    int64_t max_age;
    bool counts; /* the query reports a count, and not each member */
} SmtQueryRules;

/* A period between two consecutive fixes of an object, from which buffered fixes may yet come. */
typedef struct {
    SmtFix from; /* its time is SMT_TIME_MIN in the gap before the object's first fix */
    SmtFix to;
} SmtGap;

#define SMT_MAX_GAPS 3

/* What arrivals.c remembers of an object, to tell what its next fixes mean. */
typedef struct {
    SmtGap gaps[SMT_MAX_GAPS];
    uint8_t gap_count;

    bool has_suspect;
    SmtFix suspect; /* a fix that jumped, and waits for the next to confirm it */

    /*
     * Fixes from the future had these first and last times, until a true one came. Or both are 0.
     */
    int64_t distrusted[2];

    /* These describe the gap that buffered fixes are filling, as of the latest of them. */
    bool is_filling;
    bool is_active;      /* a buffered fix has come since the latest new one */
    bool is_nearly_full; /* few more are expected; this is not stored */
    SmtGap rest;
    SmtMembershipArray visits;
} SmtArrivals;

typedef struct {
    SmtOctreeEntry entry;
    bool has_fix;
    bool is_changed;
    SmtFix fix;
    /*
     * When to check whether the object has outlived a query's max_age. It may be early, never late.
     */
    int64_t due;
    SmtMembershipArray memberships; /* the object's state in each watch, sorted by watch id */
    /* The first of the queries that are centred on this object. */
    SmtContinuousQuery *followers;
    SmtArrivals recent;
    uint64_t tag; /* this and listed_at are free for the caller's use */
    size_t listed_at;
    char name[];
} SmtObject;

typedef SMT_ARRAY(SmtObject *) SmtObjectArray;

/* The events of one step are sorted in the order of this enum. */
typedef enum {
    SMT_LEAVE,
    SMT_CROSS,
    SMT_ENTER,
    SMT_DWELL,
    SMT_COUNT_CHANGE,
    SMT_LATE_LEAVE,
    SMT_LATE_ENTER,
    SMT_LATE_DWELL
} SmtEventKind;

typedef struct {
    SmtEventKind kind;
    uint32_t count;          /* the new count, for SMT_COUNT_CHANGE */
    const SmtObject *object; /* NULL for SMT_COUNT_CHANGE */
    const SmtWatch *watch;
    SmtFix fix; /* the event's time, and the object's position at that time */
} SmtLiveEvent;

typedef struct {
    SmtHost *host;
    uint64_t seed;
    bool failed;
    int64_t clock; /* the time against which max_age is measured */
    size_t query_count;

    /*
     * The engine's output: the events, and the objects whose state must be stored. Both hold
     * pointers, so before the caller removes a watch or clears the objects, it must empty the
     * events and call smt_mark_saved.
     */
    SMT_ARRAY(SmtLiveEvent) events;
    SmtObjectArray changed;

    SmtFenceImage image;
    SmtMap hidden; /* the fences of the image that have been removed */

    SmtPool pool; /* the memory of the other watches */
    SmtMap watches;
    SmtMap objects;
    SmtGrid fences;
    SmtGrid crossable; /* the fences that report crossings */
    SmtGrid regions;   /* the bounding boxes of the continuous queries */
    SmtOctree octree;
    SMT_ARRAY(SmtTimer) timers;
    SMT_ARRAY(SmtContinuousQuery *) dirty; /* the queries to revisit when the step ends */
    SmtPointerArray found;
    SmtNearObjectArray ranked;
} SmtEngine;

void smt_engine_init(SmtEngine *engine, SmtHost *host, uint64_t seed);
void smt_engine_free(SmtEngine *engine);

/* Replaces all fences with those of an image, whose bytes must last until it is replaced. */
bool smt_set_fence_image(SmtEngine *engine, SmtFenceImage image);

/* An id must not be reused, except to change a fence by removing it and adding it again. */
bool smt_add_fence(SmtEngine *engine, int64_t id, const char *name, const SmtShape *shape,
                   SmtFenceRules rules);

/*
 * Adds a continuous query, whose shape may be NULL. Objects are indexed only while a query exists,
 * so after adding the first one the caller must clear the objects and restore them all.
 */
bool smt_add_query(SmtEngine *engine, int64_t id, const char *name, const SmtShape *shape,
                   SmtQueryRules rules);

/* Computes and reports a new query's first answer. A restored query must not be started again. */
bool smt_start_query(SmtEngine *engine, SmtWatch *watch, int64_t now);

SmtWatch *smt_find_watch(const SmtEngine *engine, int64_t id);
void smt_remove_watch(SmtEngine *engine, SmtWatch *watch);

/* Replaces engine->found with the fences that cover the position, sorted by id. */
bool smt_match_fences(SmtEngine *engine, const SmtFix *fix);

SmtObject *smt_find_object(const SmtEngine *engine, const char *name);

/* Returns the object of that name. An object that is added has no fix yet. */
SmtObject *smt_find_or_add_object(SmtEngine *engine, const char *name);

void smt_clear_objects(SmtEngine *engine);

/* Appends the object's stored form, which docs/reference/format.md describes. */
void smt_put_object(SmtBuffer *bytes, const SmtObject *object);

/* Empties engine->changed, once the caller has stored those objects. */
void smt_mark_saved(SmtEngine *engine);

/*
 * Sets an object's state from its stored form, and gives no events. Call smt_end_restoring after
 * restoring the last object, and after adding queries.
 */
bool smt_restore_object(SmtEngine *engine, SmtObject *object, const void *bytes, size_t size,
                        int64_t now);
bool smt_end_restoring(SmtEngine *engine);

/* Works like smt_restore_object, for an object that is not stored. */
bool smt_reset_object(SmtEngine *engine, SmtObject *object);

/* Appends the ids of the watches that a stored object is in. Some of the watches may be gone. */
bool smt_get_watch_ids(const void *bytes, size_t size, SmtIdArray *ids);

static inline bool smt_is_late(const SmtObject *object, const SmtFix *fix)
{
    return object->has_fix && fix->time <= object->fix.time;
}

typedef enum {
    SMT_ARRIVAL_TRACKED,
    SMT_ARRIVAL_CORRECTS, /* it was tracked in place of newer fixes, which lay in the future */
    SMT_ARRIVAL_HELD,     /* it jumped, and is tracked only if the next fix does not jump back */
    SMT_ARRIVAL_GLITCH,
    SMT_ARRIVAL_LATE /* it is repeated, or was buffered and can only show a past visit */
} SmtArrival;

/* Decides what a fix from a real device means, and calls smt_track if it is the latest position. */
bool smt_arrive(SmtEngine *engine, SmtObject *object, const SmtFix *fix, int64_t now,
                bool keeps_outliers, SmtArrival *arrival);

/* Ends the past visits of which no more is expected. Call this after a batch of smt_arrive. */
bool smt_end_arrivals(SmtEngine *engine);

/*
 * Moves an object to a fix. The engine's clock advances to the
 * fix's time, but not past now.
 */
bool smt_track(SmtEngine *engine, SmtObject *object, const SmtFix *fix, int64_t now);

/* Takes an object out of every watch, and clears its fix. */
bool smt_untrack(SmtEngine *engine, SmtObject *object, int64_t now);

/*
 * Advances the engine's clock, and drops from each query the objects whose fix is then older than
 * its max_age. The clock never goes back.
 */
bool smt_advance(SmtEngine *engine, int64_t time);

#endif
