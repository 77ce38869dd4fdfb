#include "cli/wifi.h"

#include <stdio.h>
#include <stdlib.h>

#include "agent/scans.h"
#include "agent/settings.h"
#include "cli/input.h"
#include "cli/owner.h"
#include "core/trace/builder.h"
#include "core/wifi/wifi_builder.h"

typedef struct {
    const char *chosen; /* the only device to keep, or NULL */
    bool is_one_phone;
    SmtBuffer devices; /* SmtHistory, by name */
} Gathering;

static SmtHistory *history_of(SmtBuffer *devices, const char *name)
{
    size_t count = devices->size / sizeof(SmtHistory);
    size_t low = 0;

    for (size_t high = count; low < high;) {
        SmtHistory *middle = (SmtHistory *)devices->data + (low + high) / 2;
        int order = strcmp(name, middle->device);

        if (order == 0)
            return middle;
        if (order < 0)
            high = (low + high) / 2;
        else
            low = (low + high) / 2 + 1;
    }

    char *copy = smt_allocate(devices->host, strlen(name) + 1, 1);
    if (!copy || !smt_buffer_extend(devices, sizeof(SmtHistory))) {
        smt_free(devices->host, copy);
        return NULL;
    }

    SmtHistory *place = (SmtHistory *)devices->data + low;
    memmove(place + 1, place, (count - low) * sizeof *place);
    *place = (SmtHistory){memcpy(copy, name, strlen(name) + 1), {.host = devices->host}};
    return place;
}

static bool keep_signal(SmtReading *reading, const char *device, const SmtSignal *signal)
{
    Gathering *gathering = reading->sink.context;

    if (gathering->chosen && strcmp(device, gathering->chosen) != 0)
        return true;

    /* Files that name no device are all the phone's own, whatever they are called. */
    bool is_own = gathering->is_one_phone && device == reading->device;
    SmtHistory *history = history_of(&gathering->devices, is_own ? "" : device);
    if (!history)
        return false;
    smt_put_bytes(&history->trace, signal, sizeof *signal);
    return !history->trace.failed &&
           smt_check_signal_count(reading->host, history->trace.size / sizeof *signal);
}

static bool gather(SmtHost *host, const SmtReadOptions *options, char *const *paths,
                   Gathering gathering, SmtHistories *histories)
{
    SmtReading reading = {
        .host = host, .options = options, .sink = {.signal = keep_signal, .context = &gathering}};
    bool read = smt_read_input(&reading, paths);
    bool sorted = true;

    *histories = (SmtHistories){.host = host,
                                .items = (SmtHistory *)gathering.devices.data,
                                .count = gathering.devices.size / sizeof(SmtHistory)};
    for (size_t i = 0; read && sorted && i < histories->count; i++) {
        sorted = smt_sort_signals(&histories->items[i].trace);
        for (SmtScan scan = {0}; smt_next_scan(&histories->items[i].trace, &scan);)
            histories->fix_count++;
    }
    if (!sorted)
        smt_report_failure(host);
    if (!read || !sorted)
        smt_histories_free(histories);
    return read && sorted;
}

bool smt_load_scans(SmtHost *host, const SmtReadOptions *options, char *const *paths,
                    SmtHistories *histories)
{
    return gather(host, options, paths, (Gathering){.devices.host = host}, histories);
}

static bool check_one_phone(const SmtHistories *histories, const char *chosen)
{
    if (histories->count == 0)
        return smt_fail(histories->host, SMT_ERROR_ARGUMENT, NULL, "no scans of device \"%.60s\"",
                        chosen);
    return histories->count == 1 ||
           smt_fail(histories->host, SMT_ERROR_ARGUMENT,
                    "A store holds one phone. Pick one with --device NAME, or take all rows as one "
                    "phone with --device-column ''.",
                    "the scans are of several devices, such as \"%.60s\"",
                    histories->items[1].device);
}

int smt_import_scans(SmtHost *host, const SmtReadOptions *options, char *const *paths,
                     const char *store_path, const char *device)
{
    SmtHistories histories;
    size_t added = 0;

    if (!gather(host, options, paths, (Gathering){device, true, {.host = host}}, &histories))
        return EXIT_FAILURE;

    SmtStore *store = check_one_phone(&histories, device)
                          ? smt_store_open(host, store_path, SMT_STORE_CREATE)
                          : NULL;
    bool done = store && smt_store_begin(store) &&
                smt_store_add_scans(store, &histories.items->trace, &added) &&
                smt_store_commit(store);
    if (done)
        printf("added %llu scan%s to %s; %llu already there\n", SMT_COUNTED(added, "s"), store_path,
               (unsigned long long)(histories.fix_count - added));
    done = done && smt_erase_expired(store);
    smt_store_close(store);
    smt_histories_free(&histories);
    return done ? EXIT_SUCCESS : smt_report_failure(host);
}

bool smt_respond_from_scans(SmtResponder *responder, const SmtPolicy *policy, SmtBuffer *signals)
{
    SmtHost *host = signals->host;
    size_t added;
    bool done;

    *responder = smt_new_responder(host, (SmtBuffer){.host = host});
    if (policy) {
        SmtStore *store = responder->ledger.store = smt_store_in_memory(host);

        done = store && smt_store_begin(store) && smt_store_add_scans(store, signals, &added) &&
               smt_save_policy(store, policy) && smt_store_commit(store) &&
               smt_open_responder(responder, host, store);
    } else {
        done = smt_trace_build(host, NULL, 0, SMT_DEFAULT_MAX_GAP, &responder->history) &&
               smt_wifi_build(signals, &responder->scans);
    }
    smt_buffer_free(signals);
    return done;
}
