/*
 * The live engine's top layer, which makes sense of what real devices send: glitches, repeats,
 * clocks that run ahead, and fixes that were buffered while offline.
 *
 * A few gaps between an object's fixes are remembered. An old fix within one is new to us, and any
 * other is taken for a repeat, so sending a feed twice adds nothing. Buffered fixes change no
 * answer. They only report the visits that began and ended within their gap.
 */
#include <stdlib.h>

#include "core/live/internal.h"

#define MINUTE INT64_C(60000)

/* A gap that does not end at the latest fix is remembered only within these limits. */
#define MIN_GAP MINUTE
#define MAX_GAP_AGE (INT64_C(7) * SMT_DAY)

/* A fix is from the future if it is this many milliseconds ahead of the present. */
#define AHEAD 5000

/* A gap is nearly full if no more than this is left of it, or than two steps between its fixes. */
#define SHORT_REST (2 * MINUTE)

static bool has_start(const SmtGap *gap)
{
    return gap->from.time != SMT_TIME_MIN;
}

static SmtGap *find_gap(SmtArrivals *recent, int64_t time)
{
    for (SmtGap *gap = recent->gaps; gap < recent->gaps + recent->gap_count; gap++) {
        if (gap->from.time < time && time < gap->to.time)
            return gap;
    }
    return NULL;
}

static bool is_being_filled(const SmtArrivals *recent, const SmtGap *gap)
{
    return recent->is_filling && gap->from.time == recent->rest.from.time;
}

/* Says how much a gap is worth remembering. Long and recent ones are, and 0 means not at all. */
static double worth_of(const SmtObject *object, const SmtGap *gap)
{
    int64_t length = SMT_MIN(gap->to.time - gap->from.time, SMT_DAY);
    int64_t age = object->fix.time - gap->to.time;

    if (is_being_filled(&object->recent, gap))
        return 2;
    if (length <= 1 || age < 0 || age > MAX_GAP_AGE || (age > 0 && length < MIN_GAP))
        return 0;
    return (double)length / (double)(length + age);
}

/* Adds a gap, and forgets those that are worth least. */
static void remember_gap(SmtObject *object, SmtGap gap)
{
    SmtArrivals *recent = &object->recent;
    SmtGap *least = NULL;
    uint8_t kept = 0;

    for (size_t i = 0; i < recent->gap_count; i++) {
        double worth = worth_of(object, &recent->gaps[i]);

        if (worth == 0)
            continue;
        recent->gaps[kept] = recent->gaps[i];
        if (!least || worth < worth_of(object, least))
            least = &recent->gaps[kept];
        kept++;
    }
    recent->gap_count = kept;
    if (worth_of(object, &gap) > (kept == SMT_MAX_GAPS ? worth_of(object, least) : 0))
        *(kept == SMT_MAX_GAPS ? least : &recent->gaps[recent->gap_count++]) = gap;
}

/* Tracks a fix that follows another, or the start of time. */
static bool track_after(SmtEngine *engine, SmtObject *object, SmtFix before, SmtFix fix,
                        int64_t now)
{
    SmtArrivals *recent = &object->recent;

    if (recent->is_filling && (!recent->is_active || recent->is_nearly_full))
        smt_end_visits(engine, object);
    recent->is_active = false;
    if (!smt_track(engine, object, &fix, now))
        return false;
    remember_gap(object, (SmtGap){before, fix});
    return true;
}

static bool track_next(SmtEngine *engine, SmtObject *object, SmtFix fix, int64_t now)
{
    return track_after(engine, object,
                       object->has_fix ? object->fix : (SmtFix){SMT_TIME_MIN, fix.lon, fix.lat},
                       fix, now);
}

/* Tracks a fix from within a gap, in place of all the fixes after that gap. */
static bool correct_future(SmtEngine *engine, SmtObject *object, SmtGap gap, const SmtFix *fix,
                           int64_t now)
{
    SmtArrivals *recent = &object->recent;

    smt_end_visits(engine, object);
    recent->distrusted[0] = gap.to.time;
    recent->distrusted[1] = recent->has_suspect ? recent->suspect.time : object->fix.time;
    recent->has_suspect = false;
    for (size_t i = 0; i < object->memberships.count; i++) {
        SmtMembership *membership = &object->memberships.items[i];

        membership->since = SMT_MIN(membership->since, fix->time);
    }
    return track_after(engine, object, gap.from, *fix, now);
}

static void find_fences_at(SmtEngine *engine, const SmtFix *fix)
{
    engine->found.count = 0;
    smt_find_fences(engine, &(SmtEarthSpan){smt_easting(fix->lon), 0, fix->lat, fix->lat}, false);
}

/*
 * Adds the fences that the object was in when a gap began. Their visits have no "since", as they
 * were reported in their time.
 */
static void add_known_visits(SmtEngine *engine, SmtObject *past, const SmtFix *start)
{
    find_fences_at(engine, start);
    for (size_t i = 0; i < engine->found.count; i++) {
        const SmtWatch *fence = engine->found.items[i];
        SmtMembership *visit;

        if (smt_shape_covers(smt_shape_of(fence), start) &&
            (visit = smt_add_membership(engine, past, fence->id)))
            visit->is_inside = visit->has_dwelt = true;
    }
}

static void report_late(SmtEngine *engine, SmtEventKind kind, const SmtObject *object,
                        const SmtWatch *fence, SmtFix fix)
{
    smt_array_push(&engine->events, (SmtLiveEvent){kind, 0, object, fence, fix});
}

/*
 * Applies a buffered fix to one fence. The object "past" holds the visits as its memberships. If
 * the gap ends inside the fence, the fix there has reported a visit that lasts until then. So a
 * visit to such a fence is reported only once it has ended, and its start gets the last position
 * within it.
 */
