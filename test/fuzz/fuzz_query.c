/* A stored query. */
#include "support/target.h"
#include "support/values.h"

void put_seed(SmtBuffer *seed, const Scene *scene)
{
    smt_put_query(seed, &scene->query);
}

void try_input(const SmtBuffer *input)
{
    SmtQuery query;

    if (smt_query_decode(&test_host, input->data, input->size, &query))
        check_query(&query);
    else
        assert_refusal();
    smt_query_free(&query);
}
