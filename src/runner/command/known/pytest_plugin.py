"""cargo flaky's plugin for pytest: it writes the results, and chooses the tests of a retry.

orders.json, results and notes.json are in this file's folder. The results are in the format of
pytest-reportlog. PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import os
import sys
from collections.abc import Generator
from json import dumps, load  # Tests may patch the module.
from pathlib import Path
from typing import Any

import pytest

HERE = os.path.dirname(os.path.abspath(__file__))
with open(os.path.join(HERE, "orders.json"), encoding="utf-8") as file:
    ORDERS = load(file)
IS_RERUN = ORDERS["part"] != "all"


def place(suite: str) -> str:
    """A file that we could not find in the repository is named as in its node id."""
    path = os.path.normpath(os.path.join(ORDERS["start"], suite))
    return path if os.path.exists(path) else suite


def keys(tests: list[dict[str, str]]) -> set[tuple[str, str]]:
    return {(place(test["suite"]), test["name"]) for test in tests}


def import_from_copy(original: str, copy: str) -> None:
    """In a copy of the project, an editable install would still lead to the user's own files."""

    def moved(path: str) -> str:
        is_inside = (path + os.sep).startswith(original + os.sep) and "site-packages" not in path
        return copy + path[len(original) :] if is_inside else path

    sys.path[:] = map(moved, sys.path)
    for name, module in sys.modules.items():
        if name.startswith("__editable__"):
            mapping = getattr(module, "MAPPING", {})
            mapping.update({package: moved(path) for package, path in mapping.items()})


if "CARGO_FLAKY_COPY" in os.environ:
    import_from_copy(os.environ["CARGO_FLAKY_ORIGINAL"], os.environ["CARGO_FLAKY_COPY"])

NAMED, SKIPPED = keys(ORDERS["tests"]), keys(ORDERS["skipped"])
FILES = {os.path.basename(suite) for suite, _ in NAMED} | {"__init__.py"}

# The options of pytest and of its plugins that stop at a failure.
NO_STOP = {"maxfail": 0, "stepwise": False, "stepwise_skip": False, "stepwise_reset": False}
# A part of the tests cannot meet the threshold for all of them. Measuring stays on, since a test may
# fail because of it.
NO_COVERAGE_REPORT = {"cov_fail_under": 0, "cov_report": {"": None}}
# Those that answer from a cache, retry, write the user's reports or write snapshots.
IN_RERUNS = dict(
    NO_COVERAGE_REPORT,
    lf=False,
    failedfirst=False,
    newfirst=False,
    testmon=False,
    reruns=0,
    xmlpath=None,
    report_log=None,
    htmlpath=None,
    json_report=False,
    update_snapshots=False,
    warn_unused_snapshots=True,
    snapshot_update=False,
    force_regen=False,
    regen_all=False,
)


@pytest.hookimpl(hookwrapper=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None]:
    if IS_RERUN:
        vars(early_config.known_args_namespace).update(NO_COVERAGE_REPORT)
    yield


@pytest.hookimpl(hookwrapper=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None]:
    options = vars(config.option)
    wanted: dict[str, object] = {**NO_STOP, **(IN_RERUNS if IS_RERUN else {})}
    if ORDERS["part"] == "alone" and options.get("numprocesses"):
        wanted["numprocesses"] = 1
    options.update((name, value) for name, value in wanted.items() if name in options)
    yield


def pytest_configure(config: pytest.Config) -> None:
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(Reporter(config))


def pytest_ignore_collect(collection_path: Path) -> bool | None:
    # In company every file is loaded, since loading one may be what breaks a test.
    is_unwanted = ORDERS["part"] == "alone" and collection_path.name not in FILES
    return (is_unwanted and collection_path.is_file()) or None


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> Generator[None]:
    collected = list(items)
    yield
    if IS_RERUN:
        # A plugin that splits the tests into shards may have left out others than at first.
        kept = set(map(id, items))
        items += [item for item in collected if id(item) not in kept and is_in(NAMED, item)]
        items[:] = rerun_items(items)
    for item in items:
        if SKIPPED and is_in(SKIPPED, item):
            item.add_marker(pytest.mark.skip(reason="pinned with `cargo flaky pin --skip`"))


