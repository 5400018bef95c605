"""Values read from a file or standard input, to keep them out of ``ps``."""

from argparse import ArgumentTypeError
import sys

from channelclient.osc.arguments import parsing

#: More than any field takes, and little enough to refuse /dev/zero at once.
MAX_BYTES = 128 * 1024


class Secret(str):
    """Text that stays out of the arguments that ``--debug`` logs."""

    def __repr__(self) -> str:
        return "***"


def text(path: str) -> Secret:
    """Return the text of a file, or of standard input for ``-``."""
    name = "standard input" if path == "-" else repr(path)
    try:
        if path == "-":
            data = sys.stdin.buffer.read(MAX_BYTES + 1)
        else:
            with open(path, "rb") as file:
                data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ArgumentTypeError(
            f"cannot read {name}: {error.strerror}"
        ) from None
    if len(data) > MAX_BYTES:
        raise ArgumentTypeError(f"{name} is over {MAX_BYTES // 1024} KiB")
    try:
        content = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise ArgumentTypeError(f"{name} is not UTF-8 text") from None
    if not content.strip():
        raise ArgumentTypeError(f"{name} is empty")
    return Secret(content)


def line(path: str) -> Secret:
    """Return a secret without the line end that editors and echo add."""
    return Secret(text(path).rstrip("\r\n"))


def headers(path: str) -> list[tuple[str, str]]:
    """Return the headers of a file that has one on each line."""
    lines = text(path).replace("\r\n", "\n").split("\n")
    pairs = [
        pair for each in lines if each.strip() for pair in parsing.header(each)
    ]
    return [(name, Secret(value)) for name, value in pairs]
