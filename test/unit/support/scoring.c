#include "support/scoring.h"

#include "core/text/text.h"
#include "support/history.h"
#include "support/testing.h"

Lengths score_with(const SmtKernel *kernel, const SmtQuery *query, SmtTrace *trace)
{
    SmtMatcher matcher;
    Lengths lengths = {0};
    uint32_t upper_alone = 0;
    bool overlaps = false;

    assert_succeeds(smt_matcher_init(&matcher, query, kernel) &&
                    smt_bounds(&matcher, trace, &lengths.lower, &lengths.upper) &&
                    smt_score(&matcher, trace, &lengths.length) &&
                    smt_bounds(&matcher, trace, NULL, &upper_alone) &&
                    smt_overlaps(&matcher, trace, &overlaps));
    for (uint32_t less = 0; less <= SMT_MIN(lengths.length, 2); less++) {
        uint32_t length = 0;
        uint32_t upper = 0;

        assert_succeeds(smt_score_above(&matcher, trace, lengths.length - less, &length) &&
                        smt_bounds_above(&matcher, trace, lengths.upper - less, NULL, &upper));
        assert_int_equal(length, less > 0 ? lengths.length : 0);
        assert_int_equal(upper, less > 0 ? lengths.upper : 0);
    }
    smt_matcher_free(&matcher);
    assert_in_range(lengths.length, lengths.lower, lengths.upper);
    assert_in_range(lengths.upper, 0, smt_query_size(query));
    assert_int_equal(upper_alone, lengths.upper);
    assert_int_equal(overlaps, lengths.upper > 0);
    return lengths;
}

uint32_t score_of(const SmtQuery *query, const SmtBuffer *stored)
{
    SmtTrace trace = open_trace(stored);

    return score_with(smt_kernel(0), query, &trace).length;
}

SmtMatch match_of(const SmtKernel *kernel, const SmtQuery *query, const SmtBuffer *stored)
{
    SmtTrace trace = open_trace(stored);
    SmtMatcher matcher;
    SmtMatch match = {0};

    assert_succeeds(smt_matcher_init(&matcher, query, kernel) &&
                    smt_match(&matcher, &trace, &match));
    smt_matcher_free(&matcher);
    return match;
}

SmtQuery query_from_text(const char *text)
{
    SmtQuery query;

    assert_succeeds(smt_parse_query(&test_host, text, &query));
    return query;
}
