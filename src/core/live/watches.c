/*
 * The engine's middle layer: adding and removing watches, and evaluating one fence or continuous
 * query. A query is evaluated only for the objects whose membership can have changed.
 */
#include <stdlib.h>

#include "core/live/internal.h"

/* After a longer silence, which would also end a trip, the way between two fixes is unknown. */
#define MAX_CROSSING_TIME 600000

typedef struct {
    SmtEngine *engine;
    SmtContinuousQuery *query;
} Search;

struct SmtNearObject {
    double distance; /* squared, along a straight line through the unit sphere */
    SmtObject *object;
};

static bool has_id(const void *watch, const void *id)
{
    return ((const SmtWatch *)watch)->id == *(const int64_t *)id;
}

static SmtWatch *find_in(const SmtMap *watches, int64_t id)
{
    return smt_map_find(watches, smt_hash_number((uint64_t)id), has_id, &id);
}

SmtWatch *smt_find_watch(const SmtEngine *engine, int64_t id)
{
    SmtWatch *watch = find_in(&engine->watches, id);

    return watch || find_in(&engine->hidden, id) ? watch : smt_find_in_image(&engine->image, id);
}

void smt_find_fences(SmtEngine *engine, const SmtEarthSpan *span, bool only_crossable)
{
    SmtPointerArray *found = &engine->found;
    size_t kept = found->count;

    smt_grid_search(only_crossable ? &engine->image.crossable : &engine->image.fences, span, found);
    if (engine->hidden.count > 0) {
        for (size_t i = kept; i < found->count; i++) {
            if (!find_in(&engine->hidden, ((const SmtWatch *)found->items[i])->id))
                found->items[kept++] = found->items[i];
        }
        found->count = kept;
    }
    smt_grid_search(only_crossable ? &engine->crossable : &engine->fences, span, found);
}

void smt_free_watch(SmtEngine *engine, SmtWatch *watch)
{
    if (!watch)
        return;
    if (watch->query) {
        smt_array_free(&watch->query->nearest);
        smt_free(engine->host, watch->query);
    }
    smt_pool_release(
        &engine->pool, watch,
        smt_watch_size(smt_watch_name(watch), watch->shape_size > 0 ? smt_shape_of(watch) : NULL));
}

/* A watch, its shape and its name share one allocation, because they are read together. */
static SmtWatch *add_watch(SmtEngine *engine, int64_t id, const char *name, const SmtShape *shape)
{
    void *memory = smt_pool_allocate(&engine->pool, smt_watch_size(name, shape));

    if (!memory)
        return NULL;

    SmtWatch *watch = smt_place_watch(memory, id, name, shape);
    if (smt_map_add(&engine->watches, smt_hash_number((uint64_t)id), watch))
        return watch;
    smt_free_watch(engine, watch);
    return NULL;
}

bool smt_add_fence(SmtEngine *engine, int64_t id, const char *name, const SmtShape *shape,
                   SmtFenceRules rules)
{
    SmtWatch *watch = add_watch(engine, id, name, shape);

    if (watch) {
        watch->rules = rules;
        watch->link = smt_grid_add(&engine->fences, &shape->span, watch);
        watch->crossable_link =
            rules.cross ? smt_grid_add(&engine->crossable, &shape->span, watch) : 0;
    }
    engine->failed |= !watch || !watch->link || (rules.cross && !watch->crossable_link);
    return !engine->failed;
}

bool smt_add_query(SmtEngine *engine, int64_t id, const char *name, const SmtShape *shape,
                   SmtQueryRules rules)
{
    SmtWatch *watch = add_watch(engine, id, name, shape);
    SmtContinuousQuery *query =
        watch ? watch->query = smt_allocate(engine->host, 1, sizeof *query) : NULL;
    SmtObject *focus = query && rules.focus ? smt_find_or_add_object(engine, rules.focus) : NULL;

    engine->failed |= !query || (rules.focus && !focus);
    if (!query || engine->failed)
        return false;
    rules.focus = NULL;
    *query = (SmtContinuousQuery){watch, rules, shape, focus, .nearest.host = engine->host};
    if (focus) {
        query->next_follower = focus->followers;
        if (focus->followers)
            focus->followers->previous_follower = query;
        focus->followers = query;
    }
    engine->query_count++;
    smt_mark_dirty(engine, query, false);
    return smt_engine_succeeded(engine);
}

static void remove_query(SmtEngine *engine, SmtContinuousQuery *query)
{
    smt_unindex_query(engine, query);
    if (query->next_follower)
        query->next_follower->previous_follower = query->previous_follower;
    if (query->focus)
        *(query->previous_follower ? &query->previous_follower->next_follower
                                   : &query->focus->followers) = query->next_follower;
    if (query->is_dirty)
        engine->dirty.items[query->dirty_index] = NULL;
    engine->query_count--;
}

