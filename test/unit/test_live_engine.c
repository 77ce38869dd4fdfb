/* Replays the events of random streams, and compares each answer with a brute-force one. */
#include <stdio.h>

#include "core/live/engine.h"
#include "support/testing.h"

#define OBJECTS 70
#define WATCHES 16
#define NOW INT64_C(1000000000)

typedef struct {
    int64_t id; /* 0 while this slot has no watch */
    char name[8];
    SmtBuffer shape;
    SmtQueryRules query;
    SmtPoint centre;
    int focus; /* the index of the object that is followed, or -1 */
    bool replayed[OBJECTS];
    bool fenced[OBJECTS];
    int64_t replayed_count;
} Watch;

/* Two engines alternate, as two backends do, and share only the stored objects. */
typedef struct {
    SmtEngine engines[2];
    bool is_behind[2][OBJECTS];
    SmtBuffer stored[OBJECTS];
    char names[OBJECTS][4];
    SmtFix fixes[OBJECTS];
    SmtPoint points[OBJECTS];
    bool has_fix[OBJECTS];
    Watch watches[WATCHES];
    SmtFix landmark;
    int64_t spread;
    int64_t clock;
    int64_t ids;
    size_t events;
} World;

static SmtFix random_position(const World *world)
{
    /* Positions lie on a lattice, so that distances tie. */
    int64_t lon = world->landmark.lon + world->spread * random_between(-6, 6);
    int64_t lat = world->landmark.lat + world->spread * random_between(-6, 6);

    return (SmtFix){0, (int32_t)((int64_t)smt_easting(lon) - SMT_LON_MAX),
                    (int32_t)SMT_MAX(SMT_MIN(lat, SMT_LAT_MAX), -SMT_LAT_MAX)};
}

static bool may_belong(const World *world, const Watch *watch, int object)
{
    return world->has_fix[object] && object != watch->focus &&
           (watch->focus < 0 || world->has_fix[watch->focus]) &&
           (watch->query.max_age == 0 ||
            world->clock - world->fixes[object].time < watch->query.max_age);
}

static bool belongs_by_brute_force(const World *world, const Watch *watch, int object)
{
    const SmtPoint *centre = watch->focus < 0 ? &watch->centre : &world->points[watch->focus];
    double distance = smt_squared_chord(centre, &world->points[object]);
    uint32_t nearer = 0;

    if (watch->id > 0)
        return watch->fenced[object];
    if (!may_belong(world, watch, object))
        return false;
    if (watch->shape.size > 0)
        return smt_shape_covers((const SmtShape *)watch->shape.data, &world->fixes[object]);
    if (watch->query.k == 0)
        return distance <= smt_squared_chord_of_arc(watch->query.radius);
    for (int other = 0; other < OBJECTS && nearer < watch->query.k; other++) {
        double others = smt_squared_chord(centre, &world->points[other]);

        nearer += may_belong(world, watch, other) &&
                  (others < distance || (others == distance && other < object));
    }
    return nearer < watch->query.k;
}

static int number_in(const char *name)
{
    return (name[0] - '0') * 10 + name[1] - '0';
}

static void replay(World *world, SmtEngine *engine)
{
    for (size_t i = 0; i < engine->events.count; i++, world->events++) {
        const SmtLiveEvent *event = engine->events.items + i;
        Watch *watch = &world->watches[number_in(smt_watch_name(event->watch))];

        if (event->kind == SMT_COUNT_CHANGE) {
            assert_int_not_equal(watch->replayed_count, event->count);
            watch->replayed_count = event->count;
        } else {
            bool *is_in = &watch->replayed[number_in(event->object->name)];

            assert_int_equal(event->kind, *is_in ? SMT_LEAVE : SMT_ENTER);
            *is_in = !*is_in;
        }
    }
    engine->events.count = 0;
}

static void check_answers(const World *world)
{
    for (const Watch *watch = world->watches; watch < world->watches + WATCHES; watch++) {
        int64_t count = 0;

        for (int object = 0; watch->id != 0 && object < OBJECTS; object++) {
            bool belongs = belongs_by_brute_force(world, watch, object);

            count += belongs;
            assert_int_equal(watch->replayed[object], belongs && !watch->query.counts);
        }
        if (watch->id != 0 && watch->query.counts)
            assert_int_equal(watch->replayed_count, count);
    }
}

