#include "formats/reading.h"

#include <stdlib.h>
#include <strings.h>

#include "core/geo/sphere.h"
#include "core/trace/order.h"
#include "formats/devices.h"
#include "formats/repeats.h"

#define DAY (SMT_SECONDS_PER_DAY * 1000)

/*
 * A device without a clock writes the day from which it counts: 1980-01-06 for GPS, 1989-12-31 for
 * FIT, or an earlier one such as 1970-01-01.
 */
#define GPS_EPOCH (3657 * DAY)
#define FIT_EPOCH (7304 * DAY)

/* A time may be this far ahead, since a local time is often written as if it were UTC. */
#define FUTURE_MARGIN DAY

/* GPS counts weeks in ten bits. A file is taken to be written within the margin of its fixes. */
#define ROLLOVER (DAY * 7 * 1024)
#define ROLLOVER_MARGIN (60 * DAY)

/* Fixes with small numeric times wait for a real time until they fill this many bytes. */
#define MAX_EARLY_BYTES (1 << 20)

/*
 * At most this many devices are tracked at once, which bounds the memory if a column of row numbers
 * is mistaken for the device.
 */
#define MAX_DEVICES 100000

typedef struct SmtDeviceSource {
    const char *device;
    const char *name; /* the file or subfolder in which the device first appeared */
} DeviceSource;

/*
 * The outlier filter of one device. A fix that jumps away from the last accepted fix is held as the
 * suspect, and is dropped if the next fix shows that the device jumped back.
 */
struct SmtOutlierFilter {
    const char *device;
    SmtOutlierFilter *next;
    SmtFix last;
    SmtFix suspect;
    bool has_suspect;
    SmtReading *reading;
    SmtOrderStream keeper; /* takes the accepted fixes, and keeps the order of equal times */
};

static bool count_bad_row(SmtReading *reading, const char *consequence)
{
    if (++reading->skipped_rows <= SMT_NAMED_ROWS)
        reading->warn(reading, consequence);
    return true;
}

bool smt_skip_row(SmtReading *reading)
{
    return count_bad_row(reading, "row skipped");
}

bool smt_omit_points(SmtReading *reading, SmtOmission reason, uint64_t count)
{
    reading->omitted[reason] += count;
    return true;
}

static bool abandon_file(SmtReading *reading)
{
    reading->partial_files += reading->file_has_fixes;
    reading->skipped_files += !reading->file_has_fixes;
    reading->warn(reading, reading->file_has_fixes ? "rest of file skipped" : "file skipped");
    return true;
}

bool smt_skip_file(SmtReading *reading)
{
    return reading->in_folder && abandon_file(reading);
}

bool smt_skip_damage(SmtReading *reading, bool resumes)
{
    if (resumes)
        return count_bad_row(reading, "skipped to the next point");
    return (reading->in_folder || reading->file_has_fixes) && abandon_file(reading);
}

bool smt_skip_truncated_end(SmtReading *reading)
{
    smt_set_error(reading->host, SMT_ERROR_MALFORMED, NULL, "the file is cut short");
    return smt_skip_row(reading);
}

bool smt_skip_other_file(SmtReading *reading)
{
    reading->other_files++;
    smt_set_error(reading->host, SMT_OK, NULL, "passed over, as it is %s",
                  reading->in_takeout  ? "not the Takeout's location history"
                  : reading->in_export ? "not one of the export's recordings"
                                       : "no location file");
    smt_warn_once(reading, SMT_WARNING_OTHER_FILE);
    return true;
}

void smt_warn_once(SmtReading *reading, SmtReadingWarning warning)
{
    if (!(reading->warnings_given & warning))
        reading->warn(reading, "note");
    reading->warnings_given |= warning;
}

const char *smt_omission_name(SmtOmission reason)
{
    static const char *const names[SMT_OMISSION_COUNT] = {
        [SMT_OMIT_UNTIMED] = "without a time",
        [SMT_OMIT_VOID] = "without a position",
        [SMT_OMIT_PLACE] = "of places or planned routes",
        [SMT_OMIT_INVALID] = "marked as invalid",
        [SMT_OMIT_INACCURATE] = "of poor accuracy",
        [SMT_OMIT_OTHER_DEVICE] = "of devices other than the one that travels",
        [SMT_OMIT_REPEAT] = "repeated from another snapshot",
        [SMT_OMIT_OVERLAP] = "that the Timeline also has in another form",
        [SMT_OMIT_PLACEHOLDER_TIME] = "with a placeholder time, such as 1970",
        [SMT_OMIT_FUTURE_TIME] = "with a time in the future",
        [SMT_OMIT_ZERO] = "at (0, 0)",
        [SMT_OMIT_JUMP] = "that jumped away and back",
    };

    return names[reason];
}

