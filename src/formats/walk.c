#include "formats/walk.h"

#include <errno.h>
#include <fts.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "formats/contents.h"
#include "formats/format.h"

static bool refuse_unreadable(SmtReading *reading, int error)
{
    smt_set_error(reading->host, SMT_ERROR_ARGUMENT, NULL, "cannot open: %s", strerror(error));
    return smt_skip_file(reading);
}

static bool read_file(SmtReading *reading, const FTSENT *node, const char *name)
{
    FILE *stream = fopen(reading->path, "rbe");
    off_t size = node->fts_info == FTS_F ? node->fts_statp->st_size : 0;

    if (!stream)
        return refuse_unreadable(reading, errno);

    bool going = smt_read_contents(reading, stream, name, size);
    fclose(stream);
    return going;
}

static bool visit(SmtReading *reading, const FTSENT *node, const char *name)
{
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
        /* A pipe in a folder could block for ever. */
        if (reading->in_folder && (node->fts_info != FTS_F || !smt_may_hold_fixes(name)))
            return smt_pass_over(reading);
        return read_file(reading, node, name);
    }
}

/* Marks the node for those below it. The user may have named the folder as "." or with a slash. */
static bool mark_takeout(FTSENT *node)
{
    char path[PATH_MAX];

    if (node->fts_level > 0)
        node->fts_number = node->fts_parent->fts_number ||
                           (node->fts_info == FTS_D && smt_is_takeout_name(node->fts_name));
    else
        node->fts_number = node->fts_info == FTS_D && realpath(node->fts_path, path) &&
                           smt_is_takeout_name(basename(path));
    return node->fts_number;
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
        reading->in_takeout = mark_takeout(node);
        if (reading->in_folder && *name == '.') {
            fts_set(tree, node, FTS_SKIP);
            continue;
        }
        if (is_entry)
            snprintf(device, sizeof device, "%.*s", entering ? NAME_MAX : (int)smt_stem_size(name),
                     name);
        if (!visit(reading, node, name))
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

    reading->in_folder = reading->in_takeout = false;
    reading->path = path;
    if (strcmp(path, "-") == 0) {
        reading->path = reading->device = "stdin";
        going = smt_read_contents(reading, stdin, "", 0);
    } else {
        tree = fts_open(roots, FTS_LOGICAL | FTS_NOCHDIR, compare_names);
        going = tree ? walk(reading, tree) : refuse_unreadable(reading, errno);
    }
    if (!going && !reading->has_failed)
        reading->warn(reading, NULL);
    reading->path = reading->device = NULL;
    reading->line = 0;
    if (tree)
        fts_close(tree);
    return going;
}
