/*
 * The heart of the live engine. It sets the engine up, restores stored objects, and runs each step
 * (such as one fix) in one pass over the watches that the step can affect.
 */
#include "core/live/engine.h"

#include <stdlib.h>

#include "core/live/internal.h"

void smt_engine_init(SmtEngine *engine, SmtHost *host, uint64_t seed)
{
    *engine = (SmtEngine){host, seed, .clock = INT64_MIN};
    engine->events.host = engine->changed.host = engine->timers.host = host;
    engine->dirty.host = engine->found.host = engine->ranked.host = host;
    engine->fences.entries.host = engine->crossable.entries.host = engine->regions.entries.host =
        host;
    engine->pool.host = engine->watches.host = engine->objects.host = engine->octree.host = host;
    engine->hidden.host = host;
}

static void empty_query(SmtEngine *engine, SmtContinuousQuery *query)
{
    smt_unindex_query(engine, query);
    query->count = 0;
    query->nearest.count = 0;
    smt_mark_dirty(engine, query, false);
}

void smt_clear_objects(SmtEngine *engine)
{
    SmtMap all = engine->objects;

    engine->objects = (SmtMap){.host = engine->host};
    for (size_t i = 0; i < all.capacity; i++) {
        SmtObject *object = all.items[i];

        if (!object)
            continue;
        smt_array_free(&object->memberships);
        smt_clear_recent(object);

        /* An object that a query follows is reset and not freed, as the query points at it. */
        if (object->followers && !engine->failed) {
            *object = (SmtObject){.due = SMT_NOT_DUE,
                                  .memberships.host = engine->host,
                                  .followers = object->followers,
                                  .recent.visits.host = engine->host};
            if (smt_map_add(&engine->objects, all.hashes[i], object))
                continue;
            engine->failed = true;
        }
        smt_free(engine->host, object);
    }
    smt_map_free(&all);
    smt_octree_free(&engine->octree);
    engine->timers.count = engine->changed.count = engine->events.count = 0;
    engine->clock = INT64_MIN;
    for (size_t i = 0; engine->query_count > 0 && !engine->failed && i < engine->watches.capacity;
         i++) {
        const SmtWatch *watch = engine->watches.items[i];

        if (watch && watch->query)
            empty_query(engine, watch->query);
    }
}

void smt_engine_free(SmtEngine *engine)
{
    engine->failed = true;
    smt_clear_objects(engine);
    for (size_t i = 0; i < engine->watches.capacity; i++)
        smt_free_watch(engine, engine->watches.items[i]);
    smt_pool_free(&engine->pool);
    smt_map_free(&engine->watches);
    smt_map_free(&engine->hidden);
    smt_grid_free(&engine->fences);
    smt_grid_free(&engine->crossable);
    smt_grid_free(&engine->regions);
    smt_array_free(&engine->events);
    smt_array_free(&engine->changed);
    smt_array_free(&engine->timers);
    smt_array_free(&engine->dirty);
    smt_array_free(&engine->found);
    smt_array_free(&engine->ranked);
}

static void count_in_queries(SmtEngine *engine, SmtObject *object, bool joins)
{
    for (size_t i = 0; engine->query_count > 0 && i < object->memberships.count; i++) {
        const SmtWatch *watch = smt_find_watch(engine, object->memberships.items[i].id);

        if (watch && watch->query)
            smt_count_member(engine, watch->query, object, joins);
    }
}

static void forget_state(SmtEngine *engine, SmtObject *object)
{
    count_in_queries(engine, object, false);
    object->memberships.count = 0;
    smt_clear_recent(object);
}

bool smt_reset_object(SmtEngine *engine, SmtObject *object)
{
    forget_state(engine, object);
    smt_move_object(engine, object, NULL);
    return smt_engine_succeeded(engine);
}

bool smt_restore_object(SmtEngine *engine, SmtObject *object, const void *bytes, size_t size,
                        int64_t now)
{
    SmtFix fix;

    forget_state(engine, object);
    engine->failed |= !smt_parse_object(bytes, size, &fix, object);
    if (engine->failed)
        return false;
    smt_move_object(engine, object, &fix);
    count_in_queries(engine, object, true);
    engine->clock = SMT_MAX(engine->clock, SMT_MIN(fix.time, now));
    return smt_engine_succeeded(engine);
}

bool smt_end_restoring(SmtEngine *engine)
{
    for (size_t i = 0; i < engine->dirty.count && smt_engine_succeeded(engine); i++) {
        SmtContinuousQuery *query = engine->dirty.items[i];

        if (!query)
            continue;
        smt_index_query(engine, query);
        query->reported_count = query->count;
        smt_mark_clean(engine, query);
        engine->failed |= !smt_check_interrupts(engine->host);
    }
    engine->dirty.count = 0;
    return smt_engine_succeeded(engine);
}

/*
 * Orders events by kind, watch name and object name. The order in which they were found depends on
 * how the indexes were filled, which differs between engines.
 */
static int compare_events(const void *first, const void *second)
{
    const SmtLiveEvent *a = first;
    const SmtLiveEvent *b = second;

    if (a->kind != b->kind)
        return SMT_COMPARE(a->kind, b->kind);
    return a->watch != b->watch ? strcmp(smt_watch_name(a->watch), smt_watch_name(b->watch))
                                : strcmp(a->object->name, b->object->name);
}

/*
 * Ends a step: brings the queries that it affected up to date, and then gives its events their time
 * and position and sorts them. Those events begin at engine->events.items[start].
 */
