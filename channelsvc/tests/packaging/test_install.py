"""The project works when installed, away from its checkout."""

import shutil
import zipfile

from channelsvc.tests.packaging import base
from channelsvc.tests.packaging.base import ROOT, UV


class InstallTest(base.VirtualenvTestCase):
    def assert_has_every_file(self, wheel, packages):
        """It has the code and data of some packages, and none of the tests."""
        git = "git", "-c", "safe.directory=*", "-C", ROOT
        wanted = {
            name
            for name in self.call(*git, "ls-files", *packages).splitlines()
            if name.split("/")[1]
            not in ("tests", "elements", "pyproject.toml")
        }
        self.assertLessEqual({f"{x}/__init__.py" for x in packages}, wanted)
        with zipfile.ZipFile(wheel) as archive:
            names = set(archive.namelist())
        self.assertEqual(set(), wanted - names)
        self.assertEqual([], [x for x in names if "/tests/" in x])

    def test_each_small_wheel_has_every_file_of_its_package(self):
        for project in base.PROJECTS[1:]:
            self.call(*UV, "build", "--out-dir", self.home, ROOT / project)
            (wheel,) = self.home.glob(f"{project}-*.whl")
            self.assert_has_every_file(wheel, [project])

    def test_a_wheel_runs_the_demo(self):
        # This builds the sdist first, and the wheel from that.
        self.call(*UV, "build", "--out-dir", self.home, ROOT)
        (wheel,) = self.home.glob("*.whl")
        self.assert_has_every_file(wheel, ["channelsvc", *base.PROJECTS[1:]])
        self.install(wheel)
        self.assert_demo_runs()

    def test_a_git_url_runs_the_demo(self):
        # pip takes minutes over the dependencies, so uv brings those.
        self.install("pip", "--requirement", ROOT / "pyproject.toml")
        self.call(self.venv / "bin/pip", "install", f"git+file://{ROOT}")
        self.assert_demo_runs()

    def test_a_second_build_leaves_out_a_deleted_file(self):
        checkout = self.home / "checkout"
        ignored = shutil.ignore_patterns(".*", "build", "__pycache__")
        shutil.copytree(ROOT, checkout, ignore=ignored)
        doomed = [path / "doomed.py" for path in checkout.glob("channel*/")]

        def wheels_with_the_file(name):
            for project in base.PROJECTS:
                # As pip does, this builds in the checkout itself.
                self.call(
                    *UV, "build", "--wheel", "-o", name, checkout / project
                )
            return [
                wheel.name
                for wheel in (self.home / name).glob("*.whl")
                if b"doomed.py" in wheel.read_bytes()
            ]

        for path in doomed:
            path.touch()
        self.assertEqual(
            len(base.PROJECTS), len(wheels_with_the_file("first"))
        )
        for path in doomed:
            path.unlink()
        self.assertEqual([], wheels_with_the_file("second"))
