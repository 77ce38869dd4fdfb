"""Two recordings of the same time never zigzag through each other, and the user is told."""

import math
import subprocess

import pytest

from support.converting import column, fixes_of, shown, smarttrace, write

START = 1738569600


def laps(seconds, lag=0):
    """Rows of a walk in laps around a point 60 m away."""
    return [(START + at + lag, 10 + 0.00084 * math.sin(at / 40), 50 + 0.00054 * math.cos(at / 40))
            for at in range(0, 1000, seconds)]


DESK = [(START + at, 10, 50) for at in range(1, 1000, 2)]


def imported(folder, *recordings):
    """Imports each recording into one store, and gives what the last import printed."""
    for number, rows in enumerate(recordings):
        path = folder / f"{number}.csv"
        path.write_text("time,lon,lat\n" + "".join("%d,%.7f,%.7f\n" % row for row in rows))
        result = subprocess.run(["smarttrace", "import", path, "--store", folder / "phone.db"],
                                text=True, capture_output=True, check=True)
    return result.stdout + result.stderr


def test_a_device_on_a_desk_does_not_erase_a_stored_walk(tmp_path):
    assert "; 100 already there" in imported(tmp_path, laps(10), DESK, laps(10))
    assert "left out" not in imported(tmp_path, laps(10))


def test_a_walk_is_added_whole_beside_a_stored_stay(tmp_path):
    output = imported(tmp_path, DESK, laps(10))
    assert "added 100 fixes" in output and "replaced" not in output


def test_replaced_fixes_are_reported_as_such(tmp_path):
    output = imported(tmp_path, laps(10, lag=15), laps(2))
    assert "added 500 fixes" in output and "replaced 100 stored fixes" in output
    assert "left out" not in output


def test_fixes_that_are_left_out_are_not_called_already_there(tmp_path):
    output = imported(tmp_path, laps(2), laps(10, lag=15))
    assert "; 0 already there" in output and "left out 100 fixes" in output


def north(seconds, lag=0, lon=10):
    return [(START + at + lag, lon, round(50 + at / 10000, 7)) for at in range(0, 1200, seconds)]


def table(**devices):
    rows = sorted((*fix, name) for name, fixes in devices.items() for fix in fixes)
    return "time,lon,lat,device\n" + "".join("%d,%.7f,%.7f,%s\n" % row for row in rows)


@pytest.mark.parametrize("other", [north(2, lon=11), north(2, lag=300)],
                         ids=["far away", "wrong clock"])
def test_a_conflicting_ride_leaves_the_stored_one_whole(tmp_path, other):
    output = imported(tmp_path, north(10), other)
    assert "added 0 fixes" in output and "; 0 already there" in output
    assert "left out 600 fixes at times when another file has the device elsewhere" in output
    assert "; 120 already there" in imported(tmp_path, north(10))


def test_a_ride_replaces_a_device_that_stayed_far_away(tmp_path):
    output = imported(tmp_path, DESK, north(10, lon=10.1))
    assert "added 120 fixes" in output and "replaced 500 stored fixes at times when" in output


def test_convert_keeps_each_ride_once_in_files_of_several_devices(tmp_path):
    write(tmp_path / "a.csv", table(al=north(5), bo=north(30, lag=7, lon=11), cy=north(60)[:9]))
    write(tmp_path / "b.csv", table(al=north(30, lag=7), bo=north(5, lon=11), cy=north(60)[9:]))
    result = smarttrace("convert", tmp_path)
    rows = list(zip(column(result, "device"), fixes_of(result)))
    for name, fixes in ("al", north(5)), ("bo", north(5, lon=11)), ("cy", north(60)):
        assert [fix for device, fix in rows if device == name] == shown(fixes)
    assert "left out 80 fixes of rides" in result.stderr


@pytest.mark.parametrize("names, people", [
    (["al/2025-02-03.csv", "bo/2025-02-04.csv"], True), (["al.csv", "bo.csv"], True),
    (["al/2024/20241231.csv", "al/2025/20250101.csv"], False)])
def test_import_says_when_files_may_be_of_two_people(tmp_path, names, people):
    for day, name in enumerate(names):
        write(tmp_path / name, "time,lon,lat\n%d,10,50\n" % (START + 86400 * day))
    said = smarttrace("import", *names, "--store", "phone.db", cwd=tmp_path).stderr
    assert ('"al" and "bo" both go into the store' in said) if people else said == ""
