/*
 * A held row is four varints: its device's number, from 1, and the differences from that device's
 * previous fix. A number of 0 ends a file.
 */
#include "cli/common/held_rows.h"

#include "cli/common/runs.h"
#include "core/trace/trace.h"

#define MAX_DEVICES 100000

typedef struct {
    int64_t first;
    int64_t last;
} Period;

#define NO_PERIOD ((Period){INT64_MAX, INT64_MIN})

struct SmtHeldDevice {
    size_t number;
    size_t row_count;
    SmtFix previous;

    /* A device is looked at closely only if a file reaches into its earlier files' period. */
    uint64_t file;
    Period in_file;
    Period earlier;
    bool may_overlap;

    SmtFixArray fixes;
    SmtPackedRunArray runs;
    SmtBuffer merged; /* the trace that stands in for the rows, if any fixes were left out */
    char name[];
};

typedef bool (*Visit)(SmtHeldRows *held, SmtHeldDevice *device, uint64_t file);

SmtHeldRows smt_new_held_rows(SmtHost *host, SmtTakeRow take, void *context)
{
    return (SmtHeldRows){take, context, .rows.host = host, .by_name.host = host,
                         .devices.host = host};
}

void smt_free_held_rows(SmtHeldRows *held)
{
    for (size_t i = 0; i < held->devices.count; i++) {
        SmtHeldDevice *device = held->devices.items[i];

        smt_array_free(&device->fixes);
        smt_free_runs(&device->runs);
        smt_buffer_free(&device->merged);
        smt_free(held->rows.host, device);
    }
    smt_array_free(&held->devices);
    smt_map_free(&held->by_name);
    smt_buffer_free(&held->rows);
    held->row_count = 0;
    held->latest = NULL;
}

static bool has_name(const void *device, const void *name)
{
    return strcmp(((const SmtHeldDevice *)device)->name, name) == 0;
}

static SmtHeldDevice *find_or_add_device(SmtHeldRows *held, const char *name)
{
    SmtHost *host = held->rows.host;
    uint32_t hash = smt_hash_text(name, 0);
    SmtHeldDevice *device = smt_map_find(&held->by_name, hash, has_name, name);
    size_t size = strlen(name) + 1;

    if (device)
        return device;
    if (held->devices.count == MAX_DEVICES && !smt_release_rows(held))
        return NULL;
    device = smt_allocate(host, 1, sizeof *device + size);
    if (!device || !smt_array_push(&held->devices, device)) {
        smt_free(host, device);
        return NULL;
    }
    device->number = held->devices.count;
    device->in_file = device->earlier = NO_PERIOD;
    device->fixes.host = device->runs.host = device->merged.host = host;
    memcpy(device->name, name, size);
    return smt_map_add(&held->by_name, hash, device) ? device : NULL;
}

static Period span_of(Period a, Period b)
{
    return (Period){SMT_MIN(a.first, b.first), SMT_MAX(a.last, b.last)};
}

static void note_time(SmtHeldDevice *device, uint64_t file, int64_t time)
{
    if (device->file != file) {
        device->earlier = span_of(device->earlier, device->in_file);
        device->in_file = NO_PERIOD;
        device->file = file;
    }
    device->in_file = span_of(device->in_file, (Period){time, time});
    device->may_overlap |= device->in_file.first < device->earlier.last &&
                           device->earlier.first < device->in_file.last;
}

bool smt_hold_row(SmtHeldRows *held, const char *name, const SmtFix *fix)
{
    if (held->row_count == SMT_MAX_FIXES && !smt_release_rows(held))
        return false;
    if (!held->latest || !has_name(held->latest, name))
        held->latest = find_or_add_device(held, name);

    SmtHeldDevice *device = held->latest;
    if (!device)
        return false;
    note_time(device, held->file, fix->time);
    smt_put_varint(&held->rows, device->number);
    smt_put_signed(&held->rows, fix->time - device->previous.time);
    smt_put_signed(&held->rows, (int64_t)fix->lon - device->previous.lon);
    smt_put_signed(&held->rows, (int64_t)fix->lat - device->previous.lat);
    device->previous = *fix;
    device->row_count++;
    held->row_count++;
    return !held->rows.failed;
}

