/*
 * Declarations shared by the engine's layers. From the top, they are arrivals.c, engine.c,
 * watches.c, and objects.c with state.c. No file calls upwards.
 */
#ifndef SMT_LIVE_INTERNAL_H
#define SMT_LIVE_INTERNAL_H

#include "core/live/engine.h"

#define SMT_NOT_DUE INT64_MAX

/* An object's state with respect to one watch. */
struct SmtMembership {
    int64_t id;
    int64_t since;    /* when the object entered the fence */
    uint32_t pending; /* consecutive fixes on the other side of the fence, not yet confirmed */
    bool is_inside;   /* False if the object is only waiting for its enter or cross event. */
    bool has_dwelt;
    bool has_touched; /* the object met a fence that reports crossings, without entering it */
};

struct SmtContinuousQuery {
    SmtWatch *watch;
    SmtQueryRules rules; /* its focus name is set to NULL; use the focus field below */
    bool has_shape;
    SmtObject *focus;
    SmtContinuousQuery *previous_follower;
    SmtContinuousQuery *next_follower;

    /*
     * Every member lies in this circle, which smt_index_query sets. In a query for the k nearest,
     * no other eligible object lies strictly inside it. The radius is the squared length of a
     * straight line through the unit sphere.
     */
    SmtPoint centre;
    double squared_radius;

    bool is_dirty;
    size_t dirty_index; /* the query's slot in engine->dirty, set to NULL on its removal */
    bool is_stale;      /* the query's answer must be recomputed */
    int64_t count;
    int64_t reported_count;
    SmtObjectArray nearest; /* the members of a query for the k nearest */
};

/* The following functions are in objects.c. */

/* Returns false if the engine, or an allocation for one of its arrays, has failed. */
bool smt_engine_succeeded(SmtEngine *engine);

void smt_emit(SmtEngine *engine, SmtEventKind kind, const SmtWatch *watch, const SmtObject *object);

/* Queues a query to be revisited when the step ends. If is_stale, its answer is recomputed then. */
void smt_mark_dirty(SmtEngine *engine, SmtContinuousQuery *query, bool is_stale);
void smt_mark_clean(SmtEngine *engine, SmtContinuousQuery *query);

void smt_mark_changed(SmtEngine *engine, SmtObject *object);

/*
 * Sets the object's fix, or clears it if fix is NULL. If its position changes, the queries centred
 * on the object are queued to be recomputed.
 */
void smt_move_object(SmtEngine *engine, SmtObject *object, const SmtFix *fix);

/* A pointer to a membership is valid only until the object gains or drops another. */
SmtMembership *smt_find_membership(const SmtObject *object, int64_t id);
SmtMembership *smt_add_membership(SmtEngine *engine, SmtObject *object, int64_t id);
void smt_drop_membership(SmtObject *object, SmtMembership *membership);

/* Schedules a check of the object's age, unless one is already due by that time. */
void smt_set_timer(SmtEngine *engine, SmtObject *object, int64_t due);
int64_t smt_next_due(const SmtEngine *engine);

/* Removes the earliest timer. Returns its object, or NULL if the timer had been superseded. */
SmtObject *smt_pop_due_timer(SmtEngine *engine);

/* Forgets all that object->recent holds, and frees its memory. */
void smt_clear_recent(SmtObject *object);

/* The following function is in state.c. */

/*
 * Parses a stored form, which may be damaged, into an object without memberships or recent state.
 */
bool smt_parse_object(const void *bytes, size_t size, SmtFix *fix, SmtObject *object);

/* The following functions are in watches.c. */

void smt_free_watch(SmtEngine *engine, SmtWatch *watch);

/*
 * Adds the fences whose boxes overlap a span to engine->found, or only those that report crossings.
 */
void smt_find_fences(SmtEngine *engine, const SmtEarthSpan *span, bool only_crossable);

/* Sorts the watches in engine->found by id, and drops duplicates. */
void smt_sort_found(SmtEngine *engine);

void smt_mark_crossings(SmtEngine *engine, SmtObject *object, const SmtFix *fix);
void smt_evaluate_fence(SmtEngine *engine, const SmtWatch *fence, SmtObject *object,
                        const SmtFix *fix);

/*
 * Updates a query for one object that has moved or aged. A query for the k nearest is not updated
 * at once, but queued to be recomputed if its answer may change.
 */
void smt_evaluate_query(SmtEngine *engine, SmtContinuousQuery *query, SmtObject *object);

/* Updates a query's count and its list of the nearest, when an object joins or leaves it. */
void smt_count_member(SmtEngine *engine, SmtContinuousQuery *query, SmtObject *object, bool joins);

void smt_recompute_query(SmtEngine *engine, SmtContinuousQuery *query);

/* Computes the circle that holds a query's members, and enters its box in engine->regions. */
void smt_index_query(SmtEngine *engine, SmtContinuousQuery *query);
void smt_unindex_query(SmtEngine *engine, SmtContinuousQuery *query);

/* The following function is in engine.c. */

/* Reports that the object left the fences of its past visits when their gap ended. */
void smt_end_visits(SmtEngine *engine, SmtObject *object);

#endif
