/* Fixes as points in space, where neither the antimeridian nor a pole is special. */
#ifndef SMT_SPACE_H
#define SMT_SPACE_H

#include "core/geo/sphere.h"

/* In metres from the centre of the Earth. */
typedef struct {
    double x;
    double y;
    double z;
} SmtVector;

SmtVector smt_vector(const SmtFix *fix);

#endif
