"""Files that are read in the browser, and the history that they make."""

import json
import math

import pytest

from support import exports
from support.commuter import MONDAY, degrees
from support.converting import FIXES, TEXTS, zipped
from support.waiting import LONG_PATIENCE
from support.walks import fixes_in, ranking, walk

READ = [name for name in TEXTS if name.lower().endswith((".gpx", ".json", ".jsonl"))]


def test_each_format_gives_the_fixes_that_the_command_reads(phone, crowd, tmp_path):
    for name in READ:
        text = TEXTS[name].lstrip("\ufeff").replace("\n", "\r\n")
        (tmp_path / name).write_text("\ufeff" + text)
        assert phone.load(tmp_path / name) == f"Added {len(FIXES)} fixes.", name
        exported = phone.export()
        assert fixes_in(exported) == fixes_in(tmp_path / name)
        assert phone.load(exported) == f"Added 0 fixes. {len(FIXES)} were there already."
        phone.click("#to-settings")
        phone.click("#erase")
        phone.click("#confirm-yes")
        phone.wait_for("#join-uninvited")
        phone.join(crowd.link().line)


def test_real_exports_give_the_fixes_that_the_command_reads(phone, data):
    expected = set()
    paths = [path for path in (data / "device-exports").rglob("*")
             if path.suffix in (".gpx", ".json", ".geojson")]
    for path in paths:
        fixes = fixes_in(path, keep_outliers=False)
        assert phone.load(path).startswith("Added" if fixes else "Nothing was added"), path
        expected.update(fixes)
    assert set(fixes_in(phone.export())) == expected and len(paths) > 10


@pytest.mark.slow
def test_bad_points_are_counted_and_cost_no_other(phone, gpx):
    assert phone.load(gpx([*walk(0, 400), (MONDAY, 0, 0), (MONDAY, 10, 400)])) == (
        "Added 11 fixes. Skipped 1 point at (0, 0), 1 bad point (latitude 400 is out of range).")


LATER = walk(day=1)
UNREADABLE = {
    "photo.gpx": (bytes(range(255, -1, -1)) * 9, "not a FIT file, or a GPX, TCX, KML"),
    "empty.gpx": ("", "it is empty"),
    "takeout.zip": (zipped({"a.gpx": ""}), "Unpack it"),
    "map.svg": ("<svg/>", "the XML is <svg>, not GPX, TCX or KML"),
    "cut.gpx": (exports.gpx(LATER)[:-500], "the XML is damaged or cut short (line 1"),
    "cut.json": (json.dumps(exports.records(LATER))[:-500], "the JSON is damaged or cut short"),
    "broken.json": (json.dumps(exports.records(LATER)) + "]}", "the JSON is damaged"),
    "deep.json": ("[" * 99, "nested more than 64 deep"),
    "plan.gpx": (exports.gpx_around(exports.gpx_points(LATER, "rtept")), "planned routes"),
    "entity.gpx": ('<!DOCTYPE gpx [<!ENTITY e SYSTEM "a">]><gpx>&e;</gpx>', "undefined entity"),
    "<img src=x>.json": ("{}", "no position with a time"),
}


def test_an_unreadable_file_gets_a_clear_message_and_harms_nothing(db, phone, gpx, tmp_path):
    phone.load(gpx(walk()))
    for name, (content, cause) in UNREADABLE.items():
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        message = phone.load(tmp_path / name)
        assert message.startswith(f"Nothing was added from {name}: ") and cause in message
    phone.driver.refresh()
    assert fixes_in(phone.export()) == walk()
    phone.wait_until_online()
    assert ranking(db) == [(phone.device, 1)]


@pytest.mark.slow
@pytest.mark.parametrize("name, write", [
    ("a.gpx", exports.gpx), ("a.json", lambda fixes: json.dumps(exports.records(fixes)))])
def test_half_a_million_fixes_load_while_the_page_and_the_phone_go_on(db, phone, gpx, tmp_path,
                                                                      name, write):
    (tmp_path / name).write_text(write([
        (MONDAY - 43200 * (1 + trip) + 2 * step, *degrees(
            10 * step * math.cos(trip), 6000 + 10 * step * math.sin(trip) + 9 * math.sin(step)))
        for trip in range(1000) for step in range(500)]))
    phone.load(gpx(walk()))

    # The shares of the file at which the page's own thread drew a frame.
    phone.run("""window.drawnAt = new Set();
        (function draw() { drawnAt.add(progress.value); requestAnimationFrame(draw); })();
        // No script can hold more of the history than the worker hands it.
        window.mostHanded = 0;
        const data = Object.getOwnPropertyDescriptor(MessageEvent.prototype, "data").get;
        Object.defineProperty(MessageEvent.prototype, "data", {get() {
            mostHanded = Math.max(mostHanded, JSON.stringify(data.call(this)).length);
            return data.call(this);
        }});""")
    phone.find("#file").send_keys(str(tmp_path / name))
    phone.wait_for("#progress")
    assert ranking(db) == [(phone.device, 1)]
    assert phone.notice(LONG_PATIENCE) == "Added 500,000 fixes."
    assert phone.run("return drawnAt.size") >= 10

    phone.click("#older")
    phone.wait_for("#newest")
    assert len(phone.texts("#trip-list li")) == 40
    assert 0 < phone.run("return mostHanded") < 2_000_000

    phone.driver.refresh()
    phone.wait_until_online()
    assert ranking(db) == [(phone.device, 1)]
    assert len(fixes_in(phone.export(LONG_PATIENCE))) == 500_000 + len(walk())
