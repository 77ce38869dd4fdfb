#include "agent/history.h"

typedef struct {
    SmtStore *store;
    bool failed;
} Drawing;

static uint64_t draw(void *context, uint64_t key)
{
    Drawing *drawing = context;
    uint8_t bytes[sizeof key];
    SmtDigest digest = {{0}};

    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (uint8_t)(key >> 8 * i);
    drawing->failed |= !smt_store_digest(drawing->store, bytes, sizeof bytes, &digest);
    return smt_load(digest.bytes, sizeof key);
}

bool smt_load_visible_history(SmtStore *store, const SmtPolicy *policy, const SmtBuffer *zones,
                              SmtBuffer *visible)
{
    Drawing drawing = {store, false};
    SmtConcealment concealment = {(const SmtZone *)zones->data, zones->size / sizeof(SmtZone),
                                  policy->trip_ends, draw, &drawing};
    SmtTrace trace;

    if (!smt_store_load(store, visible))
        return false;
    if (concealment.zone_count == 0 && concealment.trip_ends == 0)
        return true;

    SmtBuffer whole = *visible;
    *visible = (SmtBuffer){.host = whole.host};

    bool done = smt_trace_open(&trace, whole.host, whole.data, whole.size) &&
                smt_conceal(&trace, &concealment, visible) && !drawing.failed;
    smt_buffer_free(&whole);
    if (!done)
        smt_buffer_free(visible);
    return done;
}
