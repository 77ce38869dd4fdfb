/* Tests a store's history, transactions and settings. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <cmocka.h>

#include "agent/store/store.h"
#include "core/trace/builder.h"
#include "core/trace/order.h"

typedef struct {
    SmtHost host;
    char folder[32];
    char path[64];
    SmtStore *store;
} Phone;

static int make_phone(void **state)
{
    static Phone phone;

    phone = (Phone){.host = smt_heap_host(), .folder = "/tmp/smarttrace-XXXXXX"};
    if (!mkdtemp(phone.folder))
        return -1;
    snprintf(phone.path, sizeof phone.path, "%s/phone.db", phone.folder);
    phone.store = smt_store_open(&phone.host, phone.path, SMT_STORE_CREATE);
    *state = &phone;
    return phone.store ? 0 : -1;
}

static int remove_phone(void **state)
{
    Phone *phone = *state;

    smt_store_close(phone->store);
    unlink(phone->path);
    return rmdir(phone->folder);
}

static size_t add(SmtStore *store, const SmtFix *fixes, size_t count)
{
    size_t added = 0;

    assert_true(smt_store_begin(store));
    assert_true(smt_store_add(store, fixes, count, &added));
    assert_true(smt_store_commit(store));
    return added;
}

static void assert_history(Phone *phone, const SmtFix *fixes, size_t count)
{
    SmtBuffer loaded;
    SmtBuffer expected;

    assert_true(smt_store_mark_read(phone->store));
    assert_true(smt_store_load(phone->store, &loaded));
    assert_true(smt_trace_build(&phone->host, fixes, count, SMT_DEFAULT_MAX_GAP, &expected));
    assert_int_equal(loaded.size, expected.size);
    assert_memory_equal(loaded.data, expected.data, expected.size);
    smt_buffer_free(&loaded);
    smt_buffer_free(&expected);
}

static bool has_changed(SmtStore *store)
{
    bool changed = false;

    assert_true(smt_store_changed(store, &changed));
    return changed;
}

#define DISTINCT_FIXES 30000

/*
 * Returns fixes in the order of a batch. Three share each time. The middle 6000 all share one time,
 * and lie close together, or else two batches of them would be two devices.
 */
static SmtFix nth_fix(int number)
{
    bool is_middle = number >= 12000 && number < 18000;
    int step = (is_middle ? 12000 : number) / 3 - 2000;

    return (SmtFix){step * INT64_C(1000) + step / 500 * SMT_DEFAULT_MAX_GAP,
                    is_middle ? 12000 * 699 + number : number * 700, is_middle ? 0 : number % 97};
}

static const SmtFix *expand_copies(const int *copies, SmtFixArray *fixes)
{
    fixes->count = 0;
    for (int number = 0; number < DISTINCT_FIXES; number++) {
        SmtFix fix = nth_fix(number);

        for (int copy = 0; copy < copies[number]; copy++)
            smt_array_push(fixes, fix);
    }
    return fixes->items;
}

static void history_has_the_most_copies_of_any_batch(void **state)
{
    static int held[DISTINCT_FIXES];
    static int batch[DISTINCT_FIXES];
    Phone *phone = *state;
    SmtFixArray fixes = {.host = &phone->host};
    unsigned seed = 1;
    size_t total = 0;

    for (int round = 0; round < 60; round++) {
        bool large = round == 40;
        int first = large ? 0 : rand_r(&seed) % DISTINCT_FIXES;
        int end = large ? DISTINCT_FIXES : first + rand_r(&seed) % (round % 2 ? 10 : 8000);
        size_t new_copies = 0;

        for (int number = 0; number < DISTINCT_FIXES; number++) {
            batch[number] = number >= first && number < end ? rand_r(&seed) % (large ? 9 : 3) : 0;
            new_copies += (size_t)SMT_MAX(batch[number] - held[number], 0);
            held[number] = SMT_MAX(held[number], batch[number]);
        }

        const SmtFix *expanded = expand_copies(batch, &fixes);
        assert_int_equal(add(phone->store, expanded, fixes.count), new_copies);
        total += new_copies;
        expand_copies(held, &fixes);
        assert_true(smt_order_fixes(&phone->host, fixes.items, total));
        assert_history(phone, fixes.items, total);
    }
    smt_array_free(&fixes);
}

static void a_refused_batch_drops_the_whole_change(void **state)
{
    Phone *phone = *state;
    const SmtFix good = {1000, 1, 1};
    const SmtFix refused[][2] = {{{3000, 1, 1}, {2000, 1, 1}},
                                 {{2000, 1, 1}, {3000, 1, SMT_LAT_MAX + 1}}};
    size_t added;

    assert_false(smt_store_add(phone->store, &good, 1, &added));
    for (size_t i = 0; i < 2; i++) {
        assert_true(smt_store_begin(phone->store));
        assert_true(smt_store_add(phone->store, &good, 1, &added));
        assert_false(smt_store_add(phone->store, refused[i], 2, &added));
        assert_false(smt_store_commit(phone->store));
        assert_history(phone, NULL, 0);
    }
}

static void a_reader_sees_a_change_once_it_is_committed(void **state)
{
    Phone *phone = *state;
    SmtStore *importer = smt_store_open(&phone->host, phone->path, SMT_STORE_EXISTING);
    const SmtFix fix = {1000, 1, 1};
    size_t added;

    assert_non_null(importer);
    assert_string_equal(smt_store_device_id(importer), smt_store_device_id(phone->store));
    assert_true(smt_store_begin(importer));
    assert_true(smt_store_add(importer, &fix, 1, &added));
    assert_history(phone, NULL, 0);
    assert_false(has_changed(phone->store));

    assert_true(smt_store_commit(importer));
    smt_store_close(importer);
    assert_true(has_changed(phone->store));
    assert_history(phone, &fix, 1);
    assert_false(has_changed(phone->store));
}

static void settings_are_set_replaced_and_removed(void **state)
{
    Phone *phone = *state;
    const char *values[] = {"Zoë's", "", "007", NULL};

    for (size_t i = 0; i < SMT_LENGTH_OF(values); i++) {
        char *value;

        assert_true(smt_store_set(phone->store, "screen_name", values[i]));
        assert_true(smt_store_get(phone->store, "screen_name", &value));
        if (values[i])
            assert_string_equal(value, values[i]);
        else
            assert_null(value);
        smt_free(&phone->host, value);
    }
}

static void a_missing_store_is_not_made_by_accident(void **state)
{
    Phone *phone = *state;
    char path[80];

    snprintf(path, sizeof path, "%s/typo.db", phone->folder);
    assert_null(smt_store_open(&phone->host, path, SMT_STORE_EXISTING));
    assert_non_null(strstr(phone->host.message, "typo.db: No such file"));
    assert_int_not_equal(access(path, F_OK), 0);
}

#define PHONE_TEST(test) cmocka_unit_test_setup_teardown(test, make_phone, remove_phone)

int main(void)
{
    const struct CMUnitTest tests[] = {
        PHONE_TEST(history_has_the_most_copies_of_any_batch),
        PHONE_TEST(a_refused_batch_drops_the_whole_change),
        PHONE_TEST(a_reader_sees_a_change_once_it_is_committed),
        PHONE_TEST(settings_are_set_replaced_and_removed),
        PHONE_TEST(a_missing_store_is_not_made_by_accident),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
