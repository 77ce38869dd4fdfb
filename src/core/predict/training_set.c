#include "core/predict/training_set.h"

#include "core/base/map.h"

/*
 * The fixes that a model keeps (its waypoints) are at least this far apart in milliseconds and in
 * metres, except at the ends of a stay.
 */
#define WAYPOINT_TIME 20000
#define WAYPOINT_METRES 25.0

/*
 * A long step between two fixes is divided into at most this many parts, by interpolated waypoints.
 * Without them, an object halfway along the step would not find it as a similar movement.
 */
#define MAX_STEP_PARTS 32

#define PASSAGE_TIME 1800000

/* A range of the k-d tree with at most this many points is not split. */
#define LEAF_SIZE 12

/* The state of thinning one trace into waypoints. */
typedef struct {
    SmtTrainingSet *training_set;
    SmtObjectId object_id;
    uint32_t trip;
    uint32_t run_start;
    /* The index of the first passage since the last gap or jump in the trace. */
    size_t first_passage;
    int64_t passage_end;
    SmtFix kept;   /* the latest waypoint */
    SmtFix latest; /* the latest fix that is not noise, even if it is no waypoint */
} Thinning;

typedef struct {
    const SmtTrainingSet *training_set;
    const SmtLookup *lookup;
    SmtNeighbours *found;
    double cost_limit;           /* points at this cost or more cannot enter the result */
    double gaps[SMT_STATE_AXES]; /* the distance on each axis to the current subtree */
} Search;

SmtMotionState smt_motion_state(const SmtPlane *plane, SmtOffset velocity)
{
    SmtMotionState state;

    for (int i = 0; i < 3; i++) {
        state.axes[i] = (float)(plane->centre.axes[i] * SMT_EARTH_RADIUS);
        state.axes[3 + i] = (float)(SMT_VELOCITY_SECONDS * (velocity.east * plane->east.axes[i] +
                                                            velocity.north * plane->north.axes[i]));
    }
    return state;
}

SmtTrainingSet smt_new_training_set(SmtHost *host)
{
    return (SmtTrainingSet){.host = host,
                            .waypoints = {.host = host},
                            .passages = {.host = host},
                            .points = {.host = host}};
}

void smt_training_set_free(SmtTrainingSet *training_set)
{
    smt_array_free(&training_set->waypoints);
    smt_array_free(&training_set->passages);
    smt_array_free(&training_set->points);
}

static uint32_t waypoint_count(const SmtTrainingSet *training_set)
{
    return (uint32_t)training_set->waypoints.count;
}

static void add_point(Thinning *thinning, const SmtFix *fix)
{
    SmtTrainingSet *training_set = thinning->training_set;
    SmtPlane plane = smt_plane_at(fix);
    SmtOffset velocity = smt_offset_times(-1 / smt_seconds_between(&thinning->kept, fix),
                                          smt_plane_offset(&plane, &thinning->kept));

    if (smt_offset_length(velocity) < SMT_MIN_SPEED)
        return;
    if (fix->time >= thinning->passage_end) {
        SmtPassage passage = {thinning->object_id, thinning->trip, thinning->run_start, 0};

        smt_array_push(&training_set->passages, passage);
        thinning->passage_end = fix->time + PASSAGE_TIME;
    }

    SmtTrainingPoint point = {smt_motion_state(&plane, velocity), waypoint_count(training_set),
                              (uint32_t)training_set->passages.count - 1, 0};
    smt_array_push(&training_set->points, point);
}

static void add_waypoint(Thinning *thinning, const SmtFix *fix)
{
    if (waypoint_count(thinning->training_set) > thinning->run_start)
        add_point(thinning, fix);
    smt_array_push(&thinning->training_set->waypoints, *fix);
    thinning->kept = *fix;
}

static void end_run(Thinning *thinning)
{
    SmtTrainingSet *training_set = thinning->training_set;

    if (thinning->latest.time > thinning->kept.time)
        add_waypoint(thinning, &thinning->latest);
    for (size_t i = thinning->first_passage; i < training_set->passages.count; i++)
        training_set->passages.items[i].run_end = waypoint_count(training_set);
    thinning->first_passage = training_set->passages.count;
    thinning->run_start = waypoint_count(training_set);
    thinning->passage_end = SMT_TIME_MIN;
}

