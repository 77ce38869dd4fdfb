#include "cli/common/histories.h"

#include <stdlib.h>

#include "agent/store/scans.h"
#include "cli/common/input.h"
#include "cli/common/runs.h"
#include "core/base/map.h"
#include "core/trace/builder.h"
#include "core/wifi/wifi_trace.h"

/* At most this many fixes, of all devices together, wait to be packed. */
#define MAX_RAW_FIXES (1 << 19)

typedef struct Device Device;
struct Device {
    SmtHistory history;
    SmtPackedRunArray runs;
    SmtFixArray raw; /* unpacked fixes, all from the current file */
    uint64_t file;
    size_t fixes_in_file;
    Device *next_raw;
};

typedef struct {
    SmtHistories *histories;
    SmtMap devices;
    Device *latest;
    Device *first_raw;
    size_t raw_fixes;
    uint64_t file;
    SmtLeftOut left_out;
} FixLoader;

static bool has_name(const void *device, const void *name)
{
    return strcmp(((const Device *)device)->history.device, name) == 0;
}

static int compare_devices(const void *a, const void *b)
{
    return strcmp((*(Device *const *)a)->history.device, (*(Device *const *)b)->history.device);
}

static void free_device(Device *device)
{
    SmtHost *host = device->raw.host;

    smt_free(host, device->history.device);
    smt_buffer_free(&device->history.trace);
    smt_free_runs(&device->runs);
    smt_array_free(&device->raw);
    smt_free(host, device);
}

static Device *add_device(FixLoader *loader, const char *name)
{
    SmtHost *host = loader->histories->host;
    size_t size = strlen(name) + 1;
    Device *device = smt_allocate(host, 1, sizeof *device);

    if (!device)
        return NULL;
    *device =
        (Device){.history = {smt_allocate(host, size, 1), .trace.host = host, .signals.host = host},
                 .runs = {.host = host},
                 .raw = {.host = host}};
    if (device->history.device)
        memcpy(device->history.device, name, size);
    if (!device->history.device || !smt_map_add(&loader->devices, smt_hash_text(name, 0), device)) {
        free_device(device);
        return NULL;
    }
    return device;
}

static Device *find_device(FixLoader *loader, const char *name)
{
    if (!loader->latest || strcmp(loader->latest->history.device, name) != 0) {
        Device *found = smt_map_find(&loader->devices, smt_hash_text(name, 0), has_name, name);

        loader->latest = found ? found : add_device(loader, name);
    }
    return loader->latest;
}

static bool refuse_too_many_fixes(const Device *device)
{
    return smt_fail(device->raw.host, SMT_ERROR_LIMIT, "Split its history over several devices.",
                    "device \"%.60s\" has more fixes than a trace can hold, which is %d",
                    device->history.device, SMT_MAX_FIXES);
}

static bool pack_raw_fixes(FixLoader *loader)
{
    for (; loader->first_raw; loader->first_raw = loader->first_raw->next_raw) {
        if (!smt_add_run(&loader->first_raw->runs, &loader->first_raw->raw, loader->file))
            return false;
    }
    loader->raw_fixes = 0;
    return true;
}

static bool keep_fix(SmtReading *reading, const char *name, const SmtFix *fix)
{
    FixLoader *loader = reading->sink.context;
    Device *device = find_device(loader, name);

    if (!device)
        return false;
    device->fixes_in_file = device->file == loader->file ? device->fixes_in_file + 1 : 1;
    device->file = loader->file;
    if (device->fixes_in_file > SMT_MAX_FIXES)
        return refuse_too_many_fixes(device);
    if (device->raw.count == 0) {
        device->next_raw = loader->first_raw;
        loader->first_raw = device;
    }
    return smt_array_push(&device->raw, *fix) &&
           (++loader->raw_fixes < MAX_RAW_FIXES || pack_raw_fixes(loader));
}

static bool end_file(SmtReading *reading)
{
    FixLoader *loader = reading->sink.context;
    bool packed = pack_raw_fixes(loader);

    loader->file++;
    return packed;
}

