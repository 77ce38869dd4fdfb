#include "core/predict/calibration.h"

#include "core/base/array.h"
#include "core/base/map.h"

#define MAX_SAMPLES 8000
#define MIN_TRIALS 100
#define SAMPLE_TIME 60000

/*
 * Objects below and above this speed (m/s) are calibrated separately, because manoeuvring gives
 * different errors from travelling.
 */
#define TRAVEL_SPEED 2.0

/*
 * A trial prediction may not use its own trip, nor this share of the training period on either side
 * of its time. Neighbouring days are more alike than the training period and the future are, so
 * using them would make the radii too small.
 */
#define HOLDOUT_SHARE 0.1

/*
 * Errors drift over time, so the trials are split into up to this many consecutive periods. The
 * radius is the largest that any of them needs, or that the next one is likely to need.
 */
#define PERIODS 4

/* This share of the trials at either end of the training period may have wrong dates. */
#define STRAY_SHARE 0.05

static const int64_t horizons[SMT_TRIAL_HORIZONS] = {10000,   30000,   60000,    120000,
                                                     300000,  600000,  1200000,  1800000,
                                                     3600000, 7200000, 14400000, 28800000};

struct SmtTrialSample {
    SmtRecent recent;
    SmtObjectId object_id;
    uint32_t trip;
    SmtFix actual[SMT_TRIAL_HORIZONS];
    bool is_known[SMT_TRIAL_HORIZONS];
};

typedef struct {
    int64_t time;
    double ratio; /* the prediction's error divided by its spread */
} Score;

typedef SMT_ARRAY(Score) ScoreArray;

/* All fixes of a trace, and those that are not noise. Each array has room for all of them. */
typedef struct {
    SmtFix *all;
    SmtFix *accepted;
    size_t accepted_count;
    int64_t max_gap;
} Fixes;

SmtTrials smt_new_trials(SmtHost *host)
{
    return (SmtTrials){.samples = {{.host = host}, {.host = host}}};
}

void smt_trials_free(SmtTrials *trials)
{
    smt_array_free(&trials->samples[0]);
    smt_array_free(&trials->samples[1]);
}

/* Returns the slot for a new sample, by reservoir sampling, or NULL if the sample is skipped. */
static SmtTrialSample *reserve_sample(SmtTrials *trials, bool moves)
{
    SmtTrialSampleArray *samples = &trials->samples[moves];
    uint64_t seen = ++trials->seen[moves];
    uint64_t index = smt_hash_number(seen) % seen;

    if (seen <= MAX_SAMPLES)
        return smt_array_extend(samples, 1);
    return index < samples->count ? samples->items + index : NULL;
}

static void fill_sample(SmtTrialSample *sample, const Fixes *fixes, size_t latest)
{
    SmtLookBack look = {0};

    for (size_t i = latest; smt_look_back(&look, &fixes->all[i]) && i > 0;)
        i--;
    smt_end_look_back(&look, fixes->max_gap, &sample->recent);
    for (int h = 0; h < SMT_TRIAL_HORIZONS; h++) {
        int64_t time = fixes->all[latest].time + horizons[h];
        size_t before = smt_run_find(fixes->accepted, fixes->accepted_count, time);
        const SmtFix *from = &fixes->accepted[before];

        sample->is_known[h] =
            before + 1 < fixes->accepted_count && from[1].time - from->time <= fixes->max_gap;
        if (sample->is_known[h])
            sample->actual[h] = smt_step_at(from, from + 1, time);
    }
}

static bool read_fixes(SmtTrace *trace, Fixes *fixes)
{
    SmtNoiseFilter filter = {.max_gap = trace->max_gap};
    SmtCursor cursor = {.trace = trace};

    for (size_t i = 0; i < trace->fix_count && smt_cursor_next(&cursor); i++) {
        fixes->all[i] = cursor.fix;
        if (smt_filter_fix(&filter, &cursor.fix) != SMT_FIX_IS_NOISE)
            fixes->accepted[fixes->accepted_count++] = cursor.fix;
    }
    return !cursor.failed;
}

static bool draw_samples(SmtTrials *trials, SmtTrace *trace, const Fixes *fixes,
                         SmtObjectId object_id)
{
    SmtCursor cursor = {.trace = trace};
    SmtFix previous = fixes->all[0];

    for (size_t i = 0; i < trace->fix_count && smt_cursor_next(&cursor); i++) {
        trials->trip_count += cursor.starts_trip;
        if (cursor.starts_trip)
            previous = cursor.fix;
        if (cursor.fix.time - previous.time < SAMPLE_TIME)
            continue;

        SmtTrialSample *sample =
            reserve_sample(trials, smt_metres_apart(&previous, &cursor.fix) >=
                                       SMT_MIN_SPEED * smt_seconds_between(&previous, &cursor.fix));
        if (sample) {
            *sample = (SmtTrialSample){.object_id = object_id, .trip = trials->trip_count};
            fill_sample(sample, fixes, i);
        }
        previous = cursor.fix;
    }
    return !cursor.failed && !trials->samples[0].failed && !trials->samples[1].failed;
}