static bool source_has_device(const void *source, const void *device)
{
    return strcmp(((const DeviceSource *)source)->device, device) == 0;
}

static bool add_source(SmtReading *reading, const char *device)
{
    size_t device_size = strlen(device) + 1;
    size_t name_size = strlen(reading->device) + 1;
    DeviceSource *source = smt_allocate(reading->host, 1, sizeof *source + device_size + name_size);

    if (!source)
        return false;

    char *texts = (char *)(source + 1);
    *source = (DeviceSource){memcpy(texts, device, device_size),
                             memcpy(texts + device_size, reading->device, name_size)};
    if (smt_map_add(&reading->sources->by_device, smt_hash_text(device, 0), source))
        return true;
    smt_free(reading->host, source);
    return false;
}

/*
 * Warns if a device has already appeared in a file or subfolder of another name, unless
 * reading->sources is NULL. Returns false only if memory runs out.
 */
static bool check_shared_device(SmtReading *reading, const char *device)
{
    SmtDeviceSources *sources = reading->sources;

    if (!sources || reading->is_snapshot || (reading->warnings_given & SMT_WARNING_SHARED_DEVICE))
        return true;
    if (!sources->latest || strcmp(sources->latest->device, device) != 0) {
        const DeviceSource *found =
            smt_map_find(&sources->by_device, smt_hash_text(device, 0), source_has_device, device);

        if (!found)
            return sources->by_device.count == MAX_DEVICES || add_source(reading, device);
        sources->latest = found;
    }
    if (strcmp(sources->latest->name, reading->device) != 0) {
        smt_set_error(reading->host, SMT_OK,
                      "If they are different riders, --device-column '' names each after its file.",
                      "\"%.60s\" and \"%.60s\" both hold device \"%.60s\", which counts as one",
                      sources->latest->name, reading->device, device);
        smt_warn_once(reading, SMT_WARNING_SHARED_DEVICE);
    }
    return true;
}

void smt_device_sources_free(SmtDeviceSources *sources)
{
    for (size_t i = 0; i < sources->by_device.capacity; i++)
        smt_free(sources->by_device.host, sources->by_device.items[i]);
    smt_map_free(&sources->by_device);
}

/* Passes a fix to reading->sink, and counts it unless the sink rejects it as a bad row. */
static bool send_fix(void *filter, const SmtFix *fix)
{
    SmtReading *reading = ((SmtOutlierFilter *)filter)->reading;
    const char *device = ((SmtOutlierFilter *)filter)->device;
    uint64_t skipped = reading->skipped_rows;

    if (!check_shared_device(reading, device) || !reading->sink.fix(reading, device, fix))
        return false;
    reading->fixes += reading->skipped_rows == skipped;
    return true;
}

static bool filter_has_device(const void *filter, const void *device)
{
    return strcmp(((const SmtOutlierFilter *)filter)->device, device) == 0;
}

/*
 * Frees the filters. If ok, their suspects are sent first, since nothing showed them to be jumps.
 */
static bool end_filters(SmtReading *reading, bool ok)
{
    smt_map_free(&reading->filters.by_device);
    for (SmtOutlierFilter *filter = reading->filters.first, *next; filter; filter = next) {
        next = filter->next;
        if (ok && filter->has_suspect)
            ok = smt_keeper_add(&filter->keeper, &filter->suspect);
        ok = smt_keeper_end(&filter->keeper, ok);
        smt_free(reading->host, filter);
    }
    memset(&reading->filters, 0, sizeof reading->filters);
    return ok;
}

static bool add_filter(SmtReading *reading, const char *device, const SmtFix *fix)
{
    size_t size = strlen(device) + 1;

    if (reading->filters.by_device.count == MAX_DEVICES && !end_filters(reading, true))
        return false;

    SmtOutlierFilter *filter = smt_allocate(reading->host, 1, sizeof *filter + size);
    if (!filter)
        return false;
    *filter = (SmtOutlierFilter){
        memcpy(filter + 1, device, size), reading->filters.first, .last = *fix, .reading = reading,
        .keeper = {.take = send_fix, .context = filter, .held.host = reading->host}};
    reading->filters.first = reading->filters.latest = filter;
    reading->filters.by_device.host = reading->host;
    return smt_map_add(&reading->filters.by_device, smt_hash_text(device, 0), filter) &&
           smt_keeper_add(&filter->keeper, fix);
}

static SmtOutlierFilter *find_filter(SmtReading *reading, const char *device)
{
    if (!reading->filters.latest || strcmp(reading->filters.latest->device, device) != 0)
        reading->filters.latest = smt_map_find(&reading->filters.by_device,
                                               smt_hash_text(device, 0), filter_has_device, device);
    return reading->filters.latest;
}

