#include "formats/riders.h"

#include <search.h>

/* Bounds the memory where a column that numbers the rows was taken for the device. */
#define MAX_RIDERS 100000

typedef struct SmtRider {
    const char *device;
    const char *name; /* of the file or subfolder in which the device came first */
    SmtHost *host;
} Rider;

static int compare_devices(const void *a, const void *b)
{
    return strcmp(((const Rider *)a)->device, ((const Rider *)b)->device);
}

static void free_rider(void *rider)
{
    smt_free(((Rider *)rider)->host, rider);
}

static bool add_rider(SmtReading *reading, const char *device)
{
    size_t device_size = strlen(device) + 1;
    size_t name_size = strlen(reading->device) + 1;
    Rider *rider = smt_allocate(reading->host, 1, sizeof *rider + device_size + name_size);

    if (!rider)
        return false;

    char *texts = (char *)(rider + 1);
    *rider = (Rider){memcpy(texts, device, device_size),
                     memcpy(texts + device_size, reading->device, name_size), reading->host};
    if (!tsearch(rider, &reading->riders->tree, compare_devices)) {
        free_rider(rider);
        return smt_fail(reading->host, SMT_ERROR_MEMORY, NULL, "out of memory");
    }
    reading->riders->count++;
    return true;
}

bool smt_note_shared_device(SmtReading *reading, const char *device)
{
    SmtRiders *riders = reading->riders;

    if (!riders || (reading->notes_given & SMT_NOTE_SHARED_DEVICE))
        return true;
    if (!riders->latest || strcmp(riders->latest->device, device) != 0) {
        Rider **found = tfind(&(Rider){.device = device}, &riders->tree, compare_devices);

        if (!found)
            return riders->count == MAX_RIDERS || add_rider(reading, device);
        riders->latest = *found;
    }
    if (strcmp(riders->latest->name, reading->device) != 0) {
        smt_set_error(reading->host, SMT_OK,
                      "If they are different riders, --device-column '' names each after its file.",
                      "\"%.60s\" and \"%.60s\" both hold device \"%.60s\", which counts as one",
                      riders->latest->name, reading->device, device);
        smt_note_once(reading, SMT_NOTE_SHARED_DEVICE);
    }
    return true;
}

void smt_riders_free(SmtRiders *riders)
{
    tdestroy(riders->tree, free_rider);
}
