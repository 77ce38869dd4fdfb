#include "gtfs/source.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#define BLOCK_SIZE 65536
#define LANDMARK "routes.txt"

typedef struct {
    SmtGtfsSource *source;
    struct archive *archive;
} Member;

static const char *reason(struct archive *archive)
{
    const char *text = archive_error_string(archive);

    return text ? text : "it is damaged";
}

static bool refuse_zip(SmtGtfsSource *source, struct archive *archive)
{
    return smt_fail(source->host, SMT_ERROR_MALFORMED, SMT_WHAT_A_FEED_IS,
                    "cannot read it as a whole zip: %s", reason(archive));
}

/* By its directory alone, so that a download that broke off does not pass for a smaller feed. */
static struct archive *open_zip(SmtGtfsSource *source)
{
    struct archive *archive = archive_read_new();

    if (!archive) {
        smt_set_error(source->host, SMT_ERROR_MEMORY, NULL, "out of memory");
        return NULL;
    }
    archive_read_support_format_zip_seekable(archive);
    if (archive_read_open_filename(archive, source->path, BLOCK_SIZE) == ARCHIVE_OK)
        return archive;
    refuse_zip(source, archive);
    archive_read_free(archive);
    return NULL;
}

/* *path is NULL at the end. */
static bool next_member(SmtGtfsSource *source, struct archive *archive, const char **path)
{
    struct archive_entry *entry;
    int result = ARCHIVE_OK;

    *path = NULL;
    while (!*path && (result = archive_read_next_header(archive, &entry)) != ARCHIVE_EOF) {
        if (result < ARCHIVE_WARN)
            return refuse_zip(source, archive);
        *path = archive_entry_pathname(entry);
    }
    return result >= ARCHIVE_WARN;
}

static bool find_folder(SmtGtfsSource *source, struct archive *archive)
{
    bool found = false;

    for (const char *path; next_member(source, archive, &path);) {
        if (!path)
            return true;

        const char *name = basename(path);
        if (strcmp(name, LANDMARK) != 0)
            continue;
        if (found)
            return smt_fail(source->host, SMT_ERROR_ARGUMENT, "Unpack it, and name one folder.",
                            "it holds several feeds: %.90s" LANDMARK " and %.100s", source->folder,
                            path);
        snprintf(source->folder, sizeof source->folder, "%.*s", (int)(name - path), path);
        found = true;
    }
    return false;
}

bool smt_gtfs_open(SmtGtfsSource *source, SmtHost *host, const char *path)
{
    struct stat file;

    *source = (SmtGtfsSource){.host = host, .path = path};
    if (stat(path, &file) != 0)
        return smt_fail(host, SMT_ERROR_ARGUMENT, NULL, "cannot open: %s", strerror(errno));
    if (S_ISDIR(file.st_mode))
        return true;
    if (!S_ISREG(file.st_mode))
        return smt_fail(host, SMT_ERROR_ARGUMENT, "A feed is read several times, so save it first.",
                        "not a file or a folder");
    source->is_zip = true;

    struct archive *archive = open_zip(source);
    bool found = archive && find_folder(source, archive);
    archive_read_free(archive);
    return found;
}

static ssize_t read_member(void *cookie, char *bytes, size_t size)
{
    Member *member = cookie;
    ssize_t count = archive_read_data(member->archive, bytes, size);

    if (count >= 0)
        return count;
    snprintf(member->source->failure, sizeof member->source->failure, "%s",
             reason(member->archive));
    errno = EIO;
    return -1;
}

static int close_member(void *cookie)
{
    Member *member = cookie;

    archive_read_free(member->archive);
    smt_free(member->source->host, member);
    return 0;
}

static bool open_member(SmtGtfsSource *source, const char *name, FILE **stream)
{
    Member *member = smt_allocate(source->host, 1, sizeof *member);
    size_t depth = strlen(source->folder);
    const char *path = NULL;

    if (!member)
        return false;
    *member = (Member){source, open_zip(source)};

    bool sound = member->archive;
    do
        sound = sound && next_member(source, member->archive, &path);
    while (sound && path &&
           (strncmp(path, source->folder, depth) != 0 || strcmp(path + depth, name) != 0));
    if (sound && path) {
        *stream = fopencookie(member, "r",
                              (cookie_io_functions_t){.read = read_member, .close = close_member});
        sound = *stream || smt_fail(source->host, SMT_ERROR_MEMORY, NULL, "out of memory");
    }
    if (!*stream)
        close_member(member);
    return sound;
}

bool smt_gtfs_open_file(SmtGtfsSource *source, const char *name, FILE **stream)
{
    char path[PATH_MAX + NAME_MAX];

    *stream = NULL;
    if (source->is_zip)
        return open_member(source, name, stream);
    snprintf(path, sizeof path, "%s/%s", source->path, name);
    *stream = fopen(path, "re");
    return *stream || errno == ENOENT ||
           smt_fail(source->host, SMT_ERROR_ARGUMENT, NULL, "cannot open: %s", strerror(errno));
}
