#include "cli/common/runs.h"

#include <malloc.h>
#include <stdlib.h>

#include "agent/store/store.h"
#include "cli/common/command.h"
#include "core/trace/builder.h"
#include "core/trace/order.h"

#define LARGE_RUN_SIZE 262144
#define BATCH_FIXES 131072

typedef struct {
    SmtTrace trace;
    SmtCursor cursor;
    SmtPackedRun *run;
} RunCursor;

/* Releases a buffer's spare capacity. */
static bool shrink_to_fit(SmtBuffer *buffer)
{
    uint8_t *fitted = smt_resize(buffer->host, buffer->data, buffer->size, 1);

    if (fitted)
        *buffer = (SmtBuffer){buffer->host, fitted, buffer->size, buffer->size, false};
    return fitted;
}

bool smt_add_run(SmtPackedRunArray *runs, SmtFixArray *fixes, uint64_t file)
{
    size_t count = fixes->count;
    SmtPackedRun *run = smt_array_extend(runs, 1);

    if (!run)
        return false;
    smt_sort_fixes(fixes->items, count);
    *run = (SmtPackedRun){
        {.host = runs->host}, file, fixes->items->time, fixes->items[count - 1].time};

    bool built =
        smt_trace_build(runs->host, fixes->items, count, SMT_DEFAULT_MAX_GAP, &run->packed);
    smt_array_free(fixes);
    return built && shrink_to_fit(&run->packed);
}

void smt_free_runs(SmtPackedRunArray *runs)
{
    for (size_t i = 0; i < runs->count; i++)
        smt_buffer_free(&runs->items[i].packed);
    smt_array_free(runs);
}

/*
 * The order of the merge. Equal fixes are ordered by file, so that each file's copies are counted
 * together.
 */
static bool comes_before(const RunCursor *a, const RunCursor *b)
{
    int order = smt_fix_compare(&a->cursor.fix, &b->cursor.fix);

    return order != 0 ? order < 0 : a->run->file < b->run->file;
}

static void sift_down(RunCursor **heap, size_t count, size_t at)
{
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        RunCursor *moved = heap[at];

        child += child + 1 < count && comes_before(heap[child + 1], heap[child]);
        if (!comes_before(heap[child], moved))
            return;
        heap[at] = heap[child];
        heap[child] = moved;
    }
}

/*
 * Frees a run that has been merged, and returns a large one's memory to the system at once. A
 * sorted file's runs are used up one by one, so its history is then never in memory twice.
 */
static void release_run(SmtPackedRun *run)
{
    bool is_large = run->packed.size >= LARGE_RUN_SIZE;

    smt_buffer_free(&run->packed);
    if (is_large)
        malloc_trim(0);
}

/*
 * Passes on the fixes of the runs in order. As in a store, a fix that several files repeat is kept
 * as many times as it occurs in any one file.
 */
static bool drain_heap(RunCursor **heap, size_t count, SmtTakeFix take, void *context)
{
    SmtFix last = {0};
    uint64_t file = 0;
    size_t in_file = 0;
    size_t kept = 0;

    for (size_t i = count / 2; i-- > 0;)
        sift_down(heap, count, i);
    while (count > 0) {
        SmtCursor *cursor = &heap[0]->cursor;

        if (kept > 0 && smt_fix_compare(&cursor->fix, &last) != 0)
            kept = 0;
        in_file = kept > 0 && heap[0]->run->file == file ? in_file + 1 : 1;
        file = heap[0]->run->file;
        last = cursor->fix;
        if (in_file > kept && !take(context, &last))
            return false;
        kept = SMT_MAX(kept, in_file);
        if (!smt_cursor_next(cursor)) {
            if (cursor->failed)
                return false;
            release_run(heap[0]->run);
            heap[0] = heap[--count];
        }
        sift_down(heap, count, 0);
    }
    return true;
}

static bool merge(SmtHost *host, SmtPackedRun *runs, size_t count, SmtTakeFix take, void *context)
{
    RunCursor *cursors = smt_allocate(host, count, sizeof *cursors);
    RunCursor **heap = smt_allocate(host, count, sizeof(RunCursor *));
    bool ok = cursors && heap;

    for (size_t i = 0; ok && i < count; i++) {
        heap[i] = &cursors[i];
        cursors[i].run = &runs[i];
        cursors[i].cursor.trace = &cursors[i].trace;
        ok = smt_trace_open(&cursors[i].trace, host, runs[i].packed.data, runs[i].packed.size) &&
             smt_cursor_next(&cursors[i].cursor);
    }
    ok = ok && drain_heap(heap, count, take, context);
    smt_free(host, heap);
    smt_free(host, cursors);
    return ok;
}

