/* An object's stored form, which docs/reference/format.md describes. */
#include "core/live/internal.h"

#define STATE_VERSION 2

/* These are the flags of a membership. */
#define IS_INSIDE 1
#define HAS_DWELT 2
#define HAS_SINCE 4
#define HAS_TOUCHED 8
#define PENDING_SHIFT 4

/* These are the flags of the recent state. */
#define GAP_COUNT 3
#define HAS_SUSPECT 4
#define HAS_DISTRUSTED 8
#define IS_FILLING 16
#define IS_ACTIVE 32
#define RECENT_FLAGS 63

static void put_memberships(SmtBuffer *bytes, const SmtMembershipArray *memberships, int64_t time)
{
    uint64_t previous_id = 0;

    for (size_t i = 0; i < memberships->count; i++) {
        const SmtMembership *membership = &memberships->items[i];

        smt_put_signed(bytes, (int64_t)((uint64_t)membership->id - previous_id));
        smt_put_varint(bytes, (uint64_t)membership->pending << PENDING_SHIFT |
                                  (membership->is_inside ? IS_INSIDE : 0) |
                                  (membership->has_dwelt ? HAS_DWELT : 0) |
                                  (membership->has_touched ? HAS_TOUCHED : 0) |
                                  (membership->since != 0 ? HAS_SINCE : 0));
        if (membership->since != 0)
            smt_put_signed(bytes, time - membership->since);
        previous_id = (uint64_t)membership->id;
    }
}

static void put_fix(SmtBuffer *bytes, const SmtFix *fix, const SmtFix *base)
{
    smt_put_signed(bytes, fix->time - base->time);
    smt_put_signed(bytes, (int64_t)fix->lon - base->lon);
    smt_put_signed(bytes, (int64_t)fix->lat - base->lat);
}

static void put_gap(SmtBuffer *bytes, const SmtGap *gap, const SmtFix *latest)
{
    put_fix(bytes, &gap->to, latest);
    put_fix(bytes, &gap->from, &gap->to);
}

static void put_recent(SmtBuffer *bytes, const SmtArrivals *recent, const SmtFix *latest)
{
    smt_put_varint(bytes, (uint64_t)recent->gap_count | (recent->has_suspect ? HAS_SUSPECT : 0) |
                              (recent->distrusted[1] != 0 ? HAS_DISTRUSTED : 0) |
                              (recent->is_filling ? IS_FILLING : 0) |
                              (recent->is_active ? IS_ACTIVE : 0));
    for (size_t i = 0; i < recent->gap_count; i++)
        put_gap(bytes, &recent->gaps[i], latest);
    if (recent->has_suspect)
        put_fix(bytes, &recent->suspect, latest);
    for (int i = 0; i < 2 && recent->distrusted[1] != 0; i++)
        smt_put_signed(bytes, recent->distrusted[i]);
    if (recent->is_filling) {
        put_gap(bytes, &recent->rest, latest);
        smt_put_varint(bytes, recent->visits.count);
        put_memberships(bytes, &recent->visits, recent->rest.from.time);
    }
}

void smt_put_object(SmtBuffer *bytes, const SmtObject *object)
{
    smt_put_fixed(bytes, STATE_VERSION, 1);
    smt_put_fixed(bytes, (uint64_t)object->fix.time, 8);
    smt_put_fixed(bytes, (uint32_t)object->fix.lon, 4);
    smt_put_fixed(bytes, (uint32_t)object->fix.lat, 4);
    put_recent(bytes, &object->recent, &object->fix);
    put_memberships(bytes, &object->memberships, object->fix.time);
}

/* Appends up to "count" memberships, or as many as there are bytes for. */
static void get_memberships(SmtReader *reader, uint64_t count, int64_t time,
                            SmtMembershipArray *memberships)
{
    SmtMembership last = {0};

    for (uint64_t i = 0; i < count && !reader->failed && reader->at < reader->end; i++) {
        int64_t id = (int64_t)((uint64_t)last.id + (uint64_t)smt_get_signed(reader));
        uint64_t flags = smt_get_varint(reader);
        int64_t age = flags & HAS_SINCE ? smt_get_signed(reader) : 0;

        reader->failed |=
            (i > 0 && id <= last.id) || flags > UINT32_MAX || age < 0 || age > time - SMT_TIME_MIN;
        last = (SmtMembership){id,
                               !reader->failed && flags & HAS_SINCE ? time - age : 0,
                               (uint32_t)(flags >> PENDING_SHIFT),
                               flags & IS_INSIDE,
                               flags & HAS_DWELT,
                               flags & HAS_TOUCHED};
        smt_array_push(memberships, last);
    }
}

