/* Records by their ids, and in the order in which they came. */
#ifndef SMT_GTFS_INDEX_H
#define SMT_GTFS_INDEX_H

#include "formats/values.h"

/* Start one as {.records = {.host = host}}. A record is a struct that starts with its SmtText id.
 */
typedef struct {
    SmtBuffer records; /* of pointers */
    void *root;
    void *latest; /* rows with the same id mostly come together */
} SmtIndex;

/* NULL if there is none. */
void *smt_index_find(SmtIndex *index, SmtText id);

/* Finds a record, or adds one of zeros. Its copy of the id is aligned, and followed by a NUL. */
void *smt_index_add(SmtIndex *index, SmtText id, size_t record_size);

static inline size_t smt_index_size(const SmtIndex *index)
{
    return index->records.size / sizeof(void *);
}

static inline void **smt_index_records(const SmtIndex *index)
{
    return (void **)index->records.data;
}

void smt_index_free(SmtIndex *index);

/* Shorter ones first, so that numbers come in their order. */
int smt_compare_ids(const SmtText *a, const SmtText *b);

#endif
