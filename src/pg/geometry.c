#include "pg/geometry.h"

#include <math.h>

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "parser/parse_func.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "core/trace/builder.h"

#define WGS84 4326

#define EWKB_POINT 1
#define EWKB_LINESTRING 2
#define EWKB_MULTIPOINT 4
#define EWKB_MULTILINESTRING 5
#define EWKB_KIND 0x0fffffff
#define EWKB_HAS_Z 0x80000000
#define EWKB_HAS_M 0x40000000
#define EWKB_HAS_SRID 0x20000000

typedef struct {
    SmtReader reader;
    bool big_endian;
    uint32 type;
    uint32 srid;
} Ewkb;

void smt_find_postgis(SmtPostgis *postgis, Oid geometry_type, MemoryContext context)
{
    Oid function;
    Oid parameter;
    bool is_varlena;

    getTypeBinaryOutputInfo(geometry_type, &function, &is_varlena);
    fmgr_info_cxt(function, &postgis->send, context);
    getTypeBinaryInputInfo(geometry_type, &function, &parameter);
    fmgr_info_cxt(function, &postgis->receive, context);
    postgis->context = context;
    postgis->type = geometry_type;
}

void smt_find_postgis_by_argument(SmtPostgis *postgis, FunctionCallInfo fcinfo, int argument)
{
    Oid *types;
    int count;

    if (OidIsValid(postgis->type))
        return;
    get_func_signature(fcinfo->flinfo->fn_oid, &types, &count);
    smt_find_postgis(postgis, types[argument], fcinfo->flinfo->fn_mcxt);
}

static Datum transform(SmtPostgis *postgis, Datum geometry)
{
    if (!OidIsValid(postgis->transform.fn_oid)) {
        char *schema = get_namespace_name(get_func_namespace(postgis->send.fn_oid));
        List *name = list_make2(makeString(schema), makeString("st_transform"));
        Oid types[] = {postgis->type, INT4OID};

        fmgr_info_cxt(LookupFuncName(name, lengthof(types), types, false), &postgis->transform,
                      postgis->context);
    }
    return FunctionCall2(&postgis->transform, geometry, Int32GetDatum(WGS84));
}

static uint32 get_uint32(Ewkb *ewkb)
{
    uint32 value = (uint32)smt_get_fixed(&ewkb->reader, 4);

    return ewkb->big_endian ? __builtin_bswap32(value) : value;
}

static double get_double(Ewkb *ewkb)
{
    uint64 bits = smt_get_fixed(&ewkb->reader, 8);
    double value;

    bits = ewkb->big_endian ? __builtin_bswap64(bits) : bits;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static void get_header(Ewkb *ewkb)
{
    ewkb->big_endian = smt_get_fixed(&ewkb->reader, 1) == 0;
    ewkb->type = get_uint32(ewkb);
    if (ewkb->type & EWKB_HAS_SRID)
        ewkb->srid = get_uint32(ewkb);
}

static Ewkb send_geometry(SmtPostgis *postgis, Datum geometry)
{
    bytea *bytes = SendFunctionCall(&postgis->send, geometry);
    Ewkb ewkb = {.reader = smt_reader(VARDATA(bytes), VARSIZE(bytes) - VARHDRSZ)};

    get_header(&ewkb);
    return ewkb;
}

static Ewkb open_geometry(SmtPostgis *postgis, Datum geometry)
{
    Ewkb ewkb = send_geometry(postgis, geometry);

    if (ewkb.srid != 0 && ewkb.srid != WGS84)
        return send_geometry(postgis, transform(postgis, geometry));
    return ewkb;
}

static const char *kind_name(const Ewkb *ewkb)
{
    static const char *const names[] = {
        "POINT",           "LINESTRING",   "POLYGON",           "MULTIPOINT",
        "MULTILINESTRING", "MULTIPOLYGON", "GEOMETRYCOLLECTION"};
    uint32 index = (ewkb->type & EWKB_KIND) - 1;

    return index < lengthof(names) ? names[index] : "curve or surface";
}

static void read_line(Ewkb *ewkb, SmtHost *host, SmtLines *lines)
{
    size_t start = lines->points.size / sizeof(SmtFix);
    uint32 count = get_uint32(ewkb);

    smt_check(host, smt_check_fix_count(host, start + count));
    if (count > 0)
        smt_put_bytes(&lines->starts, &start, sizeof start);

    SmtFix *points = smt_buffer_extend(&lines->points, count * sizeof *points);
    for (uint32 i = 0; i < count; i++) {
        double lon = get_double(ewkb);
        double lat = get_double(ewkb);

        if (ewkb->type & EWKB_HAS_Z)
            get_double(ewkb);

        double measure = ewkb->type & EWKB_HAS_M ? get_double(ewkb) : 0;
        smt_check(host, smt_fix_set_degrees(host, &points[i], lon, lat) &&
                            smt_fix_set_seconds(host, &points[i], lines->timed ? measure : 0));
        CHECK_FOR_INTERRUPTS();
    }
}

SmtLines smt_read_lines(SmtPostgis *postgis, SmtHost *host, Datum geometry, const char *noun,
                        bool with_times)
{
    Ewkb ewkb = open_geometry(postgis, geometry);
    SmtLines lines = {with_times && (ewkb.type & EWKB_HAS_M), {.host = host}, {.host = host}};

    if ((ewkb.type & EWKB_KIND) == EWKB_LINESTRING) {
        read_line(&ewkb, host, &lines);
    } else if ((ewkb.type & EWKB_KIND) == EWKB_MULTILINESTRING) {
        for (uint32 parts = get_uint32(&ewkb); parts > 0; parts--) {
            get_header(&ewkb);
            read_line(&ewkb, host, &lines);
        }
    } else {
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("a %s must be a LINESTRING or MULTILINESTRING, got a %s", noun,
                       kind_name(&ewkb)),
                errhint("ST_MakeLine, ST_Boundary, ST_CurveToLine and ST_CollectionExtract make "
                        "lines of other geometries."));
    }
    return lines;
}

