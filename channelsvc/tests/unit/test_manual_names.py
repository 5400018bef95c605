"""The modules, classes and files that the manual names must exist."""

import functools
import re

from channelsvc.tests import base, manual

PACKAGES = (
    "channelsvc",
    "channelclient",
    "channeldashboard",
    "channelguest",
    "channelheat",
)

# Other projects' names, which look like ours.
FOREIGN = {
    "channelsvc.cloud",  # the collection, as Ansible names it
    "doc/source/admin/driver.rst",
    "etc/policy.json",
    "octavia/common/config.py",
}


def literals(pattern, pages="**/*.rst"):
    """Return the page and text of each inline literal of some form."""
    return {
        (str(page.relative_to(manual.PAGES)), text)
        for page in manual.PAGES.glob(pages)
        for text in re.findall(r"``([^`]+)``", page.read_text())
        if re.fullmatch(pattern, text) and text not in FOREIGN
    }


@functools.cache
def modules():
    """Return the text of each of the project's Python files, by its path."""
    return {
        f"/{path.relative_to(manual.CHECKOUT)}": path.read_text()
        for folder in (*PACKAGES, "tools")
        for path in (manual.CHECKOUT / folder).rglob("*.py")
    }


def defines(text, name):
    pattern = rf"^\s*(?:(?:class|def) {name}\b|(?:self\.)?{name}(?::| =))"
    return re.search(pattern, text, re.MULTILINE)


def resolves(dotted):
    """Tell if a name is a module, perhaps in short, or is defined in one."""
    parts = dotted.split(".")
    for length in range(len(parts), 0, -1):
        stem = "/" + "/".join(parts[:length])
        for path, text in modules().items():
            if path.endswith((f"{stem}.py", f"{stem}/__init__.py")) and all(
                defines(text, name) for name in parts[length:]
            ):
                return True
    return any(
        all(defines(text, name) for name in parts)
        for text in modules().values()
        if f"class {parts[0]}" in text
    )


class ManualNamesTest(base.TestCase):
    def assert_all(self, exists, named):
        self.assertNotEqual(set(), named)
        missing = [(page, text) for page, text in named if not exists(text)]
        self.assertEqual([], sorted(missing))

    def test_paths_in_the_checkout(self):
        roots = "|".join((*PACKAGES, "devstack", "doc", "etc", "tools"))
        self.assert_all(
            lambda text: (manual.CHECKOUT / text.split()[0]).exists(),
            literals(rf"({roots})/[\w./-]+(\s[^`]*)?"),
        )

    def test_python_files(self):
        self.assert_all(
            lambda text: any(path.endswith(f"/{text}") for path in modules()),
            literals(r"[a-z][\w/]*\.py"),
        )

    def test_full_dotted_names(self):
        self.assert_all(
            resolves,
            literals(rf"({'|'.join(PACKAGES)})(\.(?!(conf|sql|sqlite)$)\w+)+"),
        )

    def test_classes_and_short_dotted_names_in_contributors_pages(self):
        classes = r"([A-Z][a-z]+){2,}(\.\w+)?"
        dotted = r"(api|db|model|rpc|sync|inventory)(\.(?!py$)\w+)+"
        self.assert_all(
            resolves, literals(f"{classes}|{dotted}", "contributor/*.rst")
        )

    def test_the_table_of_packages_is_complete(self):
        page = (manual.PAGES / "contributor/architecture.rst").read_text()
        subpackages = {
            f"channelsvc.{path.parent.name}"
            for path in manual.CHECKOUT.glob("channelsvc/*/__init__.py")
            if path.parent.name != "tests"
        }
        self.assertEqual(
            sorted(subpackages | set(PACKAGES[1:])),
            sorted(re.findall(r"^``(channel[\w.]+)``  ", page, re.MULTILINE)),
        )
