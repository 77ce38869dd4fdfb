/* The library's entry point, which defines its settings and registers the workers' launcher. */
#include "pg/compat.h"

#include "utils/guc.h"

#include "pg/common/backend.h"
#include "pg/live/batch.h"
#include "pg/workers/launch.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

void _PG_init(void)
{
    smt_define_kernel_setting();
    smt_define_live_settings();
    MarkGUCPrefixReserved("smarttrace");
    smt_register_launcher();
}
