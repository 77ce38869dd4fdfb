/* Checks the motion model, the search of the training set and the calibration of radii. */
#include "support/testing.h"

#include <stdlib.h>

#include "core/predict/calibration.h"
#include "support/history.h"

#define START INT64_C(1700000000000)
#define MINUTE 60000

typedef struct {
    SmtFix home;
    double speed;
    double heading;      /* radians from east */
    double turn;         /* radians per second */
    double acceleration; /* the share of the speed that is gained per second */
} Course;

/* Returns a random position, which is often at a pole or on the antimeridian. */
static SmtFix random_home(void)
{
    int64_t lon = random_between(-SMT_LON_MAX, SMT_LON_MAX);
    int64_t lat = random_between(-SMT_LAT_MAX, SMT_LAT_MAX);

    return (SmtFix){START, (int32_t)ONE_OF(lon, SMT_LON_MAX, -SMT_LON_MAX),
                    (int32_t)ONE_OF(lat, lat, SMT_LAT_MAX, -SMT_LAT_MAX)};
}

static Course random_course(void)
{
    Course course = {.home = random_home()};

    course.speed = random_real(3, 250);
    course.heading = random_real(0, 7);
    return course;
}

/* Follows a course with a fix every ten seconds. The fix with the index at_home is at its home. */
static void sail(Course course, size_t count, size_t at_home, History *history)
{
    SmtPlane plane = smt_plane_at(&course.home);
    SmtOffset places[MAX_HISTORY] = {{0, 0}};

    for (size_t i = 1; i < count; i++) {
        course.heading += 10 * course.turn;
        course.speed *= 1 + 10 * course.acceleration;
        places[i] = smt_offset_add(places[i - 1], 10 * course.speed,
                                   (SmtOffset){cos(course.heading), sin(course.heading)});
    }
    *history = (History){.timed = true, .max_gap = SMT_DEFAULT_MAX_GAP, .count = count};
    for (size_t i = 0; i < count; i++) {
        history->fixes[i] = smt_plane_fix(&plane, smt_offset_add(places[i], -1, places[at_home]));
        history->fixes[i].time = course.home.time + (int64_t)i * 10000;
    }
}

static SmtPrediction predict_from(History history, size_t count, const SmtTrainingSet *training_set,
                                  int64_t horizon)
{
    history.count = count;

    SmtBuffer stored = store_history(&history);
    SmtTrace trace = open_trace(&stored);
    SmtRecent recent;
    SmtForecast forecast;

    assert_succeeds(smt_recent_fixes(&trace, &recent));
    size_t latest = SMT_MIN(count, SMT_RECENT_FIXES);
    bool repeats = false;
    for (size_t i = count - latest + 1; i < count; i++)
        repeats |= smt_metres_apart(&history.fixes[i - 1], &history.fixes[i]) == 0;
    if (!repeats) {
        assert_int_equal(recent.count, latest);
        assert_memory_equal(recent.fixes, history.fixes + count - latest, latest * sizeof(SmtFix));
    }
    smt_start_forecast(&forecast, &recent, training_set, SMT_NO_OBJECT_ID, (SmtHoldout){0});
    smt_buffer_free(&stored);
    return smt_forecast_at(&forecast, horizon);
}

static bool train(const History *history, SmtObjectId object_id, SmtTrainingSet *training_set,
                  SmtTrials *trials)
{
    Usage faults = usage;

    usage.failing_allocation = usage.cancelling_poll = 0;
    SmtBuffer stored = store_history(history);
    SmtTrace trace = open_trace(&stored);
    faults.live_bytes = usage.live_bytes;
    usage = faults;

    bool succeeded = smt_training_set_add(training_set, &trace, object_id) &&
                     (!trials || smt_trials_add(trials, &trace, object_id));
    smt_buffer_free(&stored);
    return succeeded;
}

static void a_straight_course_continues_in_spite_of_noise(void **state)
{
    while (next_case(300)) {
        History truth;
        size_t count = (size_t)random_between(12, 200);

        sail(random_course(), count + 60, count - 1, &truth);
        History seen = truth;
        SmtFix *corrupted = &seen.fixes[count - 1 - random_below(4)];
        if (one_in(2))
            corrupted->lat += corrupted->lat > 0 ? -SMT_UNITS_PER_DEGREE : SMT_UNITS_PER_DEGREE;
        else if (smt_metres_apart(corrupted - 1, corrupted) > 600)
            *corrupted = (SmtFix){corrupted->time, corrupted[-1].lon, corrupted[-1].lat};

        SmtPrediction prediction = predict_from(seen, count, NULL, 10 * MINUTE);
        assert_int_equal(prediction.fix.time, truth.fixes[count + 59].time);
        assert_near(smt_metres_apart(&prediction.fix, &truth.fixes[count + 59]), 0, 20);
    }
}