static bool catch_up(World *world, int writer, bool from_scratch)
{
    SmtEngine *engine = &world->engines[writer];

    if (from_scratch)
        smt_clear_objects(engine);
    for (int i = 0; i < OBJECTS; i++) {
        const SmtBuffer *stored = &world->stored[i];
        SmtObject *object = smt_find_or_add_object(engine, world->names[i]);

        if (!object || ((from_scratch || world->is_behind[writer][i]) && stored->size > 0 &&
                        !smt_restore_object(engine, object, stored->data, stored->size, NOW)))
            return false;
        world->is_behind[writer][i] = false;
    }
    engine->clock = world->clock;
    return smt_end_restoring(engine);
}

static bool save(World *world, int writer)
{
    SmtEngine *engine = &world->engines[writer];

    for (size_t i = 0; i < engine->changed.count; i++) {
        const SmtObject *object = engine->changed.items[i];
        SmtBuffer *stored = &world->stored[number_in(object->name)];

        stored->size = 0;
        if (object->has_fix)
            smt_put_object(stored, object);
        if (stored->failed)
            return false;
        world->is_behind[!writer][number_in(object->name)] = true;
    }
    smt_mark_saved(engine);
    return true;
}

static bool random_watch(World *world, Watch *watch)
{
    double metres = random_real(0.5, 5) * (double)world->spread * SMT_METRES_PER_UNIT;
    SmtFix position = random_position(world);
    size_t kind = watch == world->watches ? 1 : random_below(5);

    *watch = (Watch){kind == 0 ? ++world->ids : -++world->ids, .shape = watch->shape, .focus = -1,
                     .replayed_count = -1};
    snprintf(watch->name, sizeof watch->name, "%02d", (int)(watch - world->watches));
    watch->shape.size = 0;
    watch->centre = smt_point_at(&position);
    if (kind > 0) {
        watch->focus = kind == 2 || kind == 3 ? (int)random_below(8) : -1;
        watch->query = (SmtQueryRules){watch->focus < 0 ? NULL : world->names[watch->focus],
                                       position, .radius = metres};
        watch->query.k = kind >= 3 ? (uint32_t)ONE_OF(1, 2, 7, 60) : 0;
        watch->query.max_age = ONE_OF(0, 0, 40, 400);
        watch->query.counts = kind < 3 && one_in(3);
    }
    return kind > 1 || smt_make_circle(&position, metres, &watch->shape);
}

static bool replace_watch(World *world, int writer, Watch *watch)
{
    for (int i = 0; i < 2 && watch->id != 0; i++)
        smt_remove_watch(&world->engines[i], smt_find_watch(&world->engines[i], watch->id));
    if (!random_watch(world, watch))
        return false;

    const SmtShape *shape = watch->shape.size > 0 ? (const SmtShape *)watch->shape.data : NULL;
    for (SmtEngine *engine = world->engines; engine < world->engines + 2; engine++) {
        if (watch->id > 0
                ? !smt_add_fence(engine, watch->id, watch->name, shape, (SmtFenceRules){0})
                : !smt_add_query(engine, watch->id, watch->name, shape, watch->query))
            return false;
    }

    SmtEngine *engine = &world->engines[writer];
    return smt_end_restoring(engine) &&
           (watch->id > 0 || smt_start_query(engine, smt_find_watch(engine, watch->id), NOW));
}

static bool move(World *world, SmtEngine *engine, int i, bool is_gone)
{
    SmtObject *object = smt_find_object(engine, world->names[i]);
    SmtFix fix = world->has_fix[i] && one_in(4) ? world->fixes[i] : random_position(world);

    fix.time = world->clock + (one_in(5) ? random_between(-60, 0) : random_between(0, 5));
    if (!is_gone && smt_is_late(object, &fix))
        return true;
    world->fixes[i] = fix;
    world->points[i] = smt_point_at(&fix);
    world->has_fix[i] = !is_gone;
    world->clock = is_gone ? world->clock : SMT_MAX(world->clock, fix.time);
    for (Watch *watch = world->watches; watch < world->watches + WATCHES; watch++)
        watch->fenced[i] = watch->id > 0 && !is_gone &&
                           smt_shape_covers((const SmtShape *)watch->shape.data, &fix);
    return is_gone ? smt_untrack(engine, object, NOW) : smt_track(engine, object, &fix, NOW);
}

