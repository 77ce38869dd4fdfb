/* The files of a feed, in a folder or in a zip. */
#ifndef SMT_GTFS_SOURCE_H
#define SMT_GTFS_SOURCE_H

#include <limits.h>
#include <stdio.h>

#include "core/base/host.h"

#define SMT_WHAT_A_FEED_IS "A feed is a zip, or the folder that holds routes.txt and trips.txt."

typedef struct {
    SmtHost *host;
    const char *path;
    bool is_zip;
    char folder[PATH_MAX]; /* within the zip: empty, or with its slash */
    char failure[160];     /* why the zip could not be read, which errno cannot say */
} SmtGtfsSource;

bool smt_gtfs_open(SmtGtfsSource *source, SmtHost *host, const char *path);

/* *stream is NULL if the feed has no such file. */
bool smt_gtfs_open_file(SmtGtfsSource *source, const char *name, FILE **stream);

#endif
