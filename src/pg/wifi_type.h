/* The wifi_trace type: a varlena around the core's stored format. */
#ifndef SMT_WIFI_TYPE_H
#define SMT_WIFI_TYPE_H

#include "pg/module.h"

#include "core/wifi/wifi_trace.h"

SmtWifiTrace smt_open_wifi(SmtHost *host, Datum value);

#endif
