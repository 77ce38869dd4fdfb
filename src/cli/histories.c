#include "cli/histories.h"

#include <search.h>

#include "cli/input.h"
#include "cli/runs.h"
#include "core/trace/trace.h"

/* So many fixes, of all devices together, may wait to be packed. */
#define MAX_RAW_FIXES (1 << 19)

typedef struct Device Device;
struct Device {
    SmtHistory history;
    SmtBuffer runs;
    SmtBuffer raw; /* of SmtFix, all from the current file */
    uint64_t file;
    size_t fixes_in_file;
    Device *next_raw;
};

typedef struct {
    SmtHistories *histories;
    void *devices; /* a tsearch tree */
    size_t count;
    Device *latest;
    Device *first_raw;
    size_t raw_fixes;
    uint64_t file;
    bool failed;
} Crowd;

static int compare_devices(const void *a, const void *b)
{
    return strcmp(((const Device *)a)->history.device, ((const Device *)b)->history.device);
}

static void free_device(void *node)
{
    Device *device = node;
    SmtHost *host = device->raw.host;

    smt_free(host, device->history.device);
    smt_buffer_free(&device->history.trace);
    smt_free_runs(&device->runs);
    smt_buffer_free(&device->raw);
    smt_free(host, device);
}

static Device *add_device(Crowd *crowd, const char *name)
{
    SmtHost *host = crowd->histories->host;
    size_t size = strlen(name) + 1;
    Device *device = smt_allocate(host, 1, sizeof *device);

    if (!device)
        return NULL;
    *device = (Device){.history = {smt_allocate(host, size, 1), {.host = host}},
                       .runs = {.host = host},
                       .raw = {.host = host}};
    if (device->history.device)
        memcpy(device->history.device, name, size);
    if (!device->history.device || !tsearch(device, &crowd->devices, compare_devices)) {
        free_device(device);
        smt_set_error(host, SMT_ERROR_MEMORY, NULL, "out of memory");
        return NULL;
    }
    crowd->count++;
    return device;
}

static Device *find_device(Crowd *crowd, const char *name)
{
    if (!crowd->latest || strcmp(crowd->latest->history.device, name) != 0) {
        Device wanted = {.history.device = (char *)name};
        Device **found = tfind(&wanted, &crowd->devices, compare_devices);

        crowd->latest = found ? *found : add_device(crowd, name);
    }
    return crowd->latest;
}

static bool refuse_full(const Device *device)
{
    return smt_fail(device->raw.host, SMT_ERROR_LIMIT, "Split its history over several devices.",
                    "device \"%.60s\" has more fixes than a trace can hold, which is %d",
                    device->history.device, SMT_MAX_FIXES);
}

static bool pack_raw_fixes(Crowd *crowd)
{
    for (; crowd->first_raw; crowd->first_raw = crowd->first_raw->next_raw) {
        if (!smt_add_run(&crowd->first_raw->runs, &crowd->first_raw->raw, crowd->file))
            return false;
    }
    crowd->raw_fixes = 0;
    return true;
}

static bool keep_fix(SmtReading *reading, const char *name, const SmtFix *fix)
{
    Crowd *crowd = reading->sink.context;
    Device *device = find_device(crowd, name);

    if (!device)
        return false;
    device->fixes_in_file = device->file == crowd->file ? device->fixes_in_file + 1 : 1;
    device->file = crowd->file;
    if (device->fixes_in_file > SMT_MAX_FIXES)
        return refuse_full(device);
    if (device->raw.size == 0) {
        device->next_raw = crowd->first_raw;
        crowd->first_raw = device;
    }
    smt_put_bytes(&device->raw, fix, sizeof *fix);
    return !device->raw.failed && (++crowd->raw_fixes < MAX_RAW_FIXES || pack_raw_fixes(crowd));
}

static bool end_file(SmtReading *reading)
{
    Crowd *crowd = reading->sink.context;
    bool packed = pack_raw_fixes(crowd);

    crowd->file++;
    return packed;
}

static bool hand_over(Crowd *crowd, Device *device)
{
    SmtHistories *histories = crowd->histories;
    SmtBuffer *packed = &device->history.trace;
    SmtTrace trace;

    if (!smt_merge_runs(&device->runs, packed))
        return histories->host->status == SMT_ERROR_LIMIT && refuse_full(device);
    if (!smt_trace_open(&trace, histories->host, packed->data, packed->size))
        return false;
    histories->fix_count += trace.fix_count;
    histories->items[histories->count++] = device->history;
    device->history = (SmtHistory){.trace.host = histories->host};
    return true;
}

static void visit_device(const void *node, VISIT visit, void *context)
{
    Crowd *crowd = context;

    /* tsearch's "postorder" is the visit between the two subtrees. */
    if (!crowd->failed && (visit == postorder || visit == leaf))
        crowd->failed = !hand_over(crowd, *(Device *const *)node);
}

bool smt_load_histories(SmtHost *host, const SmtReadOptions *options, char *const *paths,
                        SmtHistories *histories)
{
    Crowd crowd = {.histories = histories};
    SmtReading reading = {.host = host, .options = options, .sink = {keep_fix, end_file, &crowd}};

    *histories = (SmtHistories){.host = host};
    crowd.failed = !smt_read_input(&reading, paths);
    if (!crowd.failed) {
        histories->items = smt_allocate(host, crowd.count, sizeof *histories->items);
        crowd.failed = !histories->items;
        twalk_r(crowd.devices, visit_device, &crowd);
        if (crowd.failed) {
            smt_report_failure(host);
            smt_histories_free(histories);
        }
    }
    tdestroy(crowd.devices, free_device);
    return !crowd.failed;
}

void smt_histories_free(SmtHistories *histories)
{
    for (size_t i = 0; histories->items && i < histories->count; i++) {
        smt_free(histories->host, histories->items[i].device);
        smt_buffer_free(&histories->items[i].trace);
    }
    smt_free(histories->host, histories->items);
    *histories = (SmtHistories){.host = histories->host};
}
