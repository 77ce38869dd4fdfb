/* Parses the JSON that the OwnTracks apps publish. */
#ifndef SMT_PG_WORKERS_OWNTRACKS_H
#define SMT_PG_WORKERS_OWNTRACKS_H

#include "core/geo/fix.h"

typedef enum {
    SMT_OWNTRACKS_LOCATION,
    SMT_OWNTRACKS_OTHER, /* a valid message that is not a position */
    SMT_OWNTRACKS_BAD    /* a message that is refused; the host holds the reason, in ASCII */
} SmtOwnTracksKind;

SmtOwnTracksKind smt_parse_owntracks(SmtHost *host, const void *payload, size_t size, SmtFix *fix);

#endif
