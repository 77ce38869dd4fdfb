/*
 * Maintains the synopses and critical points of tracked objects during one write batch. An object's
 * row of track_states is read at its first fix and written at the end, and no track is cached.
 */
#ifndef SMT_PG_LIVE_SYNOPSES_H
#define SMT_PG_LIVE_SYNOPSES_H

#include "pg/compat.h"

#include "pg/common/geometry.h"

typedef struct SmtTracks SmtTracks;

/* Returns NULL while synopses are off. Needs the objects' locks and the latest snapshot. */
SmtTracks *smt_open_tracks(SmtPostgis *postgis);

void smt_add_to_track(SmtTracks *tracks, const char *object, const SmtFix *fix);

/* Ends an object's synopsis with its last points. smt_save_tracks then deletes its stored state. */
void smt_finish_track(SmtTracks *tracks, const char *object);

void smt_save_tracks(SmtTracks *tracks);

/*
 * Links the new critical points to map features, closes the tables, which fires users' AFTER
 * triggers, and frees the tracks.
 */
void smt_close_tracks(SmtTracks *tracks);

#endif
