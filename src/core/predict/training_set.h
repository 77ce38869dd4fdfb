/*
 * The past traces that forecasts follow. Their fixes are thinned into waypoints, whose positions
 * and velocities are indexed by a k-d tree. The tree is the array of points itself, in which the
 * middle point of each range splits the range.
 */
#ifndef SMT_PREDICT_TRAINING_SET_H
#define SMT_PREDICT_TRAINING_SET_H

#include "core/predict/runs.h"

#define SMT_MAX_WAYPOINTS 20000000
#define SMT_ANALOGUES 32
#define SMT_STATE_AXES 6

/* When two movements are compared, a difference of 1 m/s counts like this many metres apart. */
#define SMT_VELOCITY_SECONDS 200.0

/* A hash of an object's name. */
typedef uint64_t SmtObjectId;
#define SMT_NO_OBJECT_ID 0

/* A position in three dimensions, and a velocity times SMT_VELOCITY_SECONDS, all in metres. */
typedef struct {
    float axes[SMT_STATE_AXES];
} SmtMotionState;

SmtMotionState smt_motion_state(const SmtPlane *plane, SmtOffset velocity);

/* A passage is up to half an hour of a trip. A forecast uses at most one point of each. */
typedef struct {
    SmtObjectId object_id;
    uint32_t trip; /* the trip's number in the training set, from 1 */
    /* The range of waypoints, unbroken by any gap or jump, that holds the passage. */
    uint32_t run_start;
    uint32_t run_end;
} SmtPassage;

typedef struct {
    SmtMotionState state;
    uint32_t waypoint;
    uint32_t passage;
    uint32_t axis; /* the axis on which the point splits its range of the tree */
} SmtTrainingPoint;

typedef struct {
    SmtHost *host;
    SmtFixArray waypoints;
    SMT_ARRAY(SmtPassage) passages;
    SMT_ARRAY(SmtTrainingPoint) points; /* one for each waypoint reached while moving */
    uint32_t trip_count;
} SmtTrainingSet;

SmtTrainingSet smt_new_training_set(SmtHost *host);
void smt_training_set_free(SmtTrainingSet *training_set);

/* Adds a trace. Fails if the trace has no times. */
bool smt_training_set_add(SmtTrainingSet *training_set, SmtTrace *trace, SmtObjectId object_id);

/* Builds the k-d tree. Call it after the last trace is added, and before the first search. */
bool smt_training_set_index(SmtTrainingSet *training_set);

/*
 * The data that a calibration trial must not see: one trip, and the period from start up to but not
 * including end. A holdout of zeros excludes nothing.
 */
typedef struct {
    uint32_t trip;
    int64_t start;
    int64_t end;
} SmtHoldout;

typedef struct {
    SmtMotionState state;
    SmtObjectId object_id;
    double other_object_factor; /* multiplies the cost of other objects' points; at least 1 */
    double max_cost;
    SmtHoldout holdout;
} SmtLookup;

typedef struct {
    const SmtTrainingPoint *point;
    /* The squared distance from the lookup's state, times other_object_factor unless is_own. */
    double cost;
    bool is_own; /* the point is from the object that is being predicted */
} SmtNeighbour;

typedef struct {
    SmtNeighbour best[SMT_ANALOGUES]; /* lowest cost first, and at most one from each passage */
    int count;
    size_t visited; /* the number of points that the search read */
} SmtNeighbours;

void smt_training_set_search(const SmtTrainingSet *training_set, const SmtLookup *lookup,
                             SmtNeighbours *found);

#endif
