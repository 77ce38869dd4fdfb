/*
 * Measures the traffic at each point by voting, and cuts the paths where the traffic changes or
 * where they loop.
 *
 * A cell holds the points of one map tile that head in the same one of eight directions (sectors).
 * Each point votes for the cells near it, and not for other points. So the cost grows with the
 * number of trips in a lane, and not with its square.
 */
#include <math.h>

#include "core/mine/internal.h"

/* A point's vote is halved if it lies this share of epsilon to the side of the lane's middle. */
#define HALF_VOTE_OFFSET 0.25

/* A path is cut where the traffic on one side is at least this many times that on the other. */
#define MIN_TRAFFIC_RATIO 1.5

typedef struct {
    SmtTileEntry *entry; /* positioned at the mean of the cell's points */
    SmtEastNorth heading;
    uint32_t point_count;
    uint32_t passes;
    uint32_t voter_path;  /* the path of voter_point */
    uint32_t voter_point; /* the latest point that voted for the cell */
    float weight;         /* the sum of the certainty of every point that voted for the cell */
    /* The sum of those points' offsets from the cell, each times its certainty. */
    SmtEastNorth offset_sum;
} Cell;

typedef struct {
    SmtMining *mining;
    SmtTiles tiles; /* an index of the cells, each labelled with its direction */
    SMT_ARRAY(Cell) cells;
    uint32_t path; /* the path of the point that is being visited */
} Voting;

typedef struct {
    SmtMining *mining;
    uint32_t *last_visits; /* for each cell, 1 + the index of its latest point */
} Cutter;

static uint32_t sector_of(SmtEastNorth heading)
{
    return (heading.east < 0 ? 4U : 0) | (heading.north < 0 ? 2U : 0) |
           (fabsf(heading.east) < fabsf(heading.north) ? 1U : 0);
}

static SmtFix centre_of(const Cell *cell)
{
    return (SmtFix){.lon = cell->entry->lon, .lat = cell->entry->lat};
}

/* Returns the cell for a point's tile and sector, or NULL if memory runs out. */
static Cell *find_or_add_cell(Voting *voting, const SmtPathPoint *point)
{
    uint32_t count = (uint32_t)voting->cells.count;
    uint32_t sector = sector_of(point->heading);

    for (SmtTileEntry *entry = count > 0 ? smt_tiles_at(&voting->tiles, &point->fix) : NULL; entry;
         entry = entry->next) {
        if (entry->label == sector)
            return &voting->cells.items[entry->item];
    }

    if (!smt_check_mining_memory(voting->mining->miner, count))
        return NULL;

    Cell *cell = smt_array_extend(&voting->cells, 1);
    if (!cell)
        return NULL;
    *cell = (Cell){.entry = smt_tiles_add(&voting->tiles, &point->fix, count, sector)};
    return cell->entry ? cell : NULL;
}

static bool add_to_cell(Voting *voting, uint32_t index)
{
    SmtPathPoint *point = &voting->mining->points[index];
    Cell *cell = find_or_add_cell(voting, point);

    if (!cell)
        return false;

    SmtFix mean = centre_of(cell);
    float share = 1 / (float)++cell->point_count;
    mean = smt_interpolate(&mean, &point->fix, 1, cell->point_count);
    cell->entry->lon = mean.lon;
    cell->entry->lat = mean.lat;
    cell->heading.east += (point->heading.east - cell->heading.east) * share;
    cell->heading.north += (point->heading.north - cell->heading.north) * share;
    point->cell = cell->entry->item;
    return true;
}

static bool cast_votes(Voting *voting, uint32_t index)
{
    const SmtPathPoint *point = &voting->mining->points[index];

    if (!smt_tiles_search(&voting->tiles, &point->fix))
        return false;
    for (size_t i = 0; i < voting->tiles.hits.count; i++) {
        const SmtTileHit *hit = &voting->tiles.hits.items[i];
        Cell *cell = &voting->cells.items[hit->entry->item];

        if (!smt_same_direction(point->heading, cell->heading))
            continue;

        /* A second lap of one path counts as another pass, but lingering near the cell does not. */
        if (cell->passes == 0 || cell->voter_path != voting->path ||
            index - cell->voter_point >= voting->mining->miner->min_points)
            cell->passes++;
        cell->voter_path = voting->path;
        cell->voter_point = index;
        cell->weight += point->certainty;
        cell->offset_sum.east -= point->certainty * hit->offset.east;
        cell->offset_sum.north -= point->certainty * hit->offset.north;
    }
    return true;
}

/* A point's vote is its cell's weight, reduced by its distance from the middle of the lane. */
static bool compute_vote(Voting *voting, uint32_t index)
{
    SmtPathPoint *point = &voting->mining->points[index];
    const Cell *cell = &voting->cells.items[point->cell];
    SmtFix centre = centre_of(cell);
    SmtEastNorth offset = smt_east_north(&centre, &point->fix);

    point->passes = SMT_MAX(cell->passes, 1);
    point->vote = 0;
    if (cell->weight > 0) {
        double lateral_offset =
            ((offset.east - cell->offset_sum.east / cell->weight) * cell->heading.north -
             (offset.north - cell->offset_sum.north / cell->weight) * cell->heading.east) /
            (HALF_VOTE_OFFSET * voting->mining->miner->epsilon);

        point->vote = (float)(cell->weight / (1 + lateral_offset * lateral_offset));
    }
    return true;
}