static bool finish_device(FixLoader *loader, Device *device)
{
    SmtHistories *histories = loader->histories;
    SmtBuffer *packed = &device->history.trace;
    SmtTrace trace;

    if (!smt_merge_runs(&device->runs, packed, &loader->left_out))
        return histories->host->status == SMT_ERROR_LIMIT && refuse_too_many_fixes(device);
    if (!smt_trace_open(&trace, histories->host, packed->data, packed->size))
        return false;
    histories->sample_count += trace.fix_count;
    histories->items[histories->count++] = device->history;
    device->history = (SmtHistory){.trace.host = histories->host};
    return true;
}

static bool finish_devices(FixLoader *loader)
{
    SmtHistories *histories = loader->histories;
    SMT_ARRAY(Device *) devices = {.host = histories->host};

    for (size_t i = 0; i < loader->devices.capacity; i++) {
        if (loader->devices.items[i])
            smt_array_push(&devices, loader->devices.items[i]);
    }
    histories->items = smt_allocate(histories->host, devices.count, sizeof *histories->items);

    bool ok = !devices.failed && histories->items;
    if (ok && devices.count > 1)
        qsort((void *)devices.items, devices.count, sizeof(Device *), compare_devices);
    for (size_t i = 0; ok && i < devices.count; i++)
        ok = finish_device(loader, devices.items[i]);
    smt_array_free(&devices);
    return ok;
}

static bool load_fixes(SmtHost *host, const SmtReadOptions *options, char *const *paths,
                       SmtHistories *histories)
{
    FixLoader loader = {.histories = histories, .devices.host = host};
    SmtReading reading = {.host = host, .options = options, .sink = {keep_fix, end_file, &loader}};

    *histories = (SmtHistories){.host = host};

    bool loaded = smt_read_input_fixes(&reading, paths);
    if (loaded && !finish_devices(&loader)) {
        smt_report_failure(host);
        smt_histories_free(histories);
        loaded = false;
    }
    smt_report_left_out(loader.left_out);
    for (size_t i = 0; i < loader.devices.capacity; i++) {
        if (loader.devices.items[i])
            free_device(loader.devices.items[i]);
    }
    smt_map_free(&loader.devices);
    return loaded;
}

static bool add_fixes_to_store(SmtStore *store, SmtHistory *history, size_t *added)
{
    const SmtBuffer *packed = &history->trace;
    SmtFixArray fixes = {.host = packed->host};
    SmtTrace trace;
    bool ok = smt_trace_open(&trace, packed->host, packed->data, packed->size) &&
              smt_trace_fixes(&trace, &fixes);

    smt_sort_fixes(fixes.items, fixes.count);
    ok = ok && smt_store_add(store, fixes.items, fixes.count, added);
    smt_array_free(&fixes);
    return ok;
}

static bool move_fixes_to_responder(SmtHistory *history, SmtBuffer *trace, SmtBuffer *scans)
{
    (void)scans;
    *trace = history->trace;
    history->trace = (SmtBuffer){.host = trace->host};
    return true;
}

const SmtHistoryKind smt_gps_histories = {
    .noun = "fix",
    .plural_suffix = "es",
    .load = load_fixes,
    .add_to_store = add_fixes_to_store,
    .move_to_responder = move_fixes_to_responder,
};

typedef SMT_ARRAY(SmtHistory) HistoryArray;

typedef struct {
    const char *chosen; /* the only device to keep, or NULL */
    bool is_one_phone;
    HistoryArray devices; /* sorted by name */
} ScanLoader;

