/* One run over the user's files: its options, where its fixes go, and what it had to leave out. */
#ifndef SMT_READING_H
#define SMT_READING_H

#include "formats/values.h"

typedef enum {
    SMT_COLUMN_TIME,
    SMT_COLUMN_LON,
    SMT_COLUMN_LAT,
    SMT_COLUMN_DEVICE,
    SMT_COLUMN_DATE, /* for times that hold only the time of day */
    SMT_COLUMN_COUNT
} SmtColumn;

/* All zeros are the defaults. */
typedef struct {
    const char *columns[SMT_COLUMN_COUNT]; /* NULL looks for the usual names, "" for none */
    SmtClock clock;
} SmtReadOptions;

typedef struct SmtReading SmtReading;

/* A callback that returns false has left an error in the host, and ends the run. */
typedef struct {
    /* The name lasts for the call. A sink may refuse the fix with smt_skip_row. */
    bool (*fix)(SmtReading *reading, const char *device, const SmtFix *fix);
    /* These two may be NULL. An entry is a file, or a subfolder, that gives a device its name. */
    bool (*end_file)(SmtReading *reading);
    bool (*end_entry)(SmtReading *reading);
    void *context;
} SmtSink;

/* Things to tell the user once in a run. */
typedef enum {
    SMT_NOTE_TITLE = 1,
    SMT_NOTE_ID_COLUMN = 2,
    SMT_NOTE_EARLY_TIME = 4,
    SMT_NOTE_OTHER_FILE = 8
} SmtNote;

struct SmtReading {
    SmtHost *host;
    const SmtReadOptions *options;
    SmtSink sink;
    /* Shows the host's message and hint, with the place below. */
    void (*warn)(const SmtReading *reading, const char *consequence);

    const char *path;   /* NULL between files */
    uint64_t line;      /* 0 for the file as a whole */
    const char *device; /* of fixes that do not name theirs */
    bool in_folder;     /* the user did not name this file */

    uint64_t fixes;
    uint64_t skipped_rows;
    uint64_t files;
    uint64_t skipped_files;
    uint64_t other_files; /* in folders, of no known format */
    unsigned notes_given;
};

bool smt_deliver_fix(SmtReading *reading, const char *device, const SmtFix *fix);

/* Counts the current row as bad, for the reason in the host. True, as the run goes on. */
bool smt_skip_row(SmtReading *reading);

/*
 * Gives up a file before its first fix, for the reason in the host. The run goes on only if the
 * file was found in a folder.
 */
bool smt_skip_file(SmtReading *reading);

/* Passes on the message in the host, unless the run has had a note of this kind. */
void smt_note_once(SmtReading *reading, SmtNote note);

#endif
