/* Packs a short run of fixes as bit-packed differences, one column for each coordinate. */
#ifndef SMT_PACK_H
#define SMT_PACK_H

#include "core/geo/fix.h"

/* One block is one machine word of the score's match masks. */
#define SMT_BLOCK_FIXES 64

/* A block's fixes and the one after them. */
typedef struct {
    uint32_t count;
    int32_t lon[SMT_BLOCK_FIXES + 1];
    int32_t lat[SMT_BLOCK_FIXES + 1];
    int64_t time[SMT_BLOCK_FIXES + 1];
} SmtColumns;

static inline SmtFix smt_columns_fix(const SmtColumns *columns, uint32_t index)
{
    return (SmtFix){columns->time[index], columns->lon[index], columns->lat[index]};
}

/* Writes 1 to 65 fixes, all but the first one's time, which the caller keeps. */
void smt_pack(SmtBuffer *buffer, const SmtFix *fixes, uint32_t count, bool timed);

/* Safe on any bytes, but the fixes are only as valid as the bytes were. */
void smt_unpack(SmtReader *reader, uint32_t count, bool timed, int64_t first_time,
                SmtColumns *columns);

/* The same in two steps, for those who may not need the second. */
void smt_unpack_positions(SmtReader *reader, uint32_t count, SmtColumns *columns);
void smt_unpack_times(SmtReader *reader, bool timed, int64_t first_time, SmtColumns *columns);

#endif