static bool add_to_builder(void *builder, const SmtFix *fix)
{
    return smt_builder_add(builder, fix);
}

static bool add_to_orderer(void *orderer, const SmtFix *fix)
{
    return smt_orderer_add(orderer, fix);
}

static bool merge_directly(SmtPackedRunArray *runs, SmtBuffer *trace)
{
    SmtBuilder builder;
    SmtOrderStream orderer = {.take = add_to_builder, .context = &builder, .held.host = runs->host};

    smt_builder_init(&builder, runs->host, true, SMT_DEFAULT_MAX_GAP);
    if (smt_orderer_end(&orderer,
                        merge(runs->host, runs->items, runs->count, add_to_orderer, &orderer)))
        return smt_builder_finish(&builder, trace);
    smt_builder_free(&builder);
    return false;
}

typedef struct {
    SmtStore *store;
    SmtFixArray fixes;
} Batch;

static bool store_batch(Batch *batch)
{
    size_t added;
    bool ok = smt_store_add(batch->store, batch->fixes.items, batch->fixes.count, &added);

    batch->fixes.count = 0;
    return ok;
}

/* A batch ends between two times, since a later batch's copies of a fix would be skipped. */
static bool add_to_batch(void *context, const SmtFix *fix)
{
    Batch *batch = context;
    SmtFixArray *fixes = &batch->fixes;

    return (fixes->count < BATCH_FIXES || fixes->items[fixes->count - 1].time == fix->time ||
            store_batch(batch)) &&
           smt_array_push(fixes, *fix);
}

/* Imports each file's runs into a store in memory, which leaves out echoes and conflicts. */
static bool merge_in_store(SmtPackedRunArray *runs, SmtBuffer *trace, SmtLeftOut *left_out)
{
    SmtStore *store = smt_store_in_memory(runs->host);
    Batch batch = {store, {.host = runs->host}};
    bool ok = store && smt_store_begin(store);

    for (size_t first = 0, end = 0; ok && first < runs->count; first = end) {
        while (end < runs->count && runs->items[end].file == runs->items[first].file)
            end++;
        ok = merge(runs->host, runs->items + first, end - first, add_to_batch, &batch) &&
             store_batch(&batch);
    }
    smt_array_free(&batch.fixes);
    ok = ok && smt_store_load(store, trace);
    if (ok) {
        SmtLosses losses = smt_store_take_losses(store);

        left_out->echoes += losses.skipped.echoes + losses.erased.echoes;
        left_out->conflicts += losses.skipped.conflicts + losses.erased.conflicts;
    }
    smt_store_close(store);
    return ok;
}

static int compare_starts(const void *a, const void *b)
{
    return SMT_COMPARE(((const SmtPackedRun *)a)->first_time,
                       ((const SmtPackedRun *)b)->first_time);
}

bool smt_find_overlap(const SmtPackedRunArray *runs, bool *overlaps)
{
    SmtPackedRunArray sorted = {.host = runs->host};

    *overlaps = false;
    if (!smt_array_append(&sorted, runs->items, runs->count))
        return false;
    qsort(sorted.items, sorted.count, sizeof(SmtPackedRun), compare_starts);
    for (SmtPackedRun *latest = sorted.items, *run = latest; run < sorted.items + sorted.count;
         run++) {
        *overlaps |= run->file != latest->file && run->first_time < latest->last_time;
        if (run->last_time > latest->last_time)
            latest = run;
    }
    smt_array_free(&sorted);
    return true;
}

bool smt_merge_runs(SmtPackedRunArray *runs, SmtBuffer *trace, SmtLeftOut *left_out)
{
    bool overlaps;
    bool merged = smt_find_overlap(runs, &overlaps) &&
                  (overlaps ? merge_in_store(runs, trace, left_out) : merge_directly(runs, trace));

    smt_free_runs(runs);
    return merged && shrink_to_fit(trace);
}

void smt_report_left_out(SmtLeftOut left_out)
{
    if (left_out.echoes > 0)
        smt_print_error(NULL,
                        "left out %llu fix%s of rides that another file has in as much detail",
                        SMT_COUNTED(left_out.echoes, "es"));
    if (left_out.conflicts > 0)
        smt_print_error("If the files are of two people or devices, keep them apart. Otherwise one "
                        "has a wrong clock or time zone.",
                        "left out %llu fix%s at times when another file has the device elsewhere",
                        SMT_COUNTED(left_out.conflicts, "es"));
}