static void turns_and_changes_of_speed_beat_the_straight_line(void **state)
{
    while (next_case(200)) {
        Course course = random_course();
        History history;

        if (one_in(2))
            course.turn = random_real(0.002, 0.008) * (double)ONE_OF(-1, 1);
        else
            course.acceleration = random_real(-0.002, -0.001);
        sail(course, 37, 30, &history);

        SmtPrediction prediction = predict_from(history, 31, NULL, MINUTE);
        const SmtFix *truth = &history.fixes[36];
        SmtFix straight = smt_step_at(&history.fixes[29], &history.fixes[30], truth->time);
        assert_in_range(prediction.method, SMT_METHOD_TURN, SMT_METHOD_RECURSIVE);
        assert_true(smt_metres_apart(&prediction.fix, truth) <
                    0.5 * smt_metres_apart(&straight, truth));
    }
}

static void a_first_fix_has_a_radius_that_holds(void **state)
{
    while (next_case(100)) {
        History truth;

        sail(random_course(), 7, 0, &truth);
        SmtPrediction prediction = predict_from(truth, 1, NULL, MINUTE);
        assert_int_equal(prediction.method, SMT_METHOD_UNKNOWN);
        assert_true(smt_metres_apart(&prediction.fix, &truth.fixes[6]) <
                    smt_radius_of(NULL, &prediction, MINUTE, 50).metres);
    }
}

static void the_velocity_is_taken_across_a_gap(void **state)
{
    while (next_case(100)) {
        History truth;

        sail(random_course(), 200, 100, &truth);
        History seen = truth;
        size_t count = (size_t)random_between(1, 30);
        seen.max_gap = 10 * MINUTE;
        seen.fixes[count] = truth.fixes[100];

        SmtPrediction prediction = predict_from(seen, count + 1, NULL, 10 * MINUTE);
        assert_near(smt_metres_apart(&prediction.fix, &truth.fixes[160]), 0, 20);
        assert_true(prediction.spread > 2 * predict_from(truth, 101, NULL, 10 * MINUTE).spread);

        seen.fixes[count].time += INT64_C(30) * 24 * 60 * MINUTE;
        assert_int_equal(predict_from(seen, count + 1, NULL, MINUTE).method, SMT_METHOD_UNKNOWN);
    }
}

static void a_frozen_position_is_ignored_in_flight_but_a_real_stop_is_not(void **state)
{
    while (next_case(200)) {
        Course course = random_course();
        History truth;
        bool flies = one_in(2);
        size_t repeats = (size_t)random_between(47, 75);

        course.speed = flies ? random_real(60, 250) : random_real(3, 40);
        sail(course, 120, 30, &truth);
        History seen = truth;
        for (size_t i = 31; i <= 30 + repeats; i++)
            seen.fixes[i] = (SmtFix){truth.fixes[i].time, truth.fixes[30].lon, truth.fixes[30].lat};

        SmtPrediction prediction = predict_from(seen, 31 + repeats, NULL, MINUTE);
        bool continues = flies && repeats < 60;
        assert_int_equal(prediction.method == SMT_METHOD_STILL, !continues);
        assert_near(smt_metres_apart(&prediction.fix, &truth.fixes[continues ? 36 + repeats : 30]),
                    0, 20);
    }
}

static void scramble(History *history)
{
    SmtFix fix = random_home();

    *history = (History){.timed = true, .max_gap = ONE_OF(1, MINUTE, SMT_UNLIMITED_GAP)};
    history->count = (size_t)random_between(1, 60);
    for (size_t i = 0; i < history->count; i++) {
        SmtPlane plane = smt_plane_at(&fix);
        double reach = (double)ONE_OF(0, 1, 300, 300, 5000, 20015114);
        int64_t time = fix.time + ONE_OF(0, 1, 1000, 30000, 30000, INT64_C(100000000000));

        fix = smt_plane_fix(&plane, (SmtOffset){reach, random_real(-reach, reach)});
        fix.time = time;
        history->fixes[i] = fix;
    }
    smt_sort_fixes(history->fixes, history->count);
}

