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


def replaced(text, replacements):
    """Return a page's text with a test's own names in place of examples.

    Only whole names match, so ``blue`` leaves ``blue-net`` alone.
    """
    for old, new in replacements.items():
        text = re.sub(rf"(?<![\w.-]){re.escape(old)}(?![\w.-])", new, text)
    return text


def environment(page, replacements):
    """Return the variables of a page's one environment file."""
    [text] = blocks(page, "properties")
    return dict(
        line.split("=", 1)
        for line in replaced(text, replacements).splitlines()
        if line and not line.startswith("#")
    )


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
