#include "core/trace/parked.h"

#include <stdlib.h>

#include "core/geo/sphere.h"
#include "core/trace/trace.h"

/* Fixes within this many metres are at one place. */
#define PLACE_METRES 200

/* Fewer fixes in a row than this that are away from a place may be bad positions. */
#define MIN_AWAY_FIXES 3

static bool are_apart(const SmtFix *a, const SmtFix *b)
{
    return smt_step_metres(a, b) > PLACE_METRES;
}

/*
 * Returns a fix from the place that holds most of the fixes, if one does (Boyer and Moore's vote).
 */
static const SmtFix *main_place(SmtRecording recording)
{
    const SmtFix *place = recording.fixes;
    size_t lead = 0;

    for (size_t i = 0; i < recording.count; i++) {
        if (lead == 0)
            place = &recording.fixes[i];
        lead = are_apart(place, &recording.fixes[i]) ? lead - 1 : lead + 1;
    }
    return place;
}

static bool is_parked(SmtRecording recording)
{
    const SmtFix *place = main_place(recording);
    size_t away = 0;

    for (size_t i = 0, in_a_row = 0; i < recording.count; i++) {
        in_a_row = are_apart(place, &recording.fixes[i]) ? in_a_row + 1 : 0;
        away += in_a_row > 0;
        if (in_a_row == MIN_AWAY_FIXES)
            return false;
    }
    return 4 * away <= recording.count;
}

/* Returns whether a recording has fixes at both indexes, and no gap between them. */
static bool has_step(SmtRecording recording, size_t from, size_t to)
{
    return from < recording.count && to < recording.count &&
           llabs(recording.fixes[to].time - recording.fixes[from].time) <= SMT_DEFAULT_MAX_GAP;
}

/*
 * Returns whether a fix would join the start or end of a trip by a step that is far longer than the
 * trip's own step there. Another part of the same recording would fit in.
 */
static bool jumps_to(const SmtFix *fix, SmtRecording traveller, size_t end, size_t inner)
{
    const SmtFix *fixes = traveller.fixes;
    double own = has_step(traveller, end, inner) ? smt_step_metres(&fixes[end], &fixes[inner]) : 0;

    return end < traveller.count && llabs(fixes[end].time - fix->time) <= SMT_DEFAULT_MAX_GAP &&
           smt_step_metres(fix, &fixes[end]) > PLACE_METRES + 2 * own;
}

/* The index is that of the traveller's first fix that is not before this one. */
static bool is_elsewhere(const SmtFix *fix, SmtRecording traveller, size_t next)
{
    if (!has_step(traveller, next - 1, next))
        return jumps_to(fix, traveller, next - 1, next - 2) ||
               jumps_to(fix, traveller, next, next + 1);

    const SmtFix *from = &traveller.fixes[next - 1];
    SmtFix there =
        smt_interpolate(from, from + 1, fix->time - from->time, from[1].time - from->time);
    return smt_step_metres(fix, &there) > PLACE_METRES / 2.0;
}

/* Only the traveller's fixes from within the parked recording's time can count against it. */
static void mark_jumps(SmtRecording parked, SmtRecording traveller, int64_t first, int64_t last)
{
    SmtRecording day = smt_recording_between(parked, first, last);

    traveller = smt_recording_between(traveller, parked.fixes->time + 1,
                                      parked.fixes[parked.count - 1].time - 1);
    for (size_t i = 0, next = 0; i < day.count; i++) {
        while (next < traveller.count && traveller.fixes[next].time < day.fixes[i].time)
            next++;
        if (is_elsewhere(&day.fixes[i], traveller, next))
            day.marks[i] = SMT_CONFLICT;
    }
}

void smt_mark_parked(SmtRecording a, SmtRecording b)
{
    int64_t from = SMT_MAX(a.fixes->time, b.fixes->time) - SMT_DEFAULT_MAX_GAP;
    int64_t to =
        SMT_MIN(a.fixes[a.count - 1].time, b.fixes[b.count - 1].time) + SMT_DEFAULT_MAX_GAP;

    for (SmtRecording rest; from <= to && (rest = smt_recording_between(a, from, to)).count > 0;) {
        int64_t first = SMT_MAX(from, rest.fixes->time - SMT_DEFAULT_MAX_GAP);
        int64_t last = first + SMT_DAY;
        SmtRecording a_part =
            smt_recording_between(a, first - SMT_PARKED_CONTEXT, last + SMT_PARKED_CONTEXT);
        SmtRecording b_part =
            smt_recording_between(b, first - SMT_PARKED_CONTEXT, last + SMT_PARKED_CONTEXT);

        if (b_part.count > 0) {
            bool is_a_parked = is_parked(a_part);

            if (is_a_parked != is_parked(b_part))
                mark_jumps(is_a_parked ? a_part : b_part, is_a_parked ? b_part : a_part, first,
                           last);
        }
        from = last + 1;
    }
}