static bool end_step(SmtEngine *engine, size_t start, int64_t time)
{
    for (size_t i = 0; i < engine->dirty.count && smt_engine_succeeded(engine); i++) {
        SmtContinuousQuery *query = engine->dirty.items[i];

        if (query->is_stale)
            smt_recompute_query(engine, query);
        if (query->rules.counts && query->count != query->reported_count)
            smt_emit(engine, SMT_COUNT_CHANGE, query->watch, NULL);
        query->reported_count = query->count;
        smt_mark_clean(engine, query);
        engine->failed |= !smt_check_interrupts(engine->host);
    }
    engine->dirty.count = 0;

    size_t count = engine->events.count - start;
    if (count > 0) {
        SmtLiveEvent *events = engine->events.items + start;

        for (size_t i = 0; i < count; i++) {
            if (events[i].object)
                events[i].fix = events[i].object->fix;
            events[i].fix.time = time;
        }
        qsort(events, count, sizeof *events, compare_events);
    }
    return smt_engine_succeeded(engine);
}

/* Adds the object's watches to engine->found, and drops its memberships of removed watches. */
static void find_own_watches(SmtEngine *engine, SmtObject *object)
{
    for (size_t i = object->memberships.count; i-- > 0;) {
        SmtWatch *watch = smt_find_watch(engine, object->memberships.items[i].id);

        if (watch)
            smt_array_push(&engine->found, watch);
        else
            smt_drop_membership(object, &object->memberships.items[i]);
    }
}

static void evaluate_found_queries(SmtEngine *engine, SmtObject *object)
{
    for (size_t i = 0; i < engine->found.count; i++) {
        const SmtWatch *watch = engine->found.items[i];

        if (watch->query)
            smt_evaluate_query(engine, watch->query, object);
    }
}

bool smt_advance(SmtEngine *engine, int64_t time)
{
    time = SMT_MAX(time, engine->clock);
    for (int64_t due; (due = smt_next_due(engine)) <= time && smt_engine_succeeded(engine);) {
        size_t start = engine->events.count;

        engine->clock = SMT_MAX(engine->clock, due);
        while (smt_next_due(engine) == due) {
            SmtObject *object = smt_pop_due_timer(engine);

            if (object) {
                engine->found.count = 0;
                find_own_watches(engine, object);
                evaluate_found_queries(engine, object);
            }
        }
        end_step(engine, start, due);
    }
    engine->clock = time;
    return smt_engine_succeeded(engine);
}

bool smt_track(SmtEngine *engine, SmtObject *object, const SmtFix *fix, int64_t now)
{
    SmtEarthSpan point = {smt_easting(fix->lon), 0, fix->lat, fix->lat};

    if (!smt_advance(engine, SMT_MIN(fix->time, now)))
        return false;

    size_t start = engine->events.count;
    smt_mark_crossings(engine, object, fix);
    engine->found.count = 0;
    smt_find_fences(engine, &point, false);
    smt_grid_search(&engine->regions, &point, &engine->found);
    find_own_watches(engine, object);
    smt_sort_found(engine);
    for (size_t i = 0; i < engine->found.count; i++) {
        const SmtWatch *watch = engine->found.items[i];

        if (!watch->query)
            smt_evaluate_fence(engine, watch, object, fix);
    }
    smt_move_object(engine, object, fix);
    smt_mark_changed(engine, object);
    evaluate_found_queries(engine, object);
    return end_step(engine, start, fix->time);
}

static int64_t time_without_fix(const SmtEngine *engine, int64_t now)
{
    return engine->clock == INT64_MIN ? now : engine->clock;
}

void smt_end_visits(SmtEngine *engine, SmtObject *object)
{
    SmtArrivals *recent = &object->recent;

    for (size_t i = 0; i < recent->visits.count; i++) {
        const SmtMembership *visit = &recent->visits.items[i];
        SmtLiveEvent event = {SMT_LATE_LEAVE, 0, object, smt_find_watch(engine, visit->id),
                              recent->rest.to};

        if (event.watch && visit->is_inside && visit->since != 0 &&
            !smt_shape_covers(smt_shape_of(event.watch), &event.fix))
            smt_array_push(&engine->events, event);
    }
    smt_array_free(&recent->visits);
    recent->is_filling = recent->is_active = recent->is_nearly_full = false;
}

bool smt_untrack(SmtEngine *engine, SmtObject *object, int64_t now)
{
    if (!smt_advance(engine, engine->clock))
        return false;
    smt_end_visits(engine, object);
    smt_clear_recent(object);

    size_t start = engine->events.count;
    engine->found.count = 0;
    find_own_watches(engine, object);
    for (size_t i = 0; i < engine->found.count; i++) {
        const SmtWatch *watch = engine->found.items[i];
        SmtMembership *membership = smt_find_membership(object, watch->id);

        if (watch->query)
            continue;
        if (membership->is_inside)
            smt_emit(engine, SMT_LEAVE, watch, object);
        smt_drop_membership(object, membership);
    }
    smt_move_object(engine, object, NULL);
    smt_mark_changed(engine, object);
    evaluate_found_queries(engine, object);
    return end_step(engine, start, now);
}

bool smt_start_query(SmtEngine *engine, SmtWatch *watch, int64_t now)
{
    if (!smt_advance(engine, engine->clock))
        return false;
    watch->query->reported_count = -1;
    smt_mark_dirty(engine, watch->query, true);
    return end_step(engine, engine->events.count, time_without_fix(engine, now));
}
