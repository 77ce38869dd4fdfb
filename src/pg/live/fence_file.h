/*
 * Backends share a large image of the fences through a file, which each maps into its memory. So
 * the operating system keeps one copy, however many connections there are. The file is only a
 * cache. It is replaced whole, and is trusted only in the run of the server that wrote it.
 */
#ifndef SMT_PG_LIVE_FENCE_FILE_H
#define SMT_PG_LIVE_FENCE_FILE_H

#include "pg/common/backend.h"

typedef struct {
    void *start; /* NULL if nothing is mapped */
    size_t size;
    const void *image;
    int64 cursor; /* the last entry of the log that the image reflects */
} SmtFenceFile;

/* Maps the file, if there is one for this log. */
SmtFenceFile smt_map_fence_file(Oid log);
void smt_unmap_fence_file(SmtFenceFile *file);

/*
 * These need SMT_LOCK_FENCE_FILE. If the file cannot be written, that is only logged, as each
 * backend can use an image of its own.
 */
void smt_write_fence_file(Oid log, int64 cursor, const SmtBuffer *image);
void smt_remove_fence_file(void);

#endif