static int64_t get_sum(SmtReader *reader, int64_t base, int64_t min, int64_t max)
{
    int64_t step = smt_get_signed(reader);

    reader->failed |= step < min - base || step > max - base;
    return reader->failed ? base : base + step;
}

static SmtFix get_fix(SmtReader *reader, const SmtFix *base)
{
    SmtFix fix;

    fix.time = get_sum(reader, base->time, SMT_TIME_MIN, SMT_TIME_MAX);
    fix.lon = (int32_t)get_sum(reader, base->lon, -SMT_LON_MAX, SMT_LON_MAX);
    fix.lat = (int32_t)get_sum(reader, base->lat, -SMT_LAT_MAX, SMT_LAT_MAX);
    return fix;
}

static SmtGap get_gap(SmtReader *reader, const SmtFix *latest)
{
    SmtGap gap;

    gap.to = get_fix(reader, latest);
    gap.from = get_fix(reader, &gap.to);
    reader->failed |= gap.from.time >= gap.to.time || gap.to.time > latest->time;
    return gap;
}

static void get_recent(SmtReader *reader, SmtArrivals *recent, const SmtFix *latest)
{
    uint64_t flags = smt_get_varint(reader);

    reader->failed |= flags > RECENT_FLAGS;
    recent->gap_count = flags & GAP_COUNT;
    recent->has_suspect = flags & HAS_SUSPECT;
    recent->is_filling = flags & IS_FILLING;
    recent->is_active = flags & IS_ACTIVE;
    for (size_t i = 0; i < recent->gap_count; i++)
        recent->gaps[i] = get_gap(reader, latest);
    if (recent->has_suspect)
        recent->suspect = get_fix(reader, latest);
    for (int i = 0; i < 2 && flags & HAS_DISTRUSTED; i++)
        recent->distrusted[i] = smt_get_signed(reader);
    if (recent->is_filling) {
        recent->rest = get_gap(reader, latest);
        get_memberships(reader, smt_get_varint(reader), recent->rest.from.time, &recent->visits);
    }
}

bool smt_parse_object(const void *bytes, size_t size, SmtFix *fix, SmtObject *object)
{
    SmtHost *host = object->memberships.host;
    SmtReader reader = smt_reader(bytes, size);
    uint64_t version = smt_get_fixed(&reader, 1);

    fix->time = (int64_t)smt_get_fixed(&reader, 8);
    fix->lon = (int32_t)smt_get_fixed(&reader, 4);
    fix->lat = (int32_t)smt_get_fixed(&reader, 4);
    reader.failed |= version < 1 || version > STATE_VERSION || !smt_fix_check(host, fix);
    if (!reader.failed && version > 1)
        get_recent(&reader, &object->recent, fix);
    get_memberships(&reader, UINT64_MAX, fix->time, &object->memberships);
    if (reader.failed)
        return smt_fail(host, SMT_ERROR_MALFORMED,
                        "The state is damaged, or a newer release wrote it.",
                        "the state of an object cannot be read");
    return !object->memberships.failed && !object->recent.visits.failed;
}

bool smt_get_watch_ids(const void *bytes, size_t size, SmtIdArray *ids)
{
    SmtObject object = {.memberships.host = ids->host, .recent.visits.host = ids->host};
    bool is_read = smt_parse_object(bytes, size, &object.fix, &object);

    for (size_t i = 0; is_read && i < object.memberships.count; i++) {
        if (object.memberships.items[i].is_inside)
            smt_array_push(ids, object.memberships.items[i].id);
    }
    smt_array_free(&object.memberships);
    smt_array_free(&object.recent.visits);
    return is_read && !ids->failed;
}
