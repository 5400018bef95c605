"""Reading the manual's pages, so that tests can run and check them."""

import pathlib
import re
import textwrap

CHECKOUT = pathlib.Path(__file__).resolve().parents[2]
PAGES = CHECKOUT / "doc/source"


def blocks(page, language):
    """Return the text of each of a page's code blocks in one language."""
    found = re.findall(
        rf"^( *)\.\. code-block:: {language}\n\n((?:\1 +.*\n|\n)+)",
        (PAGES / page).read_text(),
        re.MULTILINE,
    )
    return [textwrap.dedent(text).rstrip() + "\n" for _, text in found]


def console(page):
    """Return each ``$`` command of a page, with the output shown under it."""
    steps = []
    for block in blocks(page, "console"):
        joined = block.replace("\\\n", " ")
        for step in re.split(r"^\$ ", joined, flags=re.MULTILINE)[1:]:
            command, _, output = step.partition("\n")
            steps.append((command, output))
    return steps


def channel_commands(page):
    """Return the arguments of each ``openstack channel`` command of a page."""
    return [
        command.removeprefix("openstack channel ")
        for command, _ in console(page)
        if command.startswith("openstack channel ")
    ]
