"""The releases, and the samples that each one wrote."""

import dataclasses
import json
import pathlib

_HERE = pathlib.Path(__file__).parent


@dataclasses.dataclass(frozen=True)
class Release:
    version: str
    commit: str

    @property
    def samples(self):
        return _HERE / "samples" / self.version

    def read_json(self, name):
        return json.loads((self.samples / name).read_text())

    def read_lines(self, name):
        """Return a file's lines as bytes, each with its newline."""
        return (self.samples / name).read_bytes().splitlines(keepends=True)


RELEASES = [
    Release(*line.split())
    for line in (_HERE / "releases.txt").read_text().splitlines()
    if not line.startswith("#")
]
LATEST = RELEASES[-1]
