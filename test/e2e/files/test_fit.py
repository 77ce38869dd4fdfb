"""smarttrace convert on FIT files."""

import gzip
import struct

import pytest

from support.converting import FIXES, GPX, column, fixes_of, shown, zipped
from support.exports import iso
from support.fit import (ACCURACY, EPOCH, LAT, LON, NO_POSITION, TIME, define, fit, point, position)


def activity(fixes, order="<", **options):
    return fit(define(1, 20, [TIME, LAT, LON], order), *(point(fix, 1, order) for fix in fixes),
               **options)


def test_every_form_gives_the_same_fixes(convert):
    lap = define(2, 19, [TIME, LAT, LON]) + point((FIXES[0][0], 1, 1), 2)
    extras = define(15, 20, [TIME, LAT, LON, (99, 255, 13)], developer=[(0, 4, 0), (253, 200, 0)])
    for name, content in {
        "a.fit": activity(FIXES),
        "big_endian.FIT": activity(FIXES, ">"),
        "short_header.fit": activity(FIXES, header_size=12),
        "without_extension": activity(FIXES, header_size=12),
        "a.fit.gz": gzip.compress(activity(FIXES)),
        "chained.fit": activity(FIXES[:2]) + fit() + activity(FIXES[2:], ">"),
        "developer.fit": fit(lap, extras, *(point(fix, 15) + b"\x01" * 459 for fix in FIXES)),
    }.items():
        result = convert(name, content)
        assert fixes_of(result) == shown(FIXES), name
        assert "skipped" not in result.stderr and "checksum" not in result.stderr


def test_a_strava_export_gives_its_activities_in_every_format(convert):
    points = "".join(
        f"<Trackpoint><Time>{iso(time)}</Time><Position><LatitudeDegrees>{lat}</LatitudeDegrees>"
        f"<LongitudeDegrees>{lon}</LongitudeDegrees></Position></Trackpoint>"
        for time, lon, lat in FIXES)
    tcx = ('          <?xml version="1.0"?><TrainingCenterDatabase><Activities><Activity><Lap>'
           f"<Track>{points}</Track></Lap></Activity></Activities></TrainingCenterDatabase>")
    result = convert("al.zip", zipped({
        "activities.csv": "Activity ID\n", "activities/1.gpx": GPX,
        "activities/2.tcx.gz": gzip.compress(tcx.encode()),
        "activities/3.fit.gz": gzip.compress(activity(FIXES))}))
    assert fixes_of(result) == shown(FIXES) * 3 and set(column(result, "device")) == {"al"}


def test_time_offsets_count_from_the_latest_time_of_any_message(convert):
    fixes = [(FIXES[0][0] + seconds, *FIXES[0][1:]) for seconds in (0, 20, 51, 52, 1005, 1030)]
    short = [bytes([0x80 | 3 << 5 | (time - EPOCH) % 32]) + position(*at) for time, *at in fixes]
    event = struct.pack("<BI", 2, FIXES[0][0] + 1000 - EPOCH)
    content = fit(define(1, 20, [TIME, LAT, LON]), define(2, 21, [TIME]), define(3, 20, [LAT, LON]),
                  point(fixes[0]), *short[1:4], event, *short[4:])
    assert fixes_of(convert("a.fit", content)) == shown(fixes)


def test_points_that_are_invalid_or_inaccurate_are_counted(convert):
    time = FIXES[0][0] - EPOCH
    content = fit(
        define(1, 20, [TIME, LAT, LON, ACCURACY]),
        *(point(fix) + bytes([metres]) for fix, metres in zip(FIXES, [3, 255, 100, 101, 254])),
        struct.pack("<BIiiB", 1, time, NO_POSITION, NO_POSITION, 255),
        *(struct.pack("<BIiiB", 1, untimed, 9, 9, 255) for untimed in (0xffffffff, 1000)),
        struct.pack("<BIiiB", 1, time, NO_POSITION - 1, 9, 255))
    result = convert("a.fit", content)
    assert fixes_of(result) == shown(FIXES[:3])
    for words in "1 point without a position", "2 points without a time", "1 bad row":
        assert words in result.stderr
    assert fixes_of(convert("a.fit", content, "--max-accuracy", "300")) == shown(FIXES)


def test_a_course_is_a_plan(convert):
    result = convert("a.fit", activity(FIXES, file_type=6))
    assert result.returncode == 1 and "planned" in result.stderr
    chained = convert("a.fit", activity(FIXES, file_type=6) + activity(FIXES[:2]))
    assert column(chained, "device") == ["a", "a"]


WHOLE = activity(FIXES)


@pytest.mark.parametrize("content, count, words", [
    (WHOLE[:-1] + bytes([WHOLE[-1] ^ 1]), 5, "checksum is wrong"),
    (WHOLE[:-5], 4, "cut short"),
    (WHOLE[:4] + bytes(4) + WHOLE[8:-2], 5, "cut short"),
    (WHOLE + b"something else again", 5, "no FIT header"),
    (WHOLE[:-15] + b"\x09" + WHOLE[-14:], 4, "a message has no definition"),
    (WHOLE + fit(point(FIXES[0])), 5, "a message has no definition"),
], ids=["checksum", "cut", "unfinished", "trailer", "undefined", "defined in an earlier file"])
def test_damage_is_reported_and_loses_no_earlier_fix(convert, content, count, words):
    result = convert("a.fit", content)
    assert fixes_of(result) == shown(FIXES[:count]) and words in result.stderr


def test_another_kind_of_file_is_refused(convert):
    result = convert("a.fit", "SIMPLE  =                    T")
    assert result.returncode == 1 and "no FIT header" in result.stderr
