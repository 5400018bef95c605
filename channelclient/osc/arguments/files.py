"""Values read from a file or standard input, to keep them out of ``ps``."""

from argparse import ArgumentTypeError
import re
import sys

from channelclient.osc.arguments import parsing

#: More than any field takes, and little enough to refuse /dev/zero at once.
MAX_BYTES = 128 * 1024
#: The same for PEM files, which may be a system's whole CA bundle.
MAX_PEM_BYTES = 512 * 1024


class Secret(str):
    """Text that stays out of the arguments that ``--debug`` logs."""

    def __repr__(self) -> str:
        return "***"


def text(path: str) -> Secret:
    """Return the text of a file, or of standard input for ``-``."""
    return _read(path, MAX_BYTES, "strict")


def pem(path: str) -> Secret:
    """Return PEM text, whatever the encoding of its comments."""
    content = _read(path, MAX_PEM_BYTES, "replace")
    if "-----BEGIN " not in content:
        raise ArgumentTypeError(
            f"{path!r} is not PEM text: no line starts with -----BEGIN. "
            "Convert DER or PKCS #12 with openssl, and save UTF-16 as UTF-8"
        )
    return content


def _read(path: str, limit: int, errors: str) -> Secret:
    name = "standard input" if path == "-" else repr(path)
    try:
        if path == "-":
            data = sys.stdin.buffer.read(limit + 1)
        else:
            with open(path, "rb") as file:
                data = file.read(limit + 1)
    except OSError as error:
        raise ArgumentTypeError(
            f"cannot read {name}: {error.strerror}"
        ) from None
    if len(data) > limit:
        raise ArgumentTypeError(f"{name} is over {limit // 1024} KiB")
    try:
        content = data.decode("utf-8-sig", errors)
    except UnicodeDecodeError:
        raise ArgumentTypeError(f"{name} is not UTF-8 text") from None
    if not content.strip():
        raise ArgumentTypeError(f"{name} is empty")
    return Secret(content)


def line(path: str) -> Secret:
    """Return a secret without the white space that editors and echo add."""
    content = text(path)
    if content.strip() != content.rstrip("\r\n"):
        parsing.warn("the white space around the secret is left out of it")
    return Secret(content.strip())


def headers(path: str) -> list[tuple[str, str]]:
    """Return the headers of a file that has one on each line."""
    lines = map(str.strip, re.split(r"[\r\n]", text(path)))
    pairs = [pair for each in lines if each for pair in parsing.header(each)]
    return [(name, Secret(value)) for name, value in pairs]
