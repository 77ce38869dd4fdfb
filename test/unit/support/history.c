#include "support/history.h"

#include "core/text/text.h"
#include "support/testing.h"

bool build_history(const History *history, SmtBuffer *stored)
{
    SmtBuilder builder;

    smt_builder_init(&builder, &test_host, history->timed, history->max_gap);
    for (size_t i = 0; i < history->count; i++) {
        if (history->cuts[i])
            smt_builder_cut(&builder);
        if (!smt_builder_add(&builder, &history->fixes[i])) {
            smt_builder_free(&builder);
            return false;
        }
    }
    return smt_builder_finish(&builder, stored);
}

SmtBuffer store_history(const History *history)
{
    SmtBuffer stored = new_buffer();

    assert_succeeds(build_history(history, &stored));
    return stored;
}

SmtBuffer store_text(const char *text)
{
    SmtBuffer stored = new_buffer();

    assert_succeeds(smt_parse_trace(&test_host, text, &stored));
    return stored;
}

SmtTrace open_trace(const SmtBuffer *stored)
{
    SmtTrace trace;

    assert_succeeds(smt_trace_open(&trace, &test_host, stored->data, stored->size));
    return trace;
}

static bool fetch(void *context, size_t offset, size_t size, uint8_t *into)
{
    Source *source = context;

    assert_in_range(offset + size, 1, source->stored->size);
    memcpy(into, source->stored->data + offset, size);
    source->fetched += size;
    return true;
}

bool open_sliced(SmtTrace *trace, Source *source)
{
    return smt_trace_open_sliced(trace, &test_host, fetch, source, source->stored->size);
}

void assert_same_fix(const SmtFix *a, const SmtFix *b)
{
    assert_int_equal(a->time, b->time);
    assert_int_equal(a->lon, b->lon);
    assert_int_equal(a->lat, b->lat);
}