static SmtHistory *find_or_add_history(HistoryArray *devices, const char *name)
{
    size_t count = devices->count;
    size_t low = 0;

    for (size_t high = count; low < high;) {
        SmtHistory *middle = devices->items + (low + high) / 2;
        int order = strcmp(name, middle->device);

        if (order == 0)
            return middle;
        if (order < 0)
            high = (low + high) / 2;
        else
            low = (low + high) / 2 + 1;
    }

    char *copy = smt_allocate(devices->host, strlen(name) + 1, 1);
    if (!copy || !smt_array_extend(devices, 1)) {
        smt_free(devices->host, copy);
        return NULL;
    }

    SmtHistory *slot = devices->items + low;
    memmove(slot + 1, slot, (count - low) * sizeof *slot);
    *slot = (SmtHistory){memcpy(copy, name, strlen(name) + 1), .trace.host = devices->host,
                         .signals.host = devices->host};
    return slot;
}

static bool keep_signal(SmtReading *reading, const char *device, const SmtSignal *signal)
{
    ScanLoader *loader = reading->sink.context;

    if (loader->chosen && strcmp(device, loader->chosen) != 0)
        return true;

    /* Files that name no device all belong to the one phone, whatever their file names. */
    bool is_own = loader->is_one_phone && device == reading->device;
    SmtHistory *history = find_or_add_history(&loader->devices, is_own ? "" : device);
    if (!history)
        return false;
    return smt_array_push(&history->signals, *signal) &&
           smt_check_signal_count(reading->host, history->signals.count);
}

static bool run_scan_loader(SmtHost *host, const SmtReadOptions *options, char *const *paths,
                            ScanLoader loader, SmtHistories *histories)
{
    SmtReadOptions scan_options = *options;

    scan_options.is_wifi = true;

    SmtReading reading = {.host = host,
                          .options = &scan_options,
                          .sink = {.signal = keep_signal, .context = &loader}};
    bool read = smt_read_input_scans(&reading, paths);
    bool sorted = true;

    *histories =
        (SmtHistories){.host = host, .items = loader.devices.items, .count = loader.devices.count};
    for (size_t i = 0; read && sorted && i < histories->count; i++) {
        sorted = smt_sort_signals(&histories->items[i].signals);
        for (SmtScan scan = {0}; smt_next_scan(&histories->items[i].signals, &scan);)
            histories->sample_count++;
    }
    if (!sorted)
        smt_report_failure(host);
    if (!read || !sorted)
        smt_histories_free(histories);
    return read && sorted;
}

static bool load_scans(SmtHost *host, const SmtReadOptions *options, char *const *paths,
                       SmtHistories *histories)
{
    return run_scan_loader(host, options, paths, (ScanLoader){.devices.host = host}, histories);
}

bool smt_load_phone_scans(SmtHost *host, const SmtReadOptions *options, char *const *paths,
                          const char *device, SmtHistories *histories)
{
    return run_scan_loader(host, options, paths, (ScanLoader){device, true, {.host = host}},
                           histories);
}

static bool add_scans_to_store(SmtStore *store, SmtHistory *history, size_t *added)
{
    return smt_store_add_scans(store, &history->signals, added);
}

/*
 * The responder also gets a GPS trace without fixes, because an empty buffer would mean that its
 * history had failed to load.
 */
static bool move_scans_to_responder(SmtHistory *history, SmtBuffer *trace, SmtBuffer *scans)
{
    bool ok = smt_trace_build(history->signals.host, NULL, 0, SMT_DEFAULT_MAX_GAP, trace) &&
              smt_wifi_build(&history->signals, scans);

    smt_array_free(&history->signals);
    return ok;
}

const SmtHistoryKind smt_wifi_histories = {
    .noun = "scan",
    .plural_suffix = "s",
    .load = load_scans,
    .add_to_store = add_scans_to_store,
    .move_to_responder = move_scans_to_responder,
};

void smt_histories_free(SmtHistories *histories)
{
    for (size_t i = 0; histories->items && i < histories->count; i++) {
        smt_free(histories->host, histories->items[i].device);
        smt_buffer_free(&histories->items[i].trace);
        smt_array_free(&histories->items[i].signals);
    }
    smt_free(histories->host, histories->items);
    *histories = (SmtHistories){.host = histories->host};
}