void smt_end_held_file(SmtHeldRows *held)
{
    held->file++;
    smt_put_varint(&held->rows, 0);
}

/* Visits each row's device, whose "previous" is then the row's fix. */
static bool replay(SmtHeldRows *held, Visit visit)
{
    SmtReader reader = smt_reader(held->rows.data, held->rows.size);
    uint64_t file = 0;

    for (size_t i = 0; i < held->devices.count; i++)
        held->devices.items[i]->previous = (SmtFix){0};
    while (reader.at < reader.end) {
        uint64_t number = smt_get_varint(&reader);

        if (number == 0) {
            file++;
            continue;
        }

        SmtHeldDevice *device = held->devices.items[number - 1];
        SmtFix *fix = &device->previous;
        fix->time += smt_get_signed(&reader);
        fix->lon = (int32_t)(fix->lon + smt_get_signed(&reader));
        fix->lat = (int32_t)(fix->lat + smt_get_signed(&reader));
        if (!visit(held, device, file))
            return false;
    }
    return true;
}

static bool end_run(SmtHeldDevice *device)
{
    return device->fixes.count == 0 || smt_add_run(&device->runs, &device->fixes, device->file);
}

static bool collect_row(SmtHeldRows *held, SmtHeldDevice *device, uint64_t file)
{
    (void)held;
    if (!device->may_overlap)
        return true;
    if (device->file != file && !end_run(device))
        return false;
    device->file = file;
    return smt_array_push(&device->fixes, device->previous);
}

static bool merge_device(SmtHeldRows *held, SmtHeldDevice *device)
{
    SmtLeftOut left_out = {0};
    SmtTrace trace;
    bool overlaps;

    if (!end_run(device) || !smt_find_overlap(&device->runs, &overlaps) ||
        (overlaps && !smt_merge_runs(&device->runs, &device->merged, &left_out)))
        return false;
    if (left_out.echoes + left_out.conflicts == 0) {
        smt_buffer_free(&device->merged);
        return true;
    }
    if (!smt_trace_open(&trace, held->rows.host, device->merged.data, device->merged.size))
        return false;

    /* Exact repeats are then left out as well, and are counted with the echoes. */
    held->left_out.conflicts += left_out.conflicts;
    held->left_out.echoes += device->row_count - trace.fix_count - left_out.conflicts;
    return true;
}

static bool pass_row(SmtHeldRows *held, SmtHeldDevice *device, uint64_t file)
{
    (void)file;
    if (device->merged.size == 0)
        return held->take(held->context, device->name, &device->previous);
    if (device->row_count == 0)
        return true;

    SmtTrace trace;
    SmtCursor cursor = {.trace = &trace};
    bool ok = smt_trace_open(&trace, held->rows.host, device->merged.data, device->merged.size);

    device->row_count = 0;
    while (ok && smt_cursor_next(&cursor))
        ok = held->take(held->context, device->name, &cursor.fix);
    return ok && !cursor.failed;
}

bool smt_release_rows(SmtHeldRows *held)
{
    SmtHeldDevice **devices = held->devices.items;
    bool may_overlap = false;

    for (size_t i = 0; i < held->devices.count; i++)
        may_overlap |= devices[i]->may_overlap;

    bool ok = !held->rows.failed && (!may_overlap || replay(held, collect_row));
    for (size_t i = 0; ok && i < held->devices.count; i++)
        ok = !devices[i]->may_overlap || merge_device(held, devices[i]);
    ok = ok && replay(held, pass_row);
    smt_free_held_rows(held);
    return ok;
}