static void continue_run(Thinning *thinning, const SmtFix *fix)
{
    if (fix->time - thinning->kept.time < WAYPOINT_TIME ||
        smt_metres_apart(&thinning->kept, fix) < WAYPOINT_METRES)
        return;
    if (thinning->latest.time - thinning->kept.time >= WAYPOINT_TIME)
        add_waypoint(thinning, &thinning->latest);

    SmtFix from = thinning->kept;
    int64_t time = fix->time - from.time;
    int64_t parts = (int64_t)fmin(smt_metres_apart(&from, fix) / (4 * WAYPOINT_METRES),
                                  fmin((double)time / WAYPOINT_TIME, MAX_STEP_PARTS));
    for (int64_t i = 1; i < parts; i++) {
        SmtFix between = smt_step_at(&from, fix, from.time + time * i / parts);

        add_waypoint(thinning, &between);
    }
    add_waypoint(thinning, fix);
}

static bool check_size(const SmtTrainingSet *training_set)
{
    if (training_set->waypoints.failed || training_set->passages.failed ||
        training_set->points.failed)
        return false;
    return waypoint_count(training_set) <= SMT_MAX_WAYPOINTS ||
           smt_fail(training_set->host, SMT_ERROR_LIMIT,
                    "Train on a shorter period, or on mined routes.",
                    "a model cannot have more than %d waypoints", SMT_MAX_WAYPOINTS);
}

bool smt_training_set_add(SmtTrainingSet *training_set, SmtTrace *trace, SmtObjectId object_id)
{
    Thinning thinning = {.training_set = training_set,
                         .object_id = object_id,
                         .first_passage = training_set->passages.count};
    SmtNoiseFilter filter = {.max_gap = trace->max_gap};
    SmtCursor cursor = {.trace = trace};

    if (trace->fix_count == 0)
        return true;
    if (!trace->timed)
        return smt_fail(training_set->host, SMT_ERROR_ARGUMENT, NULL,
                        "cannot learn from a trace without times");
    while (check_size(training_set) && smt_cursor_next(&cursor)) {
        SmtFixClass fix_class = smt_filter_fix(&filter, &cursor.fix);

        if (fix_class == SMT_FIX_STARTS_RUN)
            end_run(&thinning);
        if (cursor.starts_trip) {
            thinning.trip = ++training_set->trip_count;
            thinning.passage_end = SMT_TIME_MIN;
        }
        if (fix_class == SMT_FIX_STARTS_RUN)
            add_waypoint(&thinning, &cursor.fix);
        else if (fix_class == SMT_FIX_CONTINUES_RUN)
            continue_run(&thinning, &cursor.fix);
        thinning.latest = filter.last;
    }
    end_run(&thinning);
    return !cursor.failed && check_size(training_set);
}

static uint32_t widest_axis(const SmtTrainingPoint *points, size_t count)
{
    SmtMotionState low = points->state;
    SmtMotionState high = low;
    uint32_t widest = 0;

    for (size_t i = 1; i < count; i += 1 + count / 64)
        for (int axis = 0; axis < SMT_STATE_AXES; axis++) {
            low.axes[axis] = SMT_MIN(low.axes[axis], points[i].state.axes[axis]);
            high.axes[axis] = SMT_MAX(high.axes[axis], points[i].state.axes[axis]);
        }
    for (uint32_t axis = 1; axis < SMT_STATE_AXES; axis++)
        if (high.axes[axis] - low.axes[axis] > high.axes[widest] - low.axes[widest])
            widest = axis;
    return widest;
}

/* Partitions the points around their median on an axis, by Hoare's selection. */
static bool split_at_middle(SmtHost *host, SmtTrainingPoint *points, size_t count, uint32_t axis)
{
    int64_t middle = (int64_t)count / 2;

    for (int64_t low = 0, high = (int64_t)count - 1; low < high;) {
        int64_t chosen = low + smt_hash_number((uint64_t)(low << 32 | high)) % (high - low + 1);
        float pivot = points[chosen].state.axes[axis];
        int64_t left = low;
        int64_t right = high;

        if (high - low > 1000 && !smt_check_interrupts(host))
            return false;
        while (left <= right) {
            while (points[left].state.axes[axis] < pivot)
                left++;
            while (points[right].state.axes[axis] > pivot)
                right--;
            if (left <= right) {
                SmtTrainingPoint point = points[left];

                points[left++] = points[right];
                points[right--] = point;
            }
        }
        low = right < middle ? left : low;
        high = middle < left ? right : high;
    }
    points[middle].axis = axis;
    return true;
}