bool smt_read_point(SmtPostgis *postgis, SmtHost *host, Datum geometry, SmtFix *fix)
{
    Ewkb ewkb = open_geometry(postgis, geometry);

    if ((ewkb.type & EWKB_KIND) != EWKB_POINT)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("a location must be a POINT, got a %s", kind_name(&ewkb)),
                errhint("Cast a line to trace, or take it apart with ST_DumpPoints."));

    double lon = get_double(&ewkb);
    double lat = get_double(&ewkb);
    if (isnan(lon) && isnan(lat))
        return false;
    smt_check(host, smt_fix_set_degrees(host, fix, lon, lat));
    return true;
}

SmtBuffer smt_read_stops(SmtPostgis *postgis, SmtHost *host, Datum geometry)
{
    Ewkb ewkb = open_geometry(postgis, geometry);
    SmtBuffer stops = {.host = host};

    if ((ewkb.type & EWKB_KIND) != EWKB_MULTIPOINT)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("stops must be a MULTIPOINT, got a %s", kind_name(&ewkb)),
                errhint("ST_Collect(location ORDER BY sequence) makes one."));
    for (uint32 count = get_uint32(&ewkb); count > 0; count--) {
        SmtFix stop = {0};

        get_header(&ewkb);

        double lon = get_double(&ewkb);
        smt_check(host, smt_fix_set_degrees(host, &stop, lon, get_double(&ewkb)));
        smt_get_bytes(&ewkb.reader,
                      sizeof lon * (!!(ewkb.type & EWKB_HAS_Z) + !!(ewkb.type & EWKB_HAS_M)));
        smt_put_bytes(&stops, &stop, sizeof stop);
        CHECK_FOR_INTERRUPTS();
    }
    return stops;
}

static void put_header(SmtBuffer *ewkb, uint32 type, bool outermost)
{
    smt_put_fixed(ewkb, 1, 1); /* little-endian */
    smt_put_fixed(ewkb, type | (outermost ? EWKB_HAS_SRID : 0), 4);
    if (outermost)
        smt_put_fixed(ewkb, WGS84, 4);
}

static void put_point(SmtBuffer *ewkb, const SmtFix *fix, bool timed)
{
    smt_put_double(ewkb, (double)fix->lon / SMT_UNITS_PER_DEGREE);
    smt_put_double(ewkb, (double)fix->lat / SMT_UNITS_PER_DEGREE);
    if (timed)
        smt_put_double(ewkb, (double)fix->time / 1000);
}

static Datum receive_geometry(SmtPostgis *postgis, SmtBuffer *ewkb)
{
    smt_put_fixed(ewkb, 0, 1); /* a StringInfo ends in a zero */

    StringInfoData bytes = {(char *)ewkb->data, (int)ewkb->size - 1, (int)ewkb->size, 0};
    Datum geometry = ReceiveFunctionCall(&postgis->receive, &bytes, postgis->type, -1);
    smt_buffer_free(ewkb);
    return geometry;
}

Datum smt_point_geometry(SmtPostgis *postgis, const SmtFix *fix)
{
    SmtHost host = smt_pg_host(CurrentMemoryContext);
    SmtBuffer ewkb = {.host = &host};

    put_header(&ewkb, EWKB_POINT, true);
    put_point(&ewkb, fix, false);
    return receive_geometry(postgis, &ewkb);
}

Datum smt_line_geometry(SmtPostgis *postgis, const SmtFix *points, uint32 count)
{
    SmtHost host = smt_pg_host(CurrentMemoryContext);
    SmtBuffer ewkb = {.host = &host};

    put_header(&ewkb, EWKB_LINESTRING, true);
    smt_put_fixed(&ewkb, Max(count, 2), 4);
    for (uint32 i = 0; i < Max(count, 2); i++)
        put_point(&ewkb, &points[Min(i, count - 1)], false);
    return receive_geometry(postgis, &ewkb);
}

Datum smt_trace_geometry(SmtPostgis *postgis, SmtTrace *trace)
{
    SmtBuffer ewkb = {.host = trace->host};
    SmtCursor cursor = {.trace = trace};
    uint32 measured = trace->timed ? EWKB_HAS_M : 0;

    if (trace->trip_count != 1) {
        put_header(&ewkb, EWKB_MULTILINESTRING | measured, true);
        smt_put_fixed(&ewkb, trace->trip_count, 4);
    }
    while (smt_cursor_next(&cursor)) {
        if (cursor.starts_trip) {
            put_header(&ewkb, EWKB_LINESTRING | measured, trace->trip_count == 1);
            smt_put_fixed(&ewkb, Max(cursor.trip.fix_count, 2), 4);
        }
        put_point(&ewkb, &cursor.fix, trace->timed);
        if (cursor.trip.fix_count == 1)
            put_point(&ewkb, &cursor.fix, trace->timed);
    }
    smt_check(trace->host, !cursor.failed);
    return receive_geometry(postgis, &ewkb);
}
