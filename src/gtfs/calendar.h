/* On how many days each service runs, so that a weekday's trip outweighs a holiday's. */
#ifndef SMT_GTFS_CALENDAR_H
#define SMT_GTFS_CALENDAR_H

#include "gtfs/feed.h"

bool smt_gtfs_load_calendar(SmtGtfsFeed *feed);

/* 1 for a service that the feed does not describe. */
uint32_t smt_gtfs_service_days(SmtGtfsFeed *feed, SmtText service);

#endif
