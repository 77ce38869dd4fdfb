#include "core/privacy/ground.h"

#include "core/base/sort.h"

#define PATCH_METRES 200

/* A longer step leads to another part of the query. A bus may go this far between two fixes. */
#define JUMP_METRES 2000

/* The points near one that was near no earlier patch. */
typedef struct {
    SmtBox reach;
    int32_t lon;
    SmtExtent points;
    uint32_t count;
    double metres;
} Patch;

/* The latest patch comes first, as a route's next point is most likely in it. */
static Patch *find_patch(const SmtBuffer *patches, const SmtFix *point)
{
    SmtBox spot = {point->lon, point->lon, point->lat, point->lat};

    for (size_t i = patches->size / sizeof(Patch); i > 0; i--) {
        Patch *patch = (Patch *)patches->data + i - 1;

        if (smt_boxes_overlap(patch->reach, spot))
            return patch;
    }
    return NULL;
}

static bool add_point(SmtBuffer *patches, const SmtFix *point)
{
    Patch *patch = find_patch(patches, point);

    if (!patch) {
        SmtExtent reach = smt_reach(point->lon, point->lat, PATCH_METRES);

        patch = smt_buffer_extend(patches, sizeof *patch);
        if (!patch)
            return false;
        *patch = (Patch){smt_extent_box(&reach), point->lon, SMT_EMPTY_EXTENT, 0, 0};
    }
    smt_extent_add(&patch->points, smt_lon_step(patch->lon, point->lon), point->lat);
    patch->count++;
    return smt_proceed(patches->host);
}

/* However many points it has, a patch counts for their spread and for the reach of one. */
static double metres_of(const Patch *patch, double epsilon)
{
    const SmtExtent *points = &patch->points;

    return epsilon + smt_step_metres(&(SmtFix){0, (int32_t)points->west, (int32_t)points->south},
                                     &(SmtFix){0, (int32_t)points->east, (int32_t)points->north});
}

static int thickest_first(const void *a, const void *b)
{
    const Patch *left = a;
    const Patch *right = b;

    return SMT_COMPARE(left->metres / left->count, right->metres / right->count);
}

static bool add_up(SmtBuffer *all, double epsilon, uint32_t points, SmtGround *ground)
{
    Patch *patches = (Patch *)all->data;
    size_t count = all->size / sizeof *patches;

    for (size_t i = 0; i < count; i++)
        patches[i].metres = metres_of(&patches[i], epsilon);
    if (!smt_sort(all->host, patches, count, sizeof *patches, thickest_first))
        return false;
    for (size_t i = 0; i < count; i++) {
        uint32_t taken = SMT_MIN(points, patches[i].count);

        ground->whole += patches[i].metres;
        ground->least += patches[i].metres * taken / patches[i].count;
        points -= taken;
    }
    return true;
}

static bool measure(const SmtQuery *query, uint32_t first, uint32_t end, uint32_t points,
                    SmtGround *ground)
{
    const size_t room = SMT_MAX_PATCHES * sizeof(Patch);
    SmtBuffer patches = {.host = query->host};
    bool going = true;

    *ground = (SmtGround){0, 0};
    for (uint32_t i = first; going && i < end && patches.size <= room; i++)
        going = add_point(&patches, &smt_query_points(query)[i]);
    going = going && (patches.size > room || add_up(&patches, query->epsilon, points, ground));
    smt_buffer_free(&patches);
    return going;
}

static uint32_t end_of_part(const SmtQuery *query, uint32_t first)
{
    const SmtFix *points = smt_query_points(query);
    double jump = SMT_MAX(JUMP_METRES, 2 * query->epsilon);
    uint32_t end = first + 1;

    while (end < smt_query_size(query) && smt_step_metres(&points[end - 1], &points[end]) <= jump)
        end++;
    return end;
}

bool smt_measure_ground(const SmtQuery *query, uint32_t points, SmtGround *ground)
{
    uint32_t size = smt_query_size(query);

    if (!measure(query, 0, size, points, ground))
        return false;
    for (uint32_t first = 0, end; first < size && ground->whole > 0; first = end) {
        SmtGround part = *ground;

        end = end_of_part(query, first);
        if (end - first < size && !measure(query, first, end, 0, &part))
            return false;
        ground->whole = SMT_MIN(ground->whole, part.whole);
    }
    return true;
}
