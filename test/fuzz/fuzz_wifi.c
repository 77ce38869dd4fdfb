/* A wifi_trace, stored and as text. Each input goes to both readers. */
#include "core/text/wifi_text.h"
#include "core/wifi/wifi_builder.h"
#include "support/target.h"
#include "support/walks.h"

#define MOST_SCANS 20

void put_seed(SmtBuffer *seed, const Scene *scene)
{
    Walks walks = random_walks(4);
    SmtWifiTrace trace = open_wifi(&walks.stored);

    if (one_in(2))
        assert_succeeds(smt_put_wifi_text(seed, &trace));
    else
        smt_put_bytes(seed, walks.stored.data, walks.stored.size);
    walks_free(&walks);
}

static void check_scans(const SmtBuffer *stored)
{
    SmtScanCursor cursor = {.trace = open_wifi(stored)};
    SmtQuery query = smt_new_query(&test_host, SMT_WIFI, (double)CHOICE_OF(1, 7, 100));

    check_wifi_forms(stored);
    query.delta = CHOICE_OF(SMT_UNLIMITED, 0, 2);
    while (query.scan_count < MOST_SCANS && smt_scan_cursor_next(&cursor))
        assert_succeeds(smt_query_add_scan(&query, cursor.scan));
    if (query.scan_count > 0)
        assert_true(check_wifi_scoring(&query, stored) > 0);
    smt_buffer_free(&cursor.signals);
    smt_query_free(&query);
}

void try_input(const SmtBuffer *input)
{
    char *text = input_as_text(input);
    SmtBuffer parsed = new_buffer();

    if (smt_wifi_validate(&test_host, input->data, input->size))
        check_scans(input);
    else
        assert_refusal();
    if (smt_parse_wifi(&test_host, text, &parsed))
        check_scans(&parsed);
    else
        assert_refusal();
    smt_buffer_free(&parsed);
    smt_free(&test_host, text);
}