static void any_fixes_give_a_valid_prediction(void **state)
{
    size_t followed = 0;

    while (next_case(2000)) {
        SmtTrainingSet training_set = smt_new_training_set(&test_host);
        History history;
        int64_t horizon = ONE_OF(0, 1, 10 * MINUTE, SMT_MAX_HORIZON);

        scramble(&history);
        assert_succeeds(train(&history, 1, &training_set, NULL) &&
                        smt_training_set_index(&training_set));

        SmtPrediction prediction =
            predict_from(history, 1 + random_below(history.count), &training_set, horizon);
        double radius = smt_radius_of(NULL, &prediction, horizon, 90).metres;
        assert_succeeds(smt_fix_check(&test_host, &prediction.fix));
        assert_true(isfinite(prediction.spread) && prediction.speed <= SMT_MAX_SPEED + 1);
        assert_true(radius >= 1 && radius < 20016000);
        followed += prediction.method == SMT_METHOD_HISTORY;
        smt_training_set_free(&training_set);
    }
    assert_share_of_cases(followed, 3);
}

static void random_ship(const SmtPlane *sea, int64_t time, History *history)
{
    Course course = random_course();

    course.home = smt_plane_fix(sea, (SmtOffset){0, random_real(-3000, 3000)});
    course.home.time = time;
    course.speed = random_real(3, 9);
    course.turn = random_real(-0.001, 0.001);
    sail(course, 400, random_below(400), history);
}

static bool train_on_fleet(SmtFix home, size_t ships, SmtTrainingSet *training_set,
                           SmtTrials *trials)
{
    SmtPlane plane = smt_plane_at(&home);

    for (size_t i = 0; i < ships; i++) {
        History history;

        random_ship(&plane, START + (int64_t)i * 60 * MINUTE, &history);
        if (!train(&history, 1 + i % 5, training_set, trials))
            return false;
    }
    return smt_training_set_index(training_set);
}

static int compare_costs(const void *a, const void *b)
{
    return SMT_COMPARE(*(const double *)a, *(const double *)b);
}

/* Computes each passage's minimum cost by a full scan, and sorts the costs. */
static void scan(const SmtTrainingSet *training_set, const SmtLookup *lookup, double *costs,
                 size_t room)
{
    for (size_t i = 0; i < room; i++)
        costs[i] = lookup->max_cost;
    for (size_t i = 0; i < training_set->points.count; i++) {
        const SmtTrainingPoint *point = training_set->points.items + i;
        const SmtPassage *passage = training_set->passages.items + point->passage;
        int64_t time = training_set->waypoints.items[point->waypoint].time;
        double cost = 0;

        if (passage->trip == lookup->holdout.trip ||
            (time >= lookup->holdout.start && time < lookup->holdout.end))
            continue;
        for (int axis = 0; axis < SMT_STATE_AXES; axis++)
            cost += pow((double)point->state.axes[axis] - lookup->state.axes[axis], 2);
        cost *= passage->object_id == lookup->object_id ? 1 : lookup->other_object_factor;
        assert_true(point->passage < room);
        costs[point->passage] = fmin(costs[point->passage], cost);
    }
    qsort(costs, room, sizeof *costs, compare_costs);
}

static void the_index_finds_what_a_scan_does_and_reads_little(void **state)
{
    while (next_case(6)) {
        SmtTrainingSet training_set = smt_new_training_set(&test_host);
        SmtFix home = random_home();
        SmtPlane plane = smt_plane_at(&home);
        size_t visited = 0;

        assert_succeeds(train_on_fleet(home, 300, &training_set, NULL));
        for (int i = 0; i < 20; i++) {
            SmtLookup lookup = {smt_motion_state(&plane, (SmtOffset){random_real(-6, 6), 3}),
                                random_below(6),
                                4,
                                (double)ONE_OF(1000000, INT64_MAX),
                                {(uint32_t)random_below(300), START, START + ONE_OF(0, 200000000)}};
            SmtNeighbours found;
            double costs[1000];

            smt_training_set_search(&training_set, &lookup, &found);
            scan(&training_set, &lookup, costs, SMT_LENGTH_OF(costs));
            for (int k = 0; k < SMT_ANALOGUES; k++)
                assert_near(k < found.count ? found.best[k].cost : lookup.max_cost, costs[k], 1e-3);
            visited += found.visited;
        }
        assert_true(visited / 20 < training_set.points.count / 4);
        smt_training_set_free(&training_set);
    }
}

