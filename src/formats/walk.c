#include "formats/walk.h"

#include <errno.h>
#include <fts.h>
#include <limits.h>
#include <strings.h>
#include <sys/stat.h>

#include "formats/format.h"

static const struct {
    const char *extension;
    SmtFormatReader read;
} formats[] = {
    {".csv", smt_read_csv},
    {".tsv", smt_read_csv},
    {".plt", smt_read_plt},
};

static const char *extension_of(const char *name)
{
    const char *dot = strrchr(name, '.');

    return dot && dot != name ? dot : name + strlen(name);
}

static SmtFormatReader find_reader(const char *name)
{
    for (size_t i = 0; i < sizeof formats / sizeof *formats; i++) {
        if (strcasecmp(extension_of(name), formats[i].extension) == 0)
            return formats[i].read;
    }
    return NULL;
}

static bool read_stream(SmtReading *reading, SmtFormatReader read, FILE *stream)
{
    SmtReading before = *reading;

    if (!read(reading, stream))
        return false;
    reading->line = 0;
    if (reading->skipped_files > before.skipped_files)
        return true;
    reading->files++;
    if (reading->fixes == before.fixes && reading->skipped_rows == before.skipped_rows) {
        smt_set_error(reading->host, SMT_OK, NULL, "the file has no rows");
        reading->warn(reading, "note");
    }
    return !reading->sink.end_file || reading->sink.end_file(reading);
}

static bool refuse_unreadable(SmtReading *reading, int error)
{
    smt_set_error(reading->host, SMT_ERROR_ARGUMENT, NULL, "cannot open: %s", strerror(error));
    return smt_skip_file(reading);
}

static bool read_file(SmtReading *reading, SmtFormatReader read)
{
    FILE *stream = fopen(reading->path, "rbe");

    if (!stream)
        return refuse_unreadable(reading, errno);

    bool going = read_stream(reading, read, stream);
    fclose(stream);
    return going;
}

static bool pass_over(SmtReading *reading)
{
    reading->other_files++;
    smt_set_error(reading->host, SMT_OK, NULL,
                  "passed over, like all in a folder but .csv, .tsv and .plt files");
    smt_note_once(reading, SMT_NOTE_OTHER_FILE);
    return true;
}

static bool visit(SmtReading *reading, const FTSENT *node, const char *name)
{
    SmtFormatReader read = find_reader(name);

    switch (node->fts_info) {
    case FTS_D:
    case FTS_DP:
        return true;
    case FTS_DC:
        smt_set_error(reading->host, SMT_OK, NULL,
                      "not followed, as it leads back to a folder that is being read");
        reading->warn(reading, "note");
        return true;
    case FTS_DNR:
    case FTS_ERR:
    case FTS_NS:
        return refuse_unreadable(reading, node->fts_errno);
    case FTS_SLNONE:
        return refuse_unreadable(reading, ENOENT);
    default:
        if (!reading->in_folder)
            return read_file(reading, read ? read : smt_read_csv);
        /* A pipe in a folder could block for ever. */
        return read && node->fts_info == FTS_F ? read_file(reading, read) : pass_over(reading);
    }
}

static bool end_entry(SmtReading *reading)
{
    return !reading->sink.end_entry || reading->sink.end_entry(reading);
}

static bool walk(SmtReading *reading, FTS *tree)
{
    char device[NAME_MAX + 1] = "";

    reading->device = device;
    for (;;) {
        FTSENT *node = fts_read(tree);

        if (!node) {
            reading->path = NULL;
            return errno == 0 || smt_fail(reading->host, SMT_ERROR_ARGUMENT, NULL,
                                          "cannot walk the folder: %s", strerror(errno));
        }

        const char *name = basename(node->fts_path);
        bool entering = node->fts_info == FTS_D;
        bool is_entry = node->fts_level <= 1;

        reading->path = node->fts_path;
        reading->line = 0;
        reading->in_folder = node->fts_level > 0;
        if (reading->in_folder && *name == '.') {
            fts_set(tree, node, FTS_SKIP);
            continue;
        }
        if (is_entry)
            snprintf(device, sizeof device, "%.*s",
                     entering ? NAME_MAX : (int)(extension_of(name) - name), name);
        if (!visit(reading, node, name) || (is_entry && !entering && !end_entry(reading)))
            return false;
    }
}

static int compare_names(const FTSENT **a, const FTSENT **b)
{
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

bool smt_read_path(SmtReading *reading, const char *path)
{
    char *roots[] = {(char *)path, NULL};
    FTS *tree = NULL;
    bool going;

    reading->in_folder = false;
    reading->path = path;
    if (strcmp(path, "-") == 0) {
        reading->path = reading->device = "stdin";
        going = read_stream(reading, smt_read_csv, stdin) && end_entry(reading);
    } else {
        tree = fts_open(roots, FTS_LOGICAL | FTS_NOCHDIR, compare_names);
        going = tree ? walk(reading, tree) : refuse_unreadable(reading, errno);
    }
    if (!going)
        reading->warn(reading, NULL);
    reading->path = reading->device = NULL;
    reading->line = 0;
    if (tree)
        fts_close(tree);
    return going;
}