static bool take_step(World *world, int step)
{
    int writer = (int)random_below(2);
    SmtEngine *engine = &world->engines[writer];
    bool untracks = step > 0 && one_in(25);

    /* The first watch is a continuous query that is never replaced. */
    if (!catch_up(world, writer, one_in(40)) ||
        !(step == 0   ? replace_watch(world, writer, world->watches)
          : untracks  ? move(world, engine, (int)random_below(12), true)
          : one_in(8) ? replace_watch(world, writer, &world->watches[1 + random_below(WATCHES - 1)])
          : one_in(30) ? smt_advance(engine, world->clock += random_between(0, 100))
                       : move(world, engine, (int)random_below(one_in(2) ? 8 : OBJECTS), false)))
        return false;
    replay(world, engine);
    check_answers(world);
    return save(world, writer) && (!untracks || catch_up(world, !writer, true));
}

static bool run_world(int steps, size_t *events)
{
    World world = {.spread = ONE_OF(1, 5000, 200000000)};
    bool ok = true;

    world.landmark.lon = (int32_t)ONE_OF(0, SMT_LON_MAX, 1000000000);
    world.landmark.lat = (int32_t)ONE_OF(0, 500000000, SMT_LAT_MAX - 3);
    for (int i = 0; i < OBJECTS; i++) {
        snprintf(world.names[i], sizeof world.names[i], "%02d", i);
        world.stored[i] = world.watches[i % WATCHES].shape = new_buffer();
    }
    smt_engine_init(&world.engines[0], &test_host, 1);
    smt_engine_init(&world.engines[1], &test_host, 2);
    for (int step = 0; ok && step < steps; step++)
        ok = take_step(&world, step);
    for (int i = 0; i < OBJECTS; i++) {
        smt_buffer_free(&world.stored[i]);
        smt_buffer_free(&world.watches[i % WATCHES].shape);
    }
    smt_engine_free(&world.engines[0]);
    smt_engine_free(&world.engines[1]);
    *events = world.events;
    return ok;
}

static void replayed_events_give_every_answer_at_every_step(void **state)
{
    size_t busy = 0;

    while (next_case(25)) {
        size_t events;

        assert_succeeds(run_world(400, &events));
        busy += events > 400;
    }
    assert_share_of_cases(busy, 80);
}

static void a_failure_anywhere_is_reported_and_leaks_nothing(void **state)
{
    while (next_case(400)) {
        size_t events;

        usage = (Usage){0};
        if (one_in(8))
            usage.cancelling_poll = 1 + random_below(40);
        else
            usage.failing_allocation = 1 + random_below(700);

        bool is_done = run_world(120, &events);
        assert_int_equal(is_done, usage.failing_allocation > usage.allocations ||
                                      usage.cancelling_poll > usage.polls);
        assert_int_equal(usage.live_bytes, 0);
    }
}

static void damaged_states_are_refused_or_safe_to_use(void **state)
{
    while (next_case(2000)) {
        SmtEngine engine;
        SmtBuffer shape = new_buffer();
        SmtBuffer stored = new_buffer();
        SmtIdArray ids = {.host = &test_host};

        smt_engine_init(&engine, &test_host, 0);

        SmtObject *object = smt_find_or_add_object(&engine, "a");
        assert_succeeds(smt_make_circle(&(SmtFix){0}, 9, &shape));
        for (int64_t id = 1; id <= 3; id++)
            assert_succeeds(smt_add_fence(&engine, id * id, "f", (const SmtShape *)shape.data,
                                          (SmtFenceRules){.dwell = 5, .confirm = (uint32_t)id}));
        assert_succeeds(smt_track(&engine, object, &(SmtFix){.time = 7}, NOW) &&
                        smt_track(&engine, object, &(SmtFix){.time = 20}, NOW));
        smt_put_object(&stored, object);
        assert_succeeds(smt_get_watch_ids(stored.data, stored.size, &ids));
        assert_int_equal(ids.count, 2);
        assert_int_equal(ids.items[0], 1);
        assert_int_equal(ids.items[1], 4);

        SmtBuffer damaged = damaged_copy(&stored);
        if (smt_restore_object(&engine, object, damaged.data, damaged.size, NOW))
            assert_succeeds(smt_track(&engine, object, &(SmtFix){.time = SMT_TIME_MAX}, NOW));
        else
            assert_int_equal(test_host.status, SMT_ERROR_MALFORMED);
        smt_buffer_free(&damaged);
        smt_array_free(&ids);
        smt_buffer_free(&stored);
        smt_buffer_free(&shape);
        smt_engine_free(&engine);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CORE_TEST(replayed_events_give_every_answer_at_every_step),
        CORE_TEST(a_failure_anywhere_is_reported_and_leaks_nothing),
        CORE_TEST(damaged_states_are_refused_or_safe_to_use),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
