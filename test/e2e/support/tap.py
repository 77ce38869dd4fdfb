"""A pytest plugin that writes one line of TAP for each test, for test/run to count."""

from pathlib import Path

outcomes = {}


def pytest_addoption(parser):
    parser.addoption("--tap", type=Path, help="write the results to this file as TAP")


def pytest_runtest_logreport(report):
    # Set-up, call and tear-down report one by one, and a failure of any fails the test.
    if report.failed:
        outcomes[report.nodeid] = f"not ok - {report.nodeid}"
    elif report.skipped:
        reason = getattr(report, "wasxfail", None) or report.longrepr[2].removeprefix("Skipped: ")
        outcomes[report.nodeid] = f"ok # SKIP {report.nodeid} ({reason})"
    elif report.when == "call":
        outcomes[report.nodeid] = f"ok - {report.nodeid}"


def pytest_collectreport(report):
    if not report.passed:
        pytest_runtest_logreport(report)


def pytest_sessionfinish(session):
    path = session.config.getoption("--tap")
    if path:
        planned = max(session.testscollected, len(outcomes))
        path.write_text("\n".join([f"1..{planned}", *outcomes.values(), ""]))