/* If a trial saw its own trip, it would be right to the metre, and the radii far too small. */
static void radii_hold_new_ships_as_often_as_they_claim(void **state)
{
    static SmtCalibration calibration;

    while (next_case(1)) {
        SmtTrainingSet training_set = smt_new_training_set(&test_host);
        SmtTrials trials = smt_new_trials(&test_host);
        SmtFix home = random_home();
        SmtPlane plane = smt_plane_at(&home);
        int held[2] = {0, 0};

        assert_succeeds(train_on_fleet(home, 500, &training_set, &trials));
        assert_succeeds(smt_calibrate(&trials, &training_set, &calibration));
        for (int i = 0; i < 1000; i++) {
            History history;
            size_t count = (size_t)random_between(7, 340);

            random_ship(&plane, START + random_between(0, 600) * 60 * MINUTE, &history);
            SmtPrediction prediction = predict_from(history, count, &training_set, 10 * MINUTE);
            double error = smt_metres_apart(&prediction.fix, &history.fixes[count + 59]);
            held[0] += error <= smt_radius_of(&calibration, &prediction, 10 * MINUTE, 50).metres;
            held[1] += error <= smt_radius_of(&calibration, &prediction, 10 * MINUTE, 90).metres;
        }
        assert_in_range(held[0], 480, 750);
        assert_in_range(held[1], 880, 975);
        smt_training_set_free(&training_set);
        smt_trials_free(&trials);
    }
}

/*
 * The ships are far apart, and only the last quarter of the training set turn. In one quantile over
 * the whole period, their errors would count as outliers.
 */
static void radii_hold_in_the_worst_period(void **state)
{
    static SmtCalibration calibration;

    while (next_case(1)) {
        SmtTrainingSet training_set = smt_new_training_set(&test_host);
        SmtTrials trials = smt_new_trials(&test_host);
        int held = 0;

        for (int i = 0; i < 600; i++) {
            Course course = {{START + (int64_t)i * 60 * MINUTE, i * 1000000, 0}, .speed = 5};
            History history;

            course.turn = i < 300 ? 0 : random_real(-0.001, 0.001);
            sail(course, 100, 0, &history);
            if (i < 400) {
                assert_succeeds(train(&history, 1, &training_set, &trials));
                continue;
            }
            if (i == 400)
                assert_succeeds(smt_training_set_index(&training_set) &&
                                smt_calibrate(&trials, &training_set, &calibration));

            SmtPrediction prediction =
                predict_from(history, 7 + 6 * random_below(6), &training_set, 10 * MINUTE);
            const SmtFix *truth = &history.fixes[(prediction.fix.time - course.home.time) / 10000];
            held += smt_metres_apart(&prediction.fix, truth) <=
                    smt_radius_of(&calibration, &prediction, 10 * MINUTE, 80).metres;
        }
        assert_in_range(held, 155, 192);
        smt_training_set_free(&training_set);
        smt_trials_free(&trials);
    }
}

static void training_fails_cleanly_at_any_point(void **state)
{
    static SmtCalibration calibration;
    size_t failures = 0;

    while (next_case(60)) {
        SmtTrainingSet training_set = smt_new_training_set(&test_host);
        SmtTrials trials = smt_new_trials(&test_host);
        bool cancels = one_in(2);

        usage = (Usage){0};
        *(cancels ? &usage.cancelling_poll : &usage.failing_allocation) = 1 + random_below(150);
        if (!train_on_fleet(random_home(), 3, &training_set, &trials) ||
            !smt_calibrate(&trials, &training_set, &calibration)) {
            assert_int_equal(test_host.status, cancels ? SMT_ERROR_CANCELLED : SMT_ERROR_MEMORY);
            failures++;
        }
        smt_training_set_free(&training_set);
        smt_trials_free(&trials);
        assert_int_equal(usage.live_bytes, 0);
    }
    assert_share_of_cases(failures, 50);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CORE_TEST(a_straight_course_continues_in_spite_of_noise),
        CORE_TEST(turns_and_changes_of_speed_beat_the_straight_line),
        CORE_TEST(a_first_fix_has_a_radius_that_holds),
        CORE_TEST(the_velocity_is_taken_across_a_gap),
        CORE_TEST(a_frozen_position_is_ignored_in_flight_but_a_real_stop_is_not),
        CORE_TEST(any_fixes_give_a_valid_prediction),
        CORE_TEST(the_index_finds_what_a_scan_does_and_reads_little),
        CORE_TEST(radii_hold_new_ships_as_often_as_they_claim),
        CORE_TEST(radii_hold_in_the_worst_period),
        CORE_TEST(training_fails_cleanly_at_any_point),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
