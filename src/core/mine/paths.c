/*
 * Cleans each trip of glitches and jitter, which gives a path, and resamples the paths into evenly
 * spaced points.
 */
#include <math.h>

#include "core/base/array.h"
#include "core/mine/internal.h"
#include "core/trace/glitch.h"

/* After more glitches in a row than this, the position has really jumped, and a new path starts. */
#define MAX_GLITCHES 5

/*
 * A position that repeats for up to this long may be a receiver's stale output. For any longer, the
 * device is taken to have really stayed there.
 */
#define STALE_MILLISECONDS 60000

#define FRACTION_PARTS (INT64_C(1) << 30)

typedef struct {
    SmtMiner *miner;
    SmtTripPath path;   /* the current path, if its fix_count is not 0 */
    SmtFix kept;        /* the path's latest fix */
    SmtFix last;        /* the latest fix that was not a glitch */
    int64_t moved_time; /* when the position in "last" was first reported */
    int glitches;       /* the number of glitches in a row */
    SmtStepJudge judge;
    uint32_t index; /* the current fix's index in its trip */
} PathBuilder;

static double spacing_of(const SmtMiner *miner)
{
    return miner->epsilon / SMT_POINTS_PER_EPSILON;
}

/* These include the spare room in arrays and maps, and a point's share of the later steps. */
#define BYTES_PER_FIX 24
#define BYTES_PER_POINT 56
#define BYTES_PER_CELL 150

bool smt_check_mining_memory(const SmtMiner *miner, size_t cells)
{
    return (double)miner->fixes.count * BYTES_PER_FIX +
                   (double)miner->point_count * BYTES_PER_POINT + (double)cells * BYTES_PER_CELL <=
               (double)miner->max_bytes ||
           smt_fail(miner->host, SMT_ERROR_LIMIT,
                    "Use a larger epsilon or fewer traces, or set work_mem higher than that.",
                    "the trips at epsilon %.15g need more than %zu MB of memory", miner->epsilon,
                    miner->max_bytes >> 20);
}

static bool keep_fix(PathBuilder *builder, const SmtFix *fix)
{
    if (builder->path.fix_count++ > 0)
        builder->path.whole.metres += smt_step_metres(&builder->kept, fix);
    builder->kept = *fix;
    return smt_array_push(&builder->miner->fixes, *fix);
}

static bool close_path(PathBuilder *builder)
{
    SmtMiner *miner = builder->miner;
    SmtTripPath *path = &builder->path;

    if (path->fix_count == 0)
        return true;

    double points = floor(path->whole.metres / spacing_of(miner)) + 1;
    if (points + (double)miner->point_count > SMT_MAX_MINED_POINTS)
        return smt_fail(miner->host, SMT_ERROR_LIMIT, "Use a larger epsilon, or fewer traces.",
                        "the trips at epsilon %.15g need more than the %d points allowed",
                        miner->epsilon, SMT_MAX_MINED_POINTS);
    path->point_count = (uint32_t)points;
    path->whole.last_time = builder->last.time;
    miner->point_count += path->point_count;
    smt_array_push(&miner->paths, *path);
    path->fix_count = 0;
    return !miner->paths.failed && smt_check_mining_memory(miner, 0);
}

static bool start_path(PathBuilder *builder, const SmtFix *fix)
{
    if (!close_path(builder))
        return false;
    builder->path.first_fix = builder->miner->fixes.count;
    builder->path.whole.first_time = builder->moved_time = fix->time;
    builder->path.whole.metres = 0;
    builder->last = *fix;
    builder->glitches = 0;
    return keep_fix(builder, fix);
}

/* Finds out whether the fix could be reached only at an impossible speed. */
static bool judge_fix(PathBuilder *builder, const SmtFix *fix, bool *is_glitch)
{
    double metres = smt_step_metres(&builder->last, fix);
    int64_t elapsed = fix->time - builder->last.time;
    int64_t repeated = builder->last.time - builder->moved_time;

    *is_glitch = metres > spacing_of(builder->miner) &&
                 smt_is_too_fast(metres, elapsed + (repeated <= STALE_MILLISECONDS ? repeated : 0));

    /* Each glitch that was skipped may have been a tie, set apart from the one before it. */
    if (elapsed <= SMT_TIE_MILLISECONDS * (builder->glitches + INT64_C(1)))
        elapsed = 0;
    return !*is_glitch ||
           smt_judge_step(&builder->judge, builder->index, metres, elapsed, is_glitch);
}

/*
 * Keeps the last fix of a stay, so that the stay's time is not spread over the next step. A path
 * that begins with a stay starts at the stay's end.
 */
static bool end_stay(PathBuilder *builder, const SmtFix *last)
{
    if (builder->path.fix_count == 1) {
        builder->path.fix_count = 0;
        builder->miner->fixes.count--;
    }
    return keep_fix(builder, last);
}

/* Returns whether the trip has only ties. It then makes no path, as a route needs a duration. */
static bool is_instant(const PathBuilder *builder)
{
    const SmtTrip *trip = builder->judge.trip;

    return builder->path.whole.timed &&
           trip->summary.last_time - trip->summary.first_time < trip->fix_count;
}

