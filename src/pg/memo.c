#include "pg/memo.h"

#include "access/detoast.h"
#include "utils/datum.h"

Datum smt_keep_varlena(Datum value)
{
    struct varlena *bytes = (struct varlena *)DatumGetPointer(value);

    /* Other pointers lead into memory that is not ours. */
    if (VARATT_IS_EXTERNAL(bytes) && !VARATT_IS_EXTERNAL_ONDISK(bytes))
        return PointerGetDatum(detoast_external_attr(bytes));
    return datumCopy(value, false, -1);
}

bool smt_memo_matches(const SmtMemo *memo, NullableDatum datum, int length, bool by_value)
{
    return memo->is_set && memo->is_null == datum.isnull &&
           (datum.isnull || datumIsEqual(memo->value, datum.value, by_value, length));
}

SmtMemo smt_memo(NullableDatum datum, int length, bool by_value)
{
    SmtMemo memo = {.is_set = true, .is_null = datum.isnull};

    if (!datum.isnull)
        memo.value =
            length == -1 ? smt_keep_varlena(datum.value) : datumCopy(datum.value, by_value, length);
    return memo;
}