/* The objects in the watch are not updated here. Each forgets the watch when it next moves. */
void smt_remove_watch(SmtEngine *engine, SmtWatch *watch)
{
    if (find_in(&engine->watches, watch->id) != watch) {
        engine->failed |=
            !smt_map_add(&engine->hidden, smt_hash_number((uint64_t)watch->id), watch);
        return;
    }
    if (watch->query)
        remove_query(engine, watch->query);
    else
        smt_grid_remove(&engine->fences, watch->link);
    if (watch->rules.cross)
        smt_grid_remove(&engine->crossable, watch->crossable_link);
    smt_map_remove(&engine->watches, smt_hash_number((uint64_t)watch->id), watch);
    smt_free_watch(engine, watch);
}

bool smt_set_fence_image(SmtEngine *engine, SmtFenceImage image)
{
    engine->found.count = 0;
    for (size_t i = 0; i < engine->watches.capacity; i++) {
        SmtWatch *watch = engine->watches.items[i];

        if (watch && !watch->query)
            smt_array_push(&engine->found, watch);
    }
    for (size_t i = 0; i < engine->found.count; i++)
        smt_remove_watch(engine, engine->found.items[i]);
    smt_map_free(&engine->hidden);
    engine->image = image;
    return smt_engine_succeeded(engine);
}

static int compare_watches(const void *a, const void *b)
{
    return SMT_COMPARE((*(const SmtWatch *const *)a)->id, (*(const SmtWatch *const *)b)->id);
}

void smt_sort_found(SmtEngine *engine)
{
    void **found = engine->found.items;
    size_t count = engine->found.count;
    size_t kept = 1;

    if (count < 2)
        return;
    qsort(found, count, sizeof *found, compare_watches);
    for (size_t i = 1; i < count; i++) {
        if (found[i] != found[kept - 1])
            found[kept++] = found[i];
    }
    engine->found.count = kept;
}

bool smt_match_fences(SmtEngine *engine, const SmtFix *fix)
{
    SmtPointerArray *found = &engine->found;
    SmtEarthSpan point = {smt_easting(fix->lon), 0, fix->lat, fix->lat};
    size_t kept = 0;

    found->count = 0;
    smt_find_fences(engine, &point, false);
    for (size_t i = 0; i < found->count; i++) {
        void *fence = found->items[i];

        if (smt_shape_covers(smt_shape_of(fence), fix))
            found->items[kept++] = fence;
    }
    found->count = kept;
    smt_sort_found(engine);
    return !found->failed;
}

/*
 * Sets has_touched for each fence that reports crossings and that the object meets on its way from
 * outside to this fix. Call this before the object is moved.
 */
void smt_mark_crossings(SmtEngine *engine, SmtObject *object, const SmtFix *fix)
{
    if (!object->has_fix || engine->crossable.count + engine->image.crossable.count == 0 ||
        fix->time < object->fix.time || fix->time - object->fix.time > MAX_CROSSING_TIME)
        return;

    SmtEarthSpan step = smt_span_between(&object->fix, fix);
    engine->found.count = 0;
    smt_find_fences(engine, &step, true);
    for (size_t i = 0; i < engine->found.count; i++) {
        const SmtWatch *fence = engine->found.items[i];
        const SmtShape *shape = smt_shape_of(fence);
        SmtMembership *membership;

        if (!smt_find_membership(object, fence->id) &&
            smt_shape_is_crossed(shape, &object->fix, fix) &&
            !smt_shape_covers(shape, &object->fix) &&
            (membership = smt_add_membership(engine, object, fence->id)))
            membership->has_touched = true;
    }
}

