"""Print how many tests of a stestr run passed, and how many did not.

Then print, for each that did not, its name and the end of its traceback.
"""

import sys
from typing import Any

import subunit
import testtools

TRACEBACK_LINES = 12
LINE_LENGTH = 200


def describe(test: dict[str, Any]) -> str:
    lines = [
        line[:LINE_LENGTH]
        for name, detail in test["details"].items()
        if name.startswith(("traceback", "reason"))
        for line in detail.as_text().splitlines()
    ]
    return "\n    ".join(
        [f"{test['status']}: {test['id']}", *lines[-TRACEBACK_LINES:]]
    )


def main(path: str) -> None:
    tests: list[dict[str, Any]] = []
    result = testtools.StreamToDict(tests.append)
    result.startTestRun()
    with open(path, "rb") as stream:
        # stestr stores version 1 of the subunit protocol.
        subunit.ProtocolTestCase(stream).run(
            testtools.ExtendedToStreamDecorator(result)
        )
    result.stopTestRun()
    failed = [test for test in tests if test["status"] != "success"]
    print(len(tests) - len(failed), len(failed))
    for test in failed:
        print(describe(test))


if __name__ == "__main__":
    main(sys.argv[1])