def rerun_items(items: list[pytest.Item]) -> list[pytest.Item]:
    """In company, all that come before a named test run too: also expected failures, and tests whose
    names differ from run to run. So does the rest of its file, which a failure may have cut short."""
    named = [item for item in items if is_in(NAMED, item)]
    if ORDERS["part"] == "alone" or not named:
        return named
    last = items.index(named[-1])
    return [item for at, item in enumerate(items) if at <= last or item.path == named[-1].path]


def is_in(tests: set[tuple[str, str]], item: pytest.Item) -> bool:
    suite, _, name = item.nodeid.partition("::")
    return (str(item.path), name) in tests or (suite, name) in tests


PASSED = '{"$report_type":"TestReport","nodeid":%s,"outcome":"passed","when":"%s","duration":%f}\n'


class Reporter:
    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        # It stays open until pytest ends.
        self.results = open(os.path.join(HERE, "results"), "w", encoding="utf-8")  # noqa: SIM115
        self.notes = {"folder": str(config.rootpath), "sharing": "sequence"}
        self.selected: list[str] = []
        self.finished: set[str] = set()
        self.failures = 0
        self.write("SessionStart")
        self.write_notes()

    def write(self, kind: str, **record: object) -> None:
        self.results.write(dumps({"$report_type": kind, **record}) + "\n")
        self.results.flush()

    def write_notes(self) -> None:
        with open(os.path.join(HERE, "notes.json"), "w", encoding="utf-8") as file:
            file.write(dumps(self.notes))

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            self.failures += report.failed
            self.write("CollectReport", nodeid=report.nodeid, outcome=report.outcome)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self.selected = [item.nodeid for item in session.items]

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: list[str]) -> None:
        self.selected = ids
        self.notes["sharing"] = "run"

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, error: object) -> None:
        if error:
            self.notes["trouble"] = "one of xdist's workers died"

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        outcome, when = report.outcome, report.when
        if when == "call" or outcome != "passed":
            self.finished.add(report.nodeid)
        if outcome == "passed":
            # Nearly all reports are these, so they take the short way.
            if when != "teardown":
                self.results.write(PASSED % (dumps(report.nodeid), when, report.duration))
            if when == "setup":
                # If the process dies, this tells in which test.
                self.results.flush()
            return
        self.failures += report.failed
        self.write(
            "TestReport",
            nodeid=report.nodeid,
            outcome=report.outcome,
            when=report.when,
            location=report.location,
            duration=report.duration,
            longrepr=None if report.skipped else self.traceback(report),
        )

    def traceback(self, report: pytest.TestReport) -> str | dict[str, Any]:
        text = report.longreprtext
        crash = getattr(report.longrepr, "reprcrash", None)
        if crash is None:
            return text
        path = os.path.relpath(crash.path, self.config.rootpath)
        lines = [text, report.capstdout, report.capstderr]
        return {
            "reprcrash": {"message": crash.message, "path": path, "lineno": crash.lineno},
            "reprtraceback": {"reprentries": [{"data": {"lines": lines}}]},
        }

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> Generator[None]:
        yield
        # pytest-cov counts a missed threshold as one more failure.
        if session.testsfailed > self.failures:
            self.notes.setdefault("trouble", "a plugin of pytest failed the run, outside its tests")
        for nodeid in self.selected:
            if nodeid not in self.finished:
                # It reads as a test that was set up, and never called.
                self.write("TestReport", nodeid=nodeid, outcome="passed", when="setup")
        self.write_notes()
        self.write("SessionFinish", exitstatus=int(exitstatus))

    def pytest_unconfigure(self) -> None:
        self.results.close()