static bool add_fix(PathBuilder *builder, const SmtFix *fix)
{
    SmtFix last = builder->last;
    bool is_glitch;

    if (!judge_fix(builder, fix, &is_glitch))
        return false;
    if (is_glitch)
        return ++builder->glitches <= MAX_GLITCHES || start_path(builder, fix);
    builder->glitches = 0;
    builder->last = *fix;
    if (fix->lon != last.lon || fix->lat != last.lat)
        builder->moved_time = fix->time;
    if (smt_step_metres(&builder->kept, fix) < spacing_of(builder->miner))
        return true;
    if (last.time - builder->kept.time > STALE_MILLISECONDS && !end_stay(builder, &last))
        return false;
    return is_instant(builder) || keep_fix(builder, fix);
}

bool smt_mine_add(SmtMiner *miner, const char *device, SmtTrace *trace)
{
    SmtCursor cursor = {.trace = trace};
    const SmtStepJudge new_judge = {.trace = trace, .trip = &cursor.trip};
    PathBuilder builder = {miner, .path.whole = {device, .timed = trace->timed},
                           .judge = new_judge};

    for (size_t i = 0; smt_cursor_next(&cursor); i++) {
        builder.index = cursor.starts_trip ? 0 : builder.index + 1;
        if (cursor.starts_trip)
            builder.judge = new_judge;
        if (!(cursor.starts_trip ? start_path : add_fix)(&builder, &cursor.fix) ||
            (i % 4096 == 0 && !smt_check_interrupts(miner->host)))
            return false;
    }
    return !cursor.failed && close_path(&builder);
}

int smt_compare_members(const void *first, const void *second)
{
    const SmtMember *a = first;
    const SmtMember *b = second;
    int order = strcmp(a->device, b->device);

    if (order != 0 || a->timed != b->timed)
        return order != 0 ? order : SMT_COMPARE(a->timed, b->timed);
    if (a->first_time != b->first_time)
        return SMT_COMPARE(a->first_time, b->first_time);
    return a->last_time != b->last_time ? SMT_COMPARE(a->last_time, b->last_time)
                                        : SMT_COMPARE(a->metres, b->metres);
}

/* Device names are compared last, so that they only break ties between identical paths. */
static int compare_paths(const void *first, const void *second)
{
    const SmtTripPath *a = first;
    const SmtTripPath *b = second;
    int order = SMT_COMPARE(a->fix_count, b->fix_count);

    for (size_t i = 0; order == 0 && i < a->fix_count; i++)
        order = smt_fix_compare(&a->fixes[i], &b->fixes[i]);
    return order != 0 ? order : smt_compare_members(&a->whole, &b->whole);
}

static bool resample_path(SmtMining *mining, const SmtTripPath *path, SmtPointRun run)
{
    double spacing = spacing_of(mining->miner);
    uint32_t step = 0;
    double start = 0;
    double metres = smt_step_metres(&path->fixes[0], &path->fixes[1]);

    for (uint32_t i = run.first; i < run.end; i++) {
        double at = (i - run.first) * spacing;

        for (; at >= start + metres && step + 2 < path->fix_count; step++) {
            start += metres;
            metres = smt_step_metres(&path->fixes[step + 1], &path->fixes[step + 2]);
        }

        double fraction = metres > 0 ? fmin((at - start) / metres, 1) : 0;
        double epsilons_from_fix = fmin(fraction, 1 - fraction) * metres / mining->miner->epsilon;
        mining->points[i] = (SmtPathPoint){
            .fix = smt_interpolate(&path->fixes[step], &path->fixes[step + 1],
                                   (int64_t)(fraction * (double)FRACTION_PARTS), FRACTION_PARTS),
            .step = step,
            .certainty = (float)(1 / (1 + epsilons_from_fix * epsilons_from_fix))};
        if (!smt_check_interrupts_at(mining, i))
            return false;
    }
    return true;
}

static bool set_headings(SmtMining *mining, SmtPointRun run)
{
    SmtPathPoint *points = mining->points;

    for (uint32_t i = run.first; i < run.end; i++) {
        SmtEastNorth chord = smt_east_north(&points[SMT_MAX(i, run.first + 1) - 1].fix,
                                            &points[SMT_MIN(i + 1, run.end - 1)].fix);
        float length = sqrtf(smt_squared_length(chord));

        if (length > 0)
            points[i].heading = (SmtEastNorth){chord.east / length, chord.north / length};
        if (!smt_check_interrupts_at(mining, i))
            return false;
    }
    return true;
}

bool smt_resample_paths(SmtMining *mining)
{
    SmtMiner *miner = mining->miner;
    SmtTripPath *paths = miner->paths.items;
    size_t count = miner->paths.count;
    SmtPointRun run = {0, 0, 0};

    for (size_t i = 0; i < count; i++)
        paths[i].fixes = miner->fixes.items + paths[i].first_fix;
    if (!smt_sort(miner->host, paths, count, sizeof *paths, compare_paths))
        return false;
    mining->points = smt_resize(miner->host, NULL, miner->point_count, sizeof *mining->points);
    if (!mining->points)
        return false;
    for (uint32_t i = 0; i < count; i++) {
        run = (SmtPointRun){i, run.end, run.end + paths[i].point_count};
        if (paths[i].fix_count == 1)
            mining->points[run.first] = (SmtPathPoint){.fix = paths[i].fixes[0]};
        else if (!resample_path(mining, &paths[i], run) || !set_headings(mining, run))
            return false;
        if (!smt_array_push(&mining->unassigned, run))
            return false;
    }
    return true;
}