static bool visit_points(Voting *voting, bool (*visit)(Voting *, uint32_t index))
{
    const SmtMining *mining = voting->mining;

    for (size_t i = 0; i < mining->unassigned.count; i++) {
        SmtPointRun run = mining->unassigned.items[i];

        voting->path = run.path;
        for (uint32_t index = run.first; index < run.end; index++) {
            if (!visit(voting, index) || !smt_check_interrupts_at(mining, index))
                return false;
        }
    }
    return true;
}

bool smt_vote(SmtMining *mining)
{
    SmtHost *host = mining->miner->host;
    Voting voting = {mining, smt_new_tiles(host, mining->miner->epsilon), .cells.host = host};
    bool ok = visit_points(&voting, add_to_cell) && visit_points(&voting, cast_votes) &&
              visit_points(&voting, compute_vote);

    mining->cell_count = voting.cells.count;
    smt_tiles_free(&voting.tiles);
    smt_array_free(&voting.cells);
    return ok;
}

static bool lacks_support(const SmtMining *mining, uint32_t point)
{
    return mining->points[point].passes < mining->miner->min_support;
}

/*
 * Trims from both ends of a sub-trajectory the points that fewer than min_support trips pass. Keeps
 * the rest if it is long enough, and at most half of its points are that quiet.
 */
static bool add_subtrajectory(SmtMining *mining, SmtPointRun subtrajectory)
{
    uint32_t unsupported = 0;

    while (subtrajectory.first < subtrajectory.end && lacks_support(mining, subtrajectory.first))
        subtrajectory.first++;
    while (subtrajectory.first < subtrajectory.end && lacks_support(mining, subtrajectory.end - 1))
        subtrajectory.end--;
    for (uint32_t i = subtrajectory.first; i < subtrajectory.end; i++)
        unsupported += lacks_support(mining, i);
    return smt_run_size(subtrajectory) < mining->miner->min_points ||
           2 * unsupported > smt_run_size(subtrajectory) ||
           smt_array_push(&mining->subtrajectories, subtrajectory);
}

/* Cuts a piece of a path into laps: wherever it returns to a cell visited since the last cut. */
static bool cut_laps(Cutter *cutter, SmtPointRun run)
{
    SmtMining *mining = cutter->mining;

    for (uint32_t i = run.first; i < run.end; i++) {
        uint32_t *last_visit = &cutter->last_visits[mining->points[i].cell];

        /* A quick return is no lap: a path may sway between two directions' cells in one tile. */
        if (*last_visit > run.first && i - *last_visit > 2 * SMT_POINTS_PER_EPSILON) {
            if (!add_subtrajectory(mining, (SmtPointRun){run.path, run.first, i}))
                return false;
            run.first = i;
        }
        *last_visit = i + 1;
        if (!smt_check_interrupts_at(mining, i))
            return false;
    }
    return add_subtrajectory(mining, run);
}

/*
 * Cuts a piece of a path where its traffic changes, by comparing two adjacent windows that slide
 * along it. Where they differ enough at several points in a row, only the sharpest is cut.
 */
static bool cut_changes(Cutter *cutter, SmtPointRun run)
{
    const SmtPathPoint *points = cutter->mining->points;
    uint32_t window = cutter->mining->miner->min_points;
    double before = 0;
    double after = 0;
    double sharpest = 0;
    uint32_t cut = 0;

    if (smt_run_size(run) < 2 * window)
        return cut_laps(cutter, run);
    for (uint32_t i = run.first; i < run.first + window; i++) {
        before += points[i].passes;
        after += points[i + window].passes;
    }
    for (uint32_t i = run.first + window; i + window <= run.end; i++) {
        double change = SMT_MAX(before, after) / SMT_MIN(before, after);
        bool is_last = i + window == run.end;

        if (change >= MIN_TRAFFIC_RATIO && change > sharpest && i - run.first >= window) {
            sharpest = change;
            cut = i;
        }
        if (sharpest > 0 && (change < MIN_TRAFFIC_RATIO || i - cut >= window || is_last)) {
            if (!cut_laps(cutter, (SmtPointRun){run.path, run.first, cut}))
                return false;
            run.first = cut;
            sharpest = 0;
        }
        if (!is_last) {
            before += (double)points[i].passes - points[i - window].passes;
            after += (double)points[i + window].passes - points[i].passes;
        }
    }
    return cut_laps(cutter, run);
}

bool smt_cut_subtrajectories(SmtMining *mining)
{
    SmtHost *host = mining->miner->host;
    Cutter cutter = {mining, smt_allocate(host, mining->cell_count, sizeof *cutter.last_visits)};
    bool ok = cutter.last_visits != NULL;

    smt_array_clear(&mining->subtrajectories);
    for (size_t i = 0; ok && i < mining->unassigned.count; i++)
        ok = cut_changes(&cutter, mining->unassigned.items[i]);
    smt_free(host, cutter.last_visits);
    return ok;
}