/* Applies a fix to the object's membership of a fence. Call this before the object is moved. */
void smt_evaluate_fence(SmtEngine *engine, const SmtWatch *fence, SmtObject *object,
                        const SmtFix *fix)
{
    SmtMembership *membership = smt_find_membership(object, fence->id);
    bool was_inside = membership && membership->is_inside;
    bool is_inside =
        smt_shape_is_near(smt_shape_of(fence), fix, was_inside ? fence->rules.margin : 0);

    if (!membership &&
        (!is_inside || !(membership = smt_add_membership(engine, object, fence->id))))
        return;
    membership->pending = is_inside == was_inside ? 0 : membership->pending + 1;
    if (membership->pending > 0 && membership->pending >= fence->rules.confirm) {
        *membership = (SmtMembership){fence->id, fix->time, .is_inside = is_inside};
        smt_emit(engine, is_inside ? SMT_ENTER : SMT_LEAVE, fence, object);
    } else if (is_inside && was_inside && fence->rules.dwell > 0 && !membership->has_dwelt &&
               fix->time - membership->since >= fence->rules.dwell) {
        membership->has_dwelt = true;
        smt_emit(engine, SMT_DWELL, fence, object);
    }
    if (membership->is_inside)
        return;

    /*
     * A crossing is reported only once the object is beyond the fence's margin. Otherwise jitter at
     * the edge would report it again and again.
     */
    membership->has_touched = fence->rules.cross && (membership->has_touched || is_inside);
    if (membership->has_touched &&
        !smt_shape_is_near(smt_shape_of(fence), fix, fence->rules.margin)) {
        membership->has_touched = false;
        smt_emit(engine, SMT_CROSS, fence, object);
    }
    if (membership->pending == 0 && !membership->has_touched)
        smt_drop_membership(object, membership);
}

static bool has_region(const SmtContinuousQuery *query)
{
    return query->watch->link != 0;
}

/* Returns whether the object can be a member of the query at all, wherever the object is. */
static bool is_candidate(const SmtEngine *engine, const SmtContinuousQuery *query,
                         const SmtObject *object)
{
    return object->has_fix && object != query->focus &&
           (query->rules.max_age == 0 || object->fix.time + query->rules.max_age > engine->clock);
}

static void schedule_expiry(SmtEngine *engine, const SmtContinuousQuery *query, SmtObject *member)
{
    if (query->rules.max_age > 0)
        smt_set_timer(engine, member, member->fix.time + query->rules.max_age);
}

void smt_count_member(SmtEngine *engine, SmtContinuousQuery *query, SmtObject *object, bool joins)
{
    SmtObjectArray *nearest = &query->nearest;

    query->count += joins ? 1 : -1;
    smt_mark_dirty(engine, query, false);
    if (joins)
        schedule_expiry(engine, query, object);
    if (joins && query->rules.k > 0)
        smt_array_push(nearest, object);
    engine->failed |= nearest->failed;
    for (size_t i = 0; !joins && i < nearest->count; i++) {
        if (nearest->items[i] == object) {
            nearest->items[i] = nearest->items[nearest->count - 1];
            nearest->count--;
        }
    }
}

static void set_member(SmtEngine *engine, SmtContinuousQuery *query, SmtObject *object,
                       bool belongs)
{
    SmtMembership *membership = smt_find_membership(object, query->watch->id);

    if (belongs == (membership != NULL))
        return;
    if (membership)
        smt_drop_membership(object, membership);
    else if ((membership = smt_add_membership(engine, object, query->watch->id)))
        membership->is_inside = true;
    smt_count_member(engine, query, object, belongs);
    smt_mark_changed(engine, object);
    if (!query->rules.counts)
        smt_emit(engine, belongs ? SMT_ENTER : SMT_LEAVE, query->watch, object);
}

void smt_evaluate_query(SmtEngine *engine, SmtContinuousQuery *query, SmtObject *object)
{
    bool is_eligible = has_region(query) && is_candidate(engine, query, object);
    double distance = smt_squared_chord(&object->entry.point, &query->centre);

    if (query->rules.k == 0)
        set_member(engine, query, object,
                   is_eligible && (query->has_shape
                                       ? smt_shape_covers(smt_shape_of(query->watch), &object->fix)
                                       : distance <= query->squared_radius));
    else if (smt_find_membership(object, query->watch->id)
                 ? !is_eligible || distance >= query->squared_radius
                 : is_eligible && distance <= query->squared_radius)
        smt_mark_dirty(engine, query, true);
    if (is_eligible && query->rules.max_age > 0 && smt_find_membership(object, query->watch->id))
        schedule_expiry(engine, query, object);
}

void smt_unindex_query(SmtEngine *engine, SmtContinuousQuery *query)
{
    if (has_region(query))
        smt_grid_remove(&engine->regions, query->watch->link);
    query->watch->link = 0;
}

static const SmtFix *centre_of(const SmtContinuousQuery *query)
{
    if (!query->focus)
        return &query->rules.centre;
    return query->focus->has_fix ? &query->focus->fix : NULL;
}

/*
 * Returns the squared distance to the query's furthest member. With fewer than k members any object
 * would join, so the distance is then unlimited.
 */