static void evaluate_visit(SmtEngine *engine, const SmtWatch *fence, const SmtObject *object,
                           SmtObject *past, const SmtGap *gap, const SmtFix *fix)
{
    const SmtMembership *visit = smt_find_membership(past, fence->id);
    SmtMembership before = visit ? *visit : (SmtMembership){0};
    bool is_deferred = smt_shape_covers(smt_shape_of(fence), &gap->to);
    bool has[SMT_COUNT_CHANGE] = {false};
    size_t count = engine->events.count;

    smt_evaluate_fence(engine, fence, past, fix);
    while (engine->events.count > count)
        has[engine->events.items[--engine->events.count].kind] = true;
    if (before.is_inside && before.since == 0)
        return;
    if (is_deferred && has[SMT_LEAVE])
        report_late(engine, SMT_LATE_ENTER, object, fence,
                    (SmtFix){before.since, gap->from.lon, gap->from.lat});
    if (!is_deferred && has[SMT_ENTER])
        report_late(engine, SMT_LATE_ENTER, object, fence, *fix);
    if (!is_deferred && has[SMT_DWELL])
        report_late(engine, SMT_LATE_DWELL, object, fence, *fix);
    if (has[SMT_LEAVE])
        report_late(engine, SMT_LATE_LEAVE, object, fence, *fix);
}

static void report_visits(SmtEngine *engine, SmtObject *object, const SmtGap *gap,
                          const SmtFix *fix)
{
    SmtArrivals *recent = &object->recent;
    bool is_new = !is_being_filled(recent, gap);

    if (is_new)
        smt_end_visits(engine, object);

    /* The array is moved and not copied, so that it has one owner even if the host jumps out. */
    SmtObject past = {.memberships = recent->visits};
    recent->visits = (SmtMembershipArray){.host = engine->host};
    if (is_new && has_start(gap))
        add_known_visits(engine, &past, &gap->from);
    find_fences_at(engine, fix);
    for (size_t i = 0; i < past.memberships.count; i++) {
        SmtWatch *fence = smt_find_watch(engine, past.memberships.items[i].id);

        if (fence && !fence->query)
            smt_array_push(&engine->found, fence);
    }
    smt_sort_found(engine);
    for (size_t i = 0; i < engine->found.count; i++)
        evaluate_visit(engine, engine->found.items[i], object, &past, gap, fix);
    recent->visits = past.memberships;
}

static void fill_gap(SmtEngine *engine, SmtObject *object, SmtGap *gap, const SmtFix *fix)
{
    SmtArrivals *recent = &object->recent;
    SmtGap before = {gap->from, *fix};
    int64_t step = has_start(gap) ? fix->time - gap->from.time : 0;

    report_visits(engine, object, gap, fix);
    gap->from = *fix;
    recent->rest = *gap;
    recent->is_filling = recent->is_active = true;
    recent->is_nearly_full = gap->to.time - fix->time <= SMT_MAX(SHORT_REST, 2 * step);
    remember_gap(object, before);
    smt_mark_changed(engine, object);
}

static bool arrive_late(SmtEngine *engine, SmtObject *object, const SmtFix *fix, int64_t now,
                        bool keeps_outliers, SmtArrival *arrival)
{
    SmtGap *gap = find_gap(&object->recent, fix->time);

    *arrival = SMT_ARRIVAL_LATE;
    if (!gap)
        return true;
    if (gap->to.time > now + AHEAD && llabs(fix->time - now) < gap->to.time - now) {
        *arrival = SMT_ARRIVAL_CORRECTS;
        return correct_future(engine, object, *gap, fix, now);
    }
    if (keeps_outliers ||
        !((has_start(gap) && smt_is_jump(&gap->from, fix)) || smt_is_jump(fix, &gap->to)))
        fill_gap(engine, object, gap, fix);
    return smt_engine_succeeded(engine);
}

bool smt_arrive(SmtEngine *engine, SmtObject *object, const SmtFix *fix, int64_t now,
                bool keeps_outliers, SmtArrival *arrival)
{
    SmtArrivals *recent = &object->recent;

    *arrival = SMT_ARRIVAL_GLITCH;
    if (!keeps_outliers && fix->lon == 0 && fix->lat == 0)
        return true;
    *arrival = SMT_ARRIVAL_LATE;
    if (fix->time > now + AHEAD && fix->time >= recent->distrusted[0] &&
        fix->time <= recent->distrusted[1])
        return true;
    if (smt_is_late(object, fix))
        return arrive_late(engine, object, fix, now, keeps_outliers, arrival);
    if (recent->has_suspect && fix->time <= recent->suspect.time) {
        if (fix->time == recent->suspect.time || smt_is_jump(&object->fix, fix))
            return true;
    } else if (recent->has_suspect) {
        bool is_glitch = smt_is_jump(&recent->suspect, fix) && !smt_is_jump(&object->fix, fix);

        recent->has_suspect = false;
        if (!is_glitch && !track_next(engine, object, recent->suspect, now))
            return false;
    }
    if (!keeps_outliers && object->has_fix && smt_is_jump(&object->fix, fix)) {
        *arrival = SMT_ARRIVAL_HELD;
        recent->has_suspect = true;
        recent->suspect = *fix;
        smt_mark_changed(engine, object);
        return smt_engine_succeeded(engine);
    }
    *arrival = SMT_ARRIVAL_TRACKED;
    return track_next(engine, object, *fix, now);
}

bool smt_end_arrivals(SmtEngine *engine)
{
    for (size_t i = 0; i < engine->changed.count; i++) {
        if (engine->changed.items[i]->recent.is_nearly_full)
            smt_end_visits(engine, engine->changed.items[i]);
    }
    return smt_engine_succeeded(engine);
}