static bool resolve_suspect(SmtReading *reading, SmtOutlierFilter *filter, const SmtFix *next)
{
    filter->has_suspect = false;
    if (smt_is_jump(&filter->suspect, next) && !smt_is_jump(&filter->last, next))
        return smt_omit_points(reading, SMT_OMIT_JUMP, 1);
    filter->last = filter->suspect;
    return smt_keeper_add(&filter->keeper, &filter->suspect);
}

static bool filter_jumps(SmtReading *reading, const char *device, const SmtFix *fix)
{
    SmtOutlierFilter *filter = find_filter(reading, device);

    if (!filter)
        return add_filter(reading, device, fix);
    if (filter->has_suspect && !resolve_suspect(reading, filter, fix))
        return false;
    if (!reading->options->keeps_outliers && smt_is_jump(&filter->last, fix)) {
        filter->suspect = *fix;
        filter->has_suspect = true;
        return true;
    }
    filter->last = *fix;
    return smt_keeper_add(&filter->keeper, fix);
}

static bool is_placeholder(int64_t time)
{
    return time < GPS_EPOCH + DAY || (time >= FIT_EPOCH && time < FIT_EPOCH + DAY);
}

static void note_elapsed_times(SmtReading *reading)
{
    smt_set_error(
        reading->host, SMT_OK, "If they count something else, write ISO 8601 times.",
        "the times are small numbers and are read as Unix seconds, which puts them in the "
        "1970s");
    smt_warn_once(reading, SMT_WARNING_EARLY_TIME);
}

/*
 * Settles what a file's small numeric times mean. They are placeholders beside real times, or if
 * none is above zero. Otherwise they count from the start of a recording or a simulation.
 */
static bool settle_early_fixes(SmtReading *reading, bool has_real_times)
{
    SmtBuffer *held = &reading->early.fixes;
    bool is_elapsed = !has_real_times && reading->early.latest > 0;
    bool ok = true;

    reading->early.meaning = is_elapsed ? SMT_EARLY_ELAPSED : SMT_EARLY_PLACEHOLDERS;
    if (is_elapsed)
        note_elapsed_times(reading);
    else
        smt_omit_points(reading, SMT_OMIT_PLACEHOLDER_TIME, reading->early.count);
    for (size_t at = 0; ok && is_elapsed && at < held->size;) {
        const char *device = (const char *)held->data + at + sizeof(SmtFix);
        SmtFix fix;

        memcpy(&fix, held->data + at, sizeof fix);
        at += sizeof fix + strlen(device) + 1;
        reading->file_has_fixes = true;
        ok = filter_jumps(reading, device, &fix);
    }
    if (held->host)
        smt_buffer_free(held);
    return ok;
}

static bool hold_early_fix(SmtReading *reading, const char *device, const SmtFix *fix)
{
    SmtBuffer *held = &reading->early.fixes;

    held->host = reading->host;
    smt_put_bytes(held, fix, sizeof *fix);
    smt_put_bytes(held, device, strlen(device) + 1);
    reading->early.count++;
    reading->early.latest = SMT_MAX(reading->early.latest, fix->time);
    return !held->failed && (held->size < MAX_EARLY_BYTES || settle_early_fixes(reading, false));
}

static void note_week_rollover(SmtReading *reading, int64_t time)
{
    int64_t age = reading->written_at - time + ROLLOVER_MARGIN;

    if (reading->written_at == 0 || age < ROLLOVER || age % ROLLOVER > 2 * ROLLOVER_MARGIN)
        return;
    smt_set_error(
        reading->host, SMT_OK,
        "The times are kept as they are. To correct them, add that many weeks, and update "
        "the receiver's firmware.",
        "the fixes are %d weeks older than the file: the receiver has probably missed a "
        "GPS week rollover",
        (int)(age / ROLLOVER) * 1024);
    reading->warn(reading, "note");
    reading->written_at = 0;
}

SmtOmission smt_find_fault(const SmtReading *reading, const SmtFix *fix,
                           const SmtFixDetails *details)
{
    double limit = reading->options->max_accuracy;

    if (details->is_invalid)
        return SMT_OMIT_INVALID;
    if (details->accuracy > (limit > 0 ? limit : SMT_DEFAULT_MAX_ACCURACY))
        return SMT_OMIT_INACCURATE;
    if (reading->options->keeps_outliers)
        return SMT_OMISSION_COUNT;
    if (fix->lon == 0 && fix->lat == 0)
        return SMT_OMIT_ZERO;
    if (reading->now != 0 && fix->time > reading->now + FUTURE_MARGIN)
        return SMT_OMIT_FUTURE_TIME;

    bool may_be_elapsed = details->has_numeric_time && fix->time < GPS_EPOCH &&
                          reading->early.meaning != SMT_EARLY_PLACEHOLDERS;
    return is_placeholder(fix->time) && !may_be_elapsed ? SMT_OMIT_PLACEHOLDER_TIME
                                                        : SMT_OMISSION_COUNT;
}