static double radius_of_nearest(const SmtContinuousQuery *query)
{
    double squared_radius = query->count < query->rules.k ? SMT_UNLIMITED_CHORD : 0;

    for (size_t i = 0; i < query->nearest.count; i++) {
        const SmtObject *member = query->nearest.items[i];

        squared_radius =
            SMT_MAX(squared_radius, smt_squared_chord(&member->entry.point, &query->centre));
    }
    return squared_radius;
}

void smt_index_query(SmtEngine *engine, SmtContinuousQuery *query)
{
    const SmtFix *centre = centre_of(query);
    SmtEarthSpan region;

    /* A query with a shape never moves, so it is indexed only once. */
    if (query->has_shape && has_region(query))
        return;
    smt_unindex_query(engine, query);
    if (!centre)
        return;
    if (query->has_shape) {
        SmtFix middle;

        region = smt_shape_of(query->watch)->span;
        query->squared_radius = smt_enclosing_circle(&region, &middle);
        query->centre = smt_point_at(&middle);
    } else {
        query->centre = query->focus ? query->focus->entry.point : smt_point_at(centre);
        query->squared_radius = query->rules.k > 0 ? radius_of_nearest(query)
                                                   : smt_squared_chord_of_arc(query->rules.radius);
        region = smt_span_around(centre, query->squared_radius);
    }
    query->watch->link = smt_grid_add(&engine->regions, &region, query->watch);
    engine->failed |= !has_region(query);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): SmtVisitOctreeEntry sets the type */
static void evaluate_entry(SmtOctreeEntry *entry, double distance, double *limit, void *context)
{
    Search *search = context;

    (void)distance, (void)limit;
    smt_evaluate_query(search->engine, search->query, (SmtObject *)entry);
}

/*
 * Recomputes a range or area query. Only the objects in its old circle can leave, and only those in
 * its new circle can enter, so just those two circles are searched.
 */
static void recompute_range(SmtEngine *engine, SmtContinuousQuery *query)
{
    SmtPoint before = query->centre;
    bool had_region = has_region(query);
    Search search = {engine, query};

    smt_index_query(engine, query);
    if (had_region && query->count > 0)
        smt_octree_search(&engine->octree, &before, query->squared_radius, evaluate_entry, &search);
    if (has_region(query))
        smt_octree_search(&engine->octree, &query->centre, query->squared_radius, evaluate_entry,
                          &search);
}

static bool is_nearer(SmtNearObject a, SmtNearObject b)
{
    return a.distance != b.distance ? a.distance < b.distance
                                    : strcmp(a.object->name, b.object->name) < 0;
}

static void rank_entry(SmtOctreeEntry *entry, double distance, double *limit, void *context)
{
    Search *search = context;
    SmtNearObjectArray *ranked = &search->engine->ranked;
    SmtNearObject neighbour = {distance, (SmtObject *)entry};
    size_t k = search->query->rules.k;
    size_t at = ranked->count;

    if (!is_candidate(search->engine, search->query, neighbour.object))
        return;
    if (at == k ? !is_nearer(neighbour, ranked->items[--at]) : !smt_array_extend(ranked, 1))
        return;

    SmtNearObject *best = ranked->items;
    for (; at > 0 && is_nearer(neighbour, best[at - 1]); at--)
        best[at] = best[at - 1];
    best[at] = neighbour;
    if (ranked->count == k)
        *limit = best[k - 1].distance;
}

static void recompute_nearest(SmtEngine *engine, SmtContinuousQuery *query)
{
    const SmtFix *centre_fix = centre_of(query);
    SmtPoint centre = query->focus ? query->focus->entry.point : smt_point_at(&query->rules.centre);

    engine->ranked.count = 0;
    if (centre_fix)
        smt_octree_search(&engine->octree, &centre, SMT_UNLIMITED_CHORD, rank_entry,
                          &(Search){engine, query});

    const SmtNearObject *best = engine->ranked.items;
    size_t count = engine->ranked.count;

    /* The loop runs backwards, as a member that leaves is replaced by the array's last element. */
    for (size_t i = query->nearest.count; i-- > 0;) {
        SmtObject *member = query->nearest.items[i];
        SmtNearObject current = {smt_squared_chord(&member->entry.point, &centre), member};

        if (count == 0 || !is_candidate(engine, query, member) ||
            is_nearer(best[count - 1], current))
            set_member(engine, query, member, false);
    }
    for (size_t i = 0; i < count; i++) {
        set_member(engine, query, best[i].object, true);
        schedule_expiry(engine, query, best[i].object);
    }
    smt_index_query(engine, query);
}

void smt_recompute_query(SmtEngine *engine, SmtContinuousQuery *query)
{
    (query->rules.k > 0 ? recompute_nearest : recompute_range)(engine, query);
}
