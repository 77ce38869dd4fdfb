/* A file of histories holds two records for each phone: its name, and its stored trace. */
#ifndef SMT_BENCH_HISTORIES_H
#define SMT_BENCH_HISTORIES_H

#include "bench.h"
#include "core/trace/builder.h"

typedef struct {
    SmtBuffer name;
    SmtBuffer trace;
} History;

static inline bool read_history(FILE *file, History *history)
{
    return read_record(file, &history->name) && read_record(file, &history->trace);
}

static inline History *load_histories(SmtHost *host, const char *path, size_t *count)
{
    FILE *file = fopen(path, "rb");
    const History empty = {{.host = host}, {.host = host}};
    SmtBuffer all = {.host = host};

    need(NULL, file);
    for (History history = empty; read_history(file, &history); history = empty)
        smt_put_bytes(&all, &history, sizeof history);
    need(host, !all.failed && all.size > 0 && fclose(file) == 0);
    *count = all.size / sizeof(History);
    return (History *)all.data;
}

static inline void write_record(const SmtBuffer *record)
{
    for (int shift = 0; shift < 32; shift += 8)
        putchar((uint8_t)(record->size >> shift));
    need(NULL, fwrite(record->data, 1, record->size, stdout) == record->size);
}

/* Takes an array of SmtFix, in order. */
static inline void write_history(const SmtBuffer *name, const SmtBuffer *fixes)
{
    SmtBuffer trace = {.host = fixes->host};

    need(fixes->host,
         !name->failed && !fixes->failed &&
             smt_trace_build(fixes->host, (const SmtFix *)fixes->data, fixes->size / sizeof(SmtFix),
                             SMT_DEFAULT_MAX_GAP, &trace));
    write_record(name);
    write_record(&trace);
    smt_buffer_free(&trace);
}

#endif