bool smt_deliver_detailed_fix(SmtReading *reading, const char *device, const SmtFix *fix,
                              const SmtFixDetails *details)
{
    SmtOmission fault = smt_find_fault(reading, fix, details);
    bool is_repeat = false;

    if (fault != SMT_OMISSION_COUNT)
        return smt_omit_points(reading, fault, 1);
    if (reading->early.meaning == SMT_EARLY_UNDECIDED) {
        if (fix->time < GPS_EPOCH && !reading->options->keeps_outliers)
            return hold_early_fix(reading, device, fix);
        settle_early_fixes(reading, true);
    }
    note_week_rollover(reading, fix->time);
    reading->file_has_fixes = true;
    reading->is_snapshot = details->is_snapshot;
    reading->vehicles.host = reading->host;
    if (details->is_snapshot && !smt_check_repeat(&reading->vehicles, device, fix, &is_repeat))
        return false;
    if (is_repeat)
        return smt_omit_points(reading, SMT_OMIT_REPEAT, 1);
    if (details->device_tag && *details->device_tag)
        return smt_hold_tagged_fix(reading, device, details->device_tag, fix);
    return smt_pass_untagged_fix(reading, device, fix, filter_jumps);
}

bool smt_deliver_fix(SmtReading *reading, const char *device, const SmtFix *fix)
{
    return smt_deliver_detailed_fix(reading, device, fix, &(SmtFixDetails){0});
}

static bool says_invalid(SmtText text)
{
    static const char *const words[] = {
        "0",    "f",     "false",  "n",      "no",      "none",      "v",
        "void", "nofix", "no fix", "no_fix", "invalid", "estimated", "estimated (dead reckoning)"};

    for (size_t i = 0; text.size > 0 && i < SMT_LENGTH_OF(words); i++) {
        if (strlen(words[i]) == text.size && strncasecmp(words[i], text.start, text.size) == 0)
            return true;
    }
    return false;
}

SmtFixDetails smt_parse_fix_details(SmtText accuracy, SmtText validity)
{
    double metres;

    /* Some trackers write the unit, as in "12 m". */
    accuracy = smt_trim(accuracy);
    accuracy.size -= accuracy.size > 0 && accuracy.start[accuracy.size - 1] == 'm';
    if (accuracy.size == 0 || !smt_parse_number(smt_trim(accuracy), &metres))
        metres = 0;

    /* An iPhone marks an invalid position with an accuracy of -1. */
    return (SmtFixDetails){metres, .is_invalid = metres == -1 || says_invalid(smt_trim(validity))};
}

bool smt_deliver_signal(SmtReading *reading, const char *device, const SmtSignal *signal)
{
    reading->fixes++;
    reading->file_has_fixes = true;
    return check_shared_device(reading, device) && reading->sink.signal(reading, device, signal);
}

bool smt_end_untagged_fixes(SmtReading *reading, bool ok)
{
    reading->line = ok ? 0 : reading->line;
    if (reading->early.meaning == SMT_EARLY_UNDECIDED)
        ok = settle_early_fixes(reading, !ok) && ok;
    ok = end_filters(reading, ok);
    memset(&reading->early, 0, sizeof reading->early);
    reading->written_at = 0;
    reading->is_snapshot = false;
    return ok;
}

bool smt_end_outliers(SmtReading *reading, bool ok)
{
    reading->line = ok ? 0 : reading->line;
    ok = ok && smt_release_tagged_fixes(reading, filter_jumps, NULL);
    smt_tagged_fixes_free(reading);
    return smt_end_untagged_fixes(reading, ok);
}

/* A failure is reported here, while the path is that of the file which the fixes came from. */
static bool end_tagged_file(SmtReading *reading, bool ok)
{
    ok = end_filters(reading, ok) && (!reading->sink.end_file || reading->sink.end_file(reading));
    if (!ok)
        reading->warn(reading, NULL);
    reading->has_failed |= !ok;
    return ok;
}

bool smt_end_tagged_fixes(SmtReading *reading)
{
    reading->line = 0;

    bool ok = smt_release_tagged_fixes(reading, filter_jumps, end_tagged_file);
    smt_tagged_fixes_free(reading);
    return ok;
}

void smt_reading_free(SmtReading *reading)
{
    smt_end_outliers(reading, false);
    if (reading->vehicles.host)
        smt_repeats_free(&reading->vehicles);
}
