#include "gtfs/index.h"

#include <search.h>

int smt_compare_ids(const SmtText *a, const SmtText *b)
{
    return a->size != b->size ? SMT_COMPARE(a->size, b->size) : memcmp(a->start, b->start, a->size);
}

static int compare_records(const void *a, const void *b)
{
    return smt_compare_ids(a, b);
}

void *smt_index_find(SmtIndex *index, SmtText id)
{
    if (index->latest && smt_compare_ids(index->latest, &id) == 0)
        return index->latest;

    void **node = tfind(&id, &index->root, compare_records);
    index->latest = node ? *node : NULL;
    return index->latest;
}

void *smt_index_add(SmtIndex *index, SmtText id, size_t record_size)
{
    SmtHost *host = index->records.host;

    if (smt_index_find(index, id))
        return index->latest;

    SmtText *record = smt_allocate(host, 1, record_size + id.size + 1);
    void **place = record ? smt_buffer_extend(&index->records, sizeof *place) : NULL;
    if (!place) {
        smt_free(host, record);
        return NULL;
    }
    *place = record;
    *record = (SmtText){memcpy((char *)record + record_size, id.start, id.size), id.size};
    if (tsearch(record, &index->root, compare_records))
        return record;
    smt_set_error(host, SMT_ERROR_MEMORY, NULL, "out of memory");
    return NULL;
}

static void keep_record(void *record)
{
    (void)record;
}

void smt_index_free(SmtIndex *index)
{
    tdestroy(index->root, keep_record);
    for (size_t i = 0; i < smt_index_size(index); i++)
        smt_free(index->records.host, smt_index_records(index)[i]);
    smt_buffer_free(&index->records);
}
