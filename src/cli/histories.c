#include "cli/histories.h"

#include <search.h>

#include "agent/store.h"
#include "cli/input.h"
#include "core/trace/builder.h"

/* Its fixes are packed in history.trace, or else lie raw in "fixes" while they are gathered. */
typedef struct Device Device;
struct Device {
    SmtHistory history;
    SmtBuffer fixes;
    SmtBuffer file_fixes; /* not merged yet */
    bool is_raw;
    Device *next_in_file;
    Device *next_in_entry;
};

typedef struct {
    SmtHistories *histories;
    void *devices; /* a tsearch tree */
    size_t count;
    Device *latest;
    Device *in_file;
    Device *in_entry;
    bool failed;
} Crowd;

static int compare_devices(const void *a, const void *b)
{
    return strcmp(((const Device *)a)->history.device, ((const Device *)b)->history.device);
}

static void free_device(void *node)
{
    Device *device = node;
    SmtHost *host = device->fixes.host;

    smt_free(host, device->history.device);
    smt_buffer_free(&device->history.trace);
    smt_buffer_free(&device->fixes);
    smt_buffer_free(&device->file_fixes);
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
                       .fixes = {.host = host},
                       .file_fixes = {.host = host},
                       .is_raw = true,
                       .next_in_entry = crowd->in_entry};
    if (device->history.device)
        memcpy(device->history.device, name, size);
    if (!device->history.device || !tsearch(device, &crowd->devices, compare_devices)) {
        free_device(device);
        smt_set_error(host, SMT_ERROR_MEMORY, NULL, "out of memory");
        return NULL;
    }
    crowd->in_entry = device;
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

static bool check_count(const Device *device, const SmtBuffer *fixes)
{
    return fixes->size / sizeof(SmtFix) <= SMT_MAX_FIXES ||
           smt_fail(fixes->host, SMT_ERROR_LIMIT, "Split its history over several devices.",
                    "device \"%.60s\" has more than %d fixes", device->history.device,
                    SMT_MAX_FIXES);
}

static bool keep_fix(SmtReading *reading, const char *name, const SmtFix *fix)
{
    Crowd *crowd = reading->sink.context;
    Device *device = find_device(crowd, name);

    if (!device)
        return false;
    if (device->file_fixes.size == 0) {
        device->next_in_file = crowd->in_file;
        crowd->in_file = device;
    }
    smt_put_bytes(&device->file_fixes, fix, sizeof *fix);
    return !device->file_fixes.failed && check_count(device, &device->file_fixes);
}

/* A device that comes back stays raw to the end, or daily files would repack it every day. */
static bool unpack(Device *device)
{
    SmtBuffer *packed = &device->history.trace;
    SmtTrace trace;
    bool unpacked = smt_trace_open(&trace, packed->host, packed->data, packed->size) &&
                    smt_trace_fixes(&trace, &device->fixes);

    smt_buffer_free(packed);
    device->is_raw = true;
    return unpacked;
}

static bool pack(Crowd *crowd, Device *device)
{
    SmtHost *host = crowd->histories->host;
    SmtBuffer *trace = &device->history.trace;

    if (!smt_trace_build(host, (SmtFix *)device->fixes.data, device->fixes.size / sizeof(SmtFix),
                         SMT_DEFAULT_MAX_GAP, trace))
        return false;
    smt_buffer_free(&device->fixes);
    device->is_raw = false;

    uint8_t *fitted = smt_resize(host, trace->data, trace->size, 1);
    if (fitted)
        *trace = (SmtBuffer){host, fitted, trace->size, trace->size, false};
    return fitted;
}

static bool merge_file_fixes(Device *device)
{
    SmtFix *fixes = (SmtFix *)device->file_fixes.data;
    size_t count = device->file_fixes.size / sizeof *fixes;

    smt_sort_fixes(fixes, count);
    if (!device->is_raw && !unpack(device))
        return false;
    if (device->fixes.size == 0) {
        device->fixes = device->file_fixes;
        device->file_fixes = (SmtBuffer){.host = device->fixes.host};
        return true;
    }

    bool merged = smt_merge_fixes(&device->fixes, fixes, count);
    smt_buffer_free(&device->file_fixes);
    return merged && check_count(device, &device->fixes);
}

static bool end_file(SmtReading *reading)
{
    Crowd *crowd = reading->sink.context;

    for (; crowd->in_file; crowd->in_file = crowd->in_file->next_in_file) {
        if (!merge_file_fixes(crowd->in_file))
            return false;
    }
    return true;
}

static bool end_entry(SmtReading *reading)
{
    Crowd *crowd = reading->sink.context;

    for (; crowd->in_entry; crowd->in_entry = crowd->in_entry->next_in_entry) {
        if (!pack(crowd, crowd->in_entry))
            return false;
    }
    return true;
}

static bool hand_over(Crowd *crowd, Device *device)
{
    SmtHistories *histories = crowd->histories;
    SmtBuffer *packed = &device->history.trace;
    SmtTrace trace;

    if ((device->is_raw && !pack(crowd, device)) ||
        !smt_trace_open(&trace, histories->host, packed->data, packed->size))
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
    SmtReading reading = {
        .host = host, .options = options, .sink = {keep_fix, end_file, end_entry, &crowd}};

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