bool smt_trials_add(SmtTrials *trials, SmtTrace *trace, SmtObjectId object_id)
{
    if (trace->fix_count == 0)
        return true;

    SmtFix *buffer = smt_allocate(trace->host, trace->fix_count, 2 * sizeof(SmtFix));
    if (!buffer)
        return false;

    Fixes fixes = {buffer, buffer + trace->fix_count, 0, trace->max_gap};
    bool succeeded = read_fixes(trace, &fixes) && draw_samples(trials, trace, &fixes, object_id);
    smt_free(trace->host, buffer);
    return succeeded;
}

/* A prediction without a measured velocity is not calibrated, as training has too few of them. */
static bool lacks_velocity(const SmtPrediction *prediction)
{
    return prediction->method == SMT_METHOD_UNKNOWN || prediction->spans_gap;
}

/*
 * Returns the group in which a prediction is calibrated: 0 for an object at rest, and otherwise 1
 * to 4, by whether it used the history model and whether the object reaches TRAVEL_SPEED.
 */
static int kind_of(const SmtPrediction *prediction)
{
    if (prediction->method == SMT_METHOD_STILL)
        return 0;
    return 1 + (prediction->method == SMT_METHOD_HISTORY) + 2 * (prediction->speed >= TRAVEL_SPEED);
}

static int64_t time_of(const SmtTrialSample *sample)
{
    return sample->recent.fixes[sample->recent.count - 1].time;
}

static void run_trial(const SmtTrialSample *sample, const SmtTrainingSet *training_set,
                      int64_t margin, ScoreArray scores[][SMT_TRIAL_HORIZONS])
{
    int64_t now = time_of(sample);
    SmtForecast forecast;

    smt_start_forecast(&forecast, &sample->recent, training_set, sample->object_id,
                       (SmtHoldout){sample->trip, now - margin, now + margin});
    for (int h = 0; h < SMT_TRIAL_HORIZONS; h++) {
        if (!sample->is_known[h])
            continue;

        SmtPrediction prediction = smt_forecast_at(&forecast, horizons[h]);
        Score score = {now,
                       smt_metres_apart(&prediction.fix, &sample->actual[h]) / prediction.spread};
        if (!lacks_velocity(&prediction))
            smt_array_push(&scores[kind_of(&prediction)][h], score);
    }
}

static int compare_times(const void *a, const void *b)
{
    return SMT_COMPARE(((const Score *)a)->time, ((const Score *)b)->time);
}

static int compare_ratios(const void *a, const void *b)
{
    return SMT_COMPARE(((const Score *)a)->ratio, ((const Score *)b)->ratio);
}

/* Measures the training period without its ends, so that a few wrong dates cannot stretch it. */
static bool measure_period(const SmtTrials *trials, SmtHost *host, double *milliseconds)
{
    ScoreArray times = {.host = host};

    for (int moves = 0; moves < 2; moves++) {
        for (size_t i = 0; i < trials->samples[moves].count; i++)
            smt_array_push(&times, (Score){time_of(&trials->samples[moves].items[i]), 0});
    }

    bool ok =
        !times.failed && smt_sort(host, times.items, times.count, sizeof(Score), compare_times);
    size_t strays = (size_t)(STRAY_SHARE * (double)times.count);
    *milliseconds =
        ok && times.count > 0
            ? (double)(times.items[times.count - 1 - strays].time - times.items[strays].time) /
                  (1 - 2 * STRAY_SHARE)
            : 0;
    smt_array_free(&times);
    return ok;
}

static double quantile(const Score *sorted, size_t count, size_t percent)
{
    return fmax(sorted[((count + 1) * percent + 99) / 100 - 1].ratio, 1e-6);
}

static double largest_of(const double *factors, size_t periods)
{
    double largest = 0;

    for (size_t i = 0; i < periods; i++)
        largest = fmax(largest, factors[i]);
    return largest;
}

/*
 * Returns the largest of the periods' factors, or the upper prediction limit for one more period.
 */
static double allow_for_drift(const double *factors, size_t periods)
{
    /* Student's t at 0.975, by degrees of freedom. Two periods say too little of their spread. */
    static const double t[PERIODS] = {0, 0, 4.303, 3.182};
    double mean = 0, squares = 0, largest = largest_of(factors, periods);

    for (size_t i = 0; i < periods; i++)
        mean += factors[i] / (double)periods;
    for (size_t i = 0; i < periods; i++)
        squares += (factors[i] - mean) * (factors[i] - mean);
    if (periods < 3)
        return largest;
    return fmax(largest, mean + t[periods - 1] * sqrt(squares / (double)(periods - 1) *
                                                      (1 + 1 / (double)periods)));
}

