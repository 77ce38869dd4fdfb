#include "pg/live/fence_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "miscadmin.h"
#include "storage/fd.h"

#include "pg/common/shared.h"

#define FILE_NAME "fences"

/* An image is laid out for one build, and a new library can be installed while the server runs. */
#define BUILD SMT_VERSION

typedef struct {
    char build[32];
    uint64 server_run;
    Oid database;
    Oid log;
    uint64 size;
    int64 cursor;
} Header;

static Header header_for(Oid log, int64 cursor, size_t size)
{
    return (Header){BUILD, smt_server_run(), MyDatabaseId, log, size, cursor};
}

SmtFenceFile smt_map_fence_file(Oid log)
{
    Header expected = header_for(log, 0, 0);
    SmtFenceFile file = {0};
    struct stat status;
    Header header;
    int descriptor = OpenTransientFile(smt_side_file(FILE_NAME), O_RDONLY | PG_BINARY);

    if (descriptor < 0)
        return file;
    if (fstat(descriptor, &status) == 0 &&
        read(descriptor, &header, sizeof header) == sizeof header &&
        memcmp(&header, &expected, offsetof(Header, size)) == 0 &&
        header.size + sizeof header == (uint64)status.st_size) {
        char *start = mmap(NULL, status.st_size, PROT_READ, MAP_SHARED, descriptor, 0);

        if (start != MAP_FAILED)
            file = (SmtFenceFile){start, status.st_size, start + sizeof header, header.cursor};
    }
    CloseTransientFile(descriptor);
    return file;
}

void smt_unmap_fence_file(SmtFenceFile *file)
{
    if (file->start)
        munmap(file->start, file->size);
    *file = (SmtFenceFile){0};
}

void smt_write_fence_file(Oid log, int64 cursor, const SmtBuffer *image)
{
    Header header = header_for(log, cursor, image->size);
    const char *draft = smt_side_file(FILE_NAME ".new");

    /* Backends that have mapped the old file keep it until they let go. */
    smt_remove_fence_file();

    FILE *stream = AllocateFile(draft, PG_BINARY_W);
    bool is_written = stream && fwrite(&header, sizeof header, 1, stream) == 1 &&
                      fwrite(image->data, image->size, 1, stream) == 1;
    if (stream && FreeFile(stream) != 0)
        is_written = false;
    if (is_written && rename(draft, smt_side_file(FILE_NAME)) == 0)
        return;
    ereport(LOG, errcode_for_file_access(), errmsg("could not write file \"%s\": %m", draft),
            errdetail("Each connection that uses the fences will index them by itself."));
    unlink(draft);
}

void smt_remove_fence_file(void)
{
    unlink(smt_side_file(FILE_NAME));
}
