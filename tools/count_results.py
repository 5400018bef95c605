"""Print how many tests of a stestr run passed, and how many did not."""

import sys
from typing import Any

import subunit
import testtools


def main(path: str) -> None:
    outcomes: list[bool] = []

    def count(test: dict[str, Any]) -> None:
        outcomes.append(test["status"] == "success")

    result = testtools.StreamToDict(count)
    result.startTestRun()
    with open(path, "rb") as stream:
        # stestr stores version 1 of the subunit protocol.
        subunit.ProtocolTestCase(stream).run(
            testtools.ExtendedToStreamDecorator(result)
        )
    result.stopTestRun()
    print(outcomes.count(True), outcomes.count(False))


if __name__ == "__main__":
    main(sys.argv[1])
