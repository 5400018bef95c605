import functools
import os
import pathlib
import threading

from channelsvc import yamlfile
from channelsvc.model import text
from channelsvc.model.base import Model
from channelsvc.sandbox import waiting
from channelsvc.tests import base


class Entry(Model):
    mac: text.Mac | None = None
    project: str = ""
    shared: bool = False


class Sample(Model):
    entries: dict[str, Entry]


class LoadTest(base.TestCase):
    def load(self, content, **options):
        return yamlfile.load(self.write_file(content), Sample, **options)

    def fault(self, content, **options):
        return str(
            self.assertRaises(
                yamlfile.FileError, self.load, content, **options
            )
        )

    def test_scalars_are_read_as_typed(self):
        sample = self.load(
            "\ufeffentries:\r\n"
            "  1: {mac: 52:54:00:12:34:56, project: 007, shared: yes}\r\n"
        )
        self.assertEqual(
            {"1": Entry(mac="52:54:00:12:34:56", project="007", shared=True)},
            sample.entries,
        )

    def test_anchors_and_merges(self):
        sample = self.load(
            "entries:\n  a: &a {project: x, shared: true}\n"
            "  b: {<<: *a, project: y}\n"
        )
        self.assertEqual(Entry(project="y", shared=True), sample.entries["b"])

    def test_each_fault_has_its_line_and_cause(self):
        for content, expected in [
            ("", "line 1: the file is empty"),
            ("entries:\n  a:\n    mac: 5\n", "line 3: entries.a.mac: '5' is"),
            ("entries:\n  a:\n    mak: 5\n", "line 3: entries.a.mak: is not"),
            ("entries:\n  a: {}\n  a: {}\n", "line 3: this key appears twice"),
            ("entries:\n\ta: {}\n", "line 2: is not valid YAML"),
            (b"entries:\n  \xff: {}\n", "line 2: is not UTF-8"),
            ("[" * 100, "line 1: nests too deeply"),
            ("entries: &a\n  b: *a\n", "aliases expand without bound"),
            ("- a\n", "line 1: input should be a valid dictionary"),
        ]:
            self.assertIn(expected, self.fault(content))

    def test_a_character_that_looks_like_a_space_is_named(self):
        self.assertIn("has a tab", self.fault("entries:\n\ta: {}\n"))
        pasted = "entries:\n  a: b:\u00a0c: d\n"
        self.assertIn("no-break space", self.fault(pasted))

    def test_an_alias_bomb_is_refused(self):
        levels = ["k0: &k0 [x]"] + [
            f"k{n}: &k{n} [{', '.join([f'*k{n - 1}'] * 10)}]"
            for n in range(1, 12)
        ]
        self.assertIn("aliases expand", self.fault("\n".join(levels)))

    def test_secret_keys_stay_out_of_errors(self):
        message = self.fault("entries:\n  s3cret: {mac: x}\n", secret=True)
        self.assertIn("line 2: entries.***.mac", message)
        self.assertNotIn("s3cret", message)


class WatchedFileTest(base.TestCase):
    def test_the_last_good_content_stays(self):
        path = pathlib.Path(self.write_file("entries: {a: {}}"))
        watched = yamlfile.WatchedFile(
            str(path), functools.partial(yamlfile.load, model=Sample)
        )
        good = watched.current()
        path.write_text("entries: {a: {}}\n}")
        self.assertIs(good, watched.current())
        self.assertIn(f"{path}, line 2", self.log.output)
        os.remove(path)
        self.assertIs(good, watched.current())
        path.write_text("entries: {b: {}}")
        self.assertEqual(["b"], list(watched.current().entries))

    def test_a_followed_file_keeps_an_edit_that_nobody_asked_for(self):
        path = pathlib.Path(self.write_file("entries: {revoked: {}}"))
        read = []

        def load(name):
            read.append(yamlfile.load(name, Sample))
            return read[-1]

        watched = yamlfile.WatchedFile(str(path), load)
        closed = threading.Event()
        self.addCleanup(closed.set)
        watched.follow(closed, 0.01)
        path.write_text("entries: {}")
        waiting.until(lambda: not read[-1].entries, "the good edit")
        path.write_text("entries: {}\n}")
        waiting.until(lambda: "line 2" in self.log.output, "the broken one")
        self.assertEqual({}, watched.current().entries)