static bool compute_quantiles(ScoreArray *buffer, double *factors)
{
    Score *scores = buffer->items;
    size_t count = buffer->count;
    size_t periods = SMT_MIN(count / MIN_TRIALS, PERIODS);
    double by_period[SMT_PERCENTS][PERIODS];

    if (buffer->failed || periods == 0)
        return !buffer->failed;
    if (!smt_sort(buffer->host, scores, count, sizeof *scores, compare_times))
        return false;
    for (size_t period = 0; period < periods; period++) {
        size_t start = count * period / periods;
        size_t size = count * (period + 1) / periods - start;

        if (!smt_sort(buffer->host, scores + start, size, sizeof *scores, compare_ratios))
            return false;
        for (size_t i = 0; i < SMT_PERCENTS; i++)
            by_period[i][period] = quantile(scores + start, size, SMT_MIN_PERCENT + i);
    }
    for (size_t i = 0; i < SMT_PERCENTS; i++) {
        /* Chance alone can spread the periods widely, so drift may at most halve the misses. */
        double most = largest_of(by_period[(i + SMT_PERCENTS) / 2], periods);

        factors[i] =
            fmax(fmin(allow_for_drift(by_period[i], periods), most), i > 0 ? factors[i - 1] : 0);
    }
    return true;
}

bool smt_calibrate(const SmtTrials *trials, const SmtTrainingSet *training_set,
                   SmtCalibration *calibration)
{
    ScoreArray scores[SMT_PREDICTION_KINDS][SMT_TRIAL_HORIZONS];
    double period;
    bool succeeded = measure_period(trials, training_set->host, &period);

    memset(calibration, 0, sizeof *calibration);
    for (int kind = 0; kind < SMT_PREDICTION_KINDS; kind++)
        for (int h = 0; h < SMT_TRIAL_HORIZONS; h++)
            scores[kind][h] = (ScoreArray){.host = training_set->host};
    for (int moves = 0; moves < 2; moves++) {
        const SmtTrialSampleArray *samples = &trials->samples[moves];

        for (size_t i = 0; succeeded && i < samples->count; i++) {
            run_trial(samples->items + i, training_set, (int64_t)(HOLDOUT_SHARE * period), scores);
            succeeded = smt_check_interrupts(training_set->host);
        }
    }
    for (int kind = 0; kind < SMT_PREDICTION_KINDS; kind++)
        for (int h = 0; h < SMT_TRIAL_HORIZONS; h++) {
            succeeded =
                succeeded && compute_quantiles(&scores[kind][h], calibration->factors[kind][h]);
            smt_array_free(&scores[kind][h]);
        }
    return succeeded;
}

bool smt_confidence_percent(SmtHost *host, double confidence, int *percent)
{
    if (!(confidence >= 0.5 && confidence <= 0.99))
        return smt_fail(host, SMT_ERROR_ARGUMENT, NULL,
                        "confidence must be from 0.5 to 0.99, got %g", confidence);
    *percent = (int)ceil(confidence * 100 - 1e-9);
    return true;
}

/*
 * Returns the factor that turns a spread into a radius at this horizon, interpolated between the
 * calibrated horizons. Returns 0 if the horizon is beyond them, or had too few trials.
 */
static double calibrated_factor(const double factors[][SMT_PERCENTS], int64_t horizon, int column)
{
    int h = 0;

    while (h < SMT_TRIAL_HORIZONS && horizons[h] < horizon)
        h++;
    if (h == SMT_TRIAL_HORIZONS || !(factors[h][column] > 0))
        return 0;
    if (h == 0 || !(factors[h - 1][column] > 0))
        return factors[h][column];

    double share = (double)(horizon - horizons[h - 1]) / (double)(horizons[h] - horizons[h - 1]);
    return share * factors[h][column] + (1 - share) * factors[h - 1][column];
}

SmtRadius smt_radius_of(const SmtCalibration *calibration, const SmtPrediction *prediction,
                        int64_t horizon, int percent)
{
    double factor = calibration && !lacks_velocity(prediction)
                        ? calibrated_factor(calibration->factors[kind_of(prediction)], horizon,
                                            percent - SMT_MIN_PERCENT)
                        : 0;
    bool is_calibrated = factor > 0;

    /*
     * Without calibration, errors are taken to be exponential, with the spread as their mean. For
     * the method "unknown", the spread is already an upper bound.
     */
    if (!is_calibrated)
        factor = prediction->method == SMT_METHOD_UNKNOWN ? 1 : -log(1 - percent / 100.0);

    /* The radius is at least a metre, to cover rounding, and at most half way round the Earth. */
    return (SmtRadius){
        fmax(1, fmin(factor * prediction->spread, SMT_LON_MAX * SMT_METRES_PER_UNIT)),
        is_calibrated};
}
