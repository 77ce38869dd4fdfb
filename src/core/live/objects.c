/*
 * The live engine's lowest layer: objects, their state in each watch and their timers. It
 * also collects the events, and the queries to revisit, during a step.
 */
#include "core/live/internal.h"

/*
 * The timers form a min-heap of the times at which an object may outlive a query's max_age. A newer
 * fix can only postpone that, so timers are not updated, and may fire early but never late.
 */
struct SmtTimer {
    int64_t due;
    SmtObject *object;
};

bool smt_engine_succeeded(SmtEngine *engine)
{
    engine->failed |= engine->events.failed || engine->changed.failed || engine->timers.failed ||
                      engine->dirty.failed || engine->found.failed || engine->ranked.failed;
    return !engine->failed;
}

/* The event's time and position are filled in when the step ends. */
void smt_emit(SmtEngine *engine, SmtEventKind kind, const SmtWatch *watch, const SmtObject *object)
{
    SmtLiveEvent event = {
        kind, watch->query ? (uint32_t)watch->query->count : 0, object, watch, {0}};

    smt_array_push(&engine->events, event);
}

void smt_mark_dirty(SmtEngine *engine, SmtContinuousQuery *query, bool is_stale)
{
    if (!query->is_dirty) {
        query->dirty_index = engine->dirty.count;
        smt_array_push(&engine->dirty, query);
    }
    query->is_dirty = true;
    query->is_stale |= is_stale;
}

/*
 * Takes a query out of engine->dirty. Its slot is cleared at once, because an error in the host may
 * longjmp before the whole list is emptied.
 */
void smt_mark_clean(SmtEngine *engine, SmtContinuousQuery *query)
{
    engine->dirty.items[query->dirty_index] = NULL;
    query->is_dirty = query->is_stale = false;
}

static bool has_name(const void *object, const void *name)
{
    return strcmp(((const SmtObject *)object)->name, name) == 0;
}

SmtObject *smt_find_object(const SmtEngine *engine, const char *name)
{
    return smt_map_find(&engine->objects, smt_hash_text(name, engine->seed), has_name, name);
}

SmtObject *smt_find_or_add_object(SmtEngine *engine, const char *name)
{
    SmtObject *object = smt_find_object(engine, name);
    size_t size = strlen(name) + 1;

    if (object || !(object = smt_allocate(engine->host, 1, sizeof *object + size)))
        return object;
    object->due = SMT_NOT_DUE;
    object->memberships.host = object->recent.visits.host = engine->host;
    memcpy(object->name, name, size);
    if (smt_map_add(&engine->objects, smt_hash_text(name, engine->seed), object))
        return object;
    smt_free(engine->host, object);
    return NULL;
}

void smt_clear_recent(SmtObject *object)
{
    smt_array_free(&object->recent.visits);
    object->recent = (SmtArrivals){.visits.host = object->memberships.host};
}

void smt_mark_changed(SmtEngine *engine, SmtObject *object)
{
    if (!object->is_changed)
        smt_array_push(&engine->changed, object);
    object->is_changed = true;
}

void smt_mark_saved(SmtEngine *engine)
{
    for (size_t i = 0; i < engine->changed.count; i++)
        engine->changed.items[i]->is_changed = false;
    engine->changed.count = 0;
}

void smt_move_object(SmtEngine *engine, SmtObject *object, const SmtFix *fix)
{
    bool stays =
        fix && object->has_fix && fix->lon == object->fix.lon && fix->lat == object->fix.lat;

    object->has_fix = fix;
    if (fix)
        object->fix = *fix;
    if (stays)
        return;
    if (fix && engine->query_count > 0)
        engine->failed |= !smt_octree_put(&engine->octree, &object->entry, smt_point_at(fix));
    else
        smt_octree_remove(&engine->octree, &object->entry);
    for (SmtContinuousQuery *query = object->followers; query; query = query->next_follower)
        smt_mark_dirty(engine, query, true);
}

/* Returns the index at which the object's membership of a watch is, or would be inserted. */
static size_t membership_index(const SmtObject *object, int64_t id)
{
    size_t low = 0;

    for (size_t end = object->memberships.count; low < end;) {
        size_t middle = (low + end) / 2;

        if (object->memberships.items[middle].id < id)
            low = middle + 1;
        else
            end = middle;
    }
    return low;
}

SmtMembership *smt_find_membership(const SmtObject *object, int64_t id)
{
    size_t at = membership_index(object, id);

    return at < object->memberships.count && object->memberships.items[at].id == id
               ? &object->memberships.items[at]
               : NULL;
}

SmtMembership *smt_add_membership(SmtEngine *engine, SmtObject *object, int64_t id)
{
    size_t at = membership_index(object, id);
    size_t later = object->memberships.count - at;

    if (!smt_array_extend(&object->memberships, 1)) {
        engine->failed = true;
        return NULL;
    }

    SmtMembership *membership = &object->memberships.items[at];
    memmove(membership + 1, membership, later * sizeof *membership);
    *membership = (SmtMembership){.id = id};
    return membership;
}

void smt_drop_membership(SmtObject *object, SmtMembership *membership)
{
    object->memberships.count--;
    memmove(membership, membership + 1,
            (size_t)(&object->memberships.items[object->memberships.count] - membership) *
                sizeof *membership);
}

void smt_set_timer(SmtEngine *engine, SmtObject *object, int64_t due)
{
    size_t at = engine->timers.count;

    if (due >= object->due || !smt_array_extend(&engine->timers, 1))
        return;

    SmtTimer *timers = engine->timers.items;
    for (; at > 0 && timers[(at - 1) / 2].due > due; at = (at - 1) / 2)
        timers[at] = timers[(at - 1) / 2];
    timers[at] = (SmtTimer){due, object};
    object->due = due;
}

int64_t smt_next_due(const SmtEngine *engine)
{
    return engine->timers.count > 0 ? engine->timers.items->due : SMT_NOT_DUE;
}

SmtObject *smt_pop_due_timer(SmtEngine *engine)
{
    SmtTimer *timers = engine->timers.items;
    size_t count = --engine->timers.count;
    SmtTimer first = timers[0];
    size_t at = 0;

    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && timers[child + 1].due < timers[child].due;
        if (timers[child].due >= timers[count].due)
            break;
        timers[at] = timers[child];
    }
    timers[at] = timers[count];
    if (first.object->due != first.due)
        return NULL;
    first.object->due = SMT_NOT_DUE;
    return first.object;
}