static bool build(SmtHost *host, SmtTrainingPoint *points, size_t count)
{
    size_t middle = count / 2;

    return count <= LEAF_SIZE ||
           (split_at_middle(host, points, count, widest_axis(points, count)) &&
            build(host, points, middle) && build(host, points + middle + 1, count - middle - 1));
}

bool smt_training_set_index(SmtTrainingSet *training_set)
{
    return build(training_set->host, training_set->points.items, training_set->points.count);
}

/*
 * Inserts a point into the results, nearest first. Only the nearest point of each passage (half an
 * hour of a trip) is kept, so that one passage cannot fill the results.
 */
static void insert_neighbour(Search *search, SmtNeighbour neighbour)
{
    SmtNeighbours *found = search->found;
    int index = 0;

    while (index < found->count && found->best[index].point->passage != neighbour.point->passage)
        index++;
    if (index < found->count && found->best[index].cost <= neighbour.cost)
        return;
    if (index == SMT_ANALOGUES)
        index--;
    else if (index == found->count)
        found->count++;
    for (; index > 0 && found->best[index - 1].cost > neighbour.cost; index--)
        found->best[index] = found->best[index - 1];
    found->best[index] = neighbour;
    if (found->count == SMT_ANALOGUES)
        search->cost_limit = found->best[SMT_ANALOGUES - 1].cost;
}

static void visit(Search *search, const SmtTrainingPoint *point)
{
    const SmtLookup *lookup = search->lookup;
    double cost = 0;

    search->found->visited++;
    for (int axis = 0; axis < SMT_STATE_AXES; axis++) {
        double gap = (double)point->state.axes[axis] - lookup->state.axes[axis];

        cost += gap * gap;
    }
    if (cost >= search->cost_limit)
        return;

    const SmtPassage *passage = search->training_set->passages.items + point->passage;
    int64_t time = search->training_set->waypoints.items[point->waypoint].time;
    bool is_own = lookup->object_id != SMT_NO_OBJECT_ID && passage->object_id == lookup->object_id;
    if (!is_own)
        cost *= lookup->other_object_factor;
    if (cost < search->cost_limit && passage->trip != lookup->holdout.trip &&
        (time < lookup->holdout.start || time >= lookup->holdout.end))
        insert_neighbour(search, (SmtNeighbour){point, cost, is_own});
}

static void descend(Search *search, const SmtTrainingPoint *points, size_t count, double min_cost)
{
    if (min_cost >= search->cost_limit)
        return;
    if (count <= LEAF_SIZE) {
        for (size_t i = 0; i < count; i++)
            visit(search, &points[i]);
        return;
    }

    const SmtTrainingPoint *middle = points + count / 2;
    const SmtTrainingPoint *sides[] = {points, middle + 1};
    size_t sizes[] = {count / 2, count - count / 2 - 1};
    uint32_t axis = middle->axis;
    double gap = (double)search->lookup->state.axes[axis] - middle->state.axes[axis];
    double old_gap = search->gaps[axis];
    int near = gap > 0;

    descend(search, sides[near], sizes[near], min_cost);
    visit(search, middle);
    search->gaps[axis] = gap;
    descend(search, sides[!near], sizes[!near], min_cost - old_gap * old_gap + gap * gap);
    search->gaps[axis] = old_gap;
}

void smt_training_set_search(const SmtTrainingSet *training_set, const SmtLookup *lookup,
                             SmtNeighbours *found)
{
    Search search = {.training_set = training_set,
                     .lookup = lookup,
                     .found = found,
                     .cost_limit = lookup->max_cost};

    found->count = 0;
    found->visited = 0;
    descend(&search, training_set->points.items, training_set->points.count, 0);
}
