"""The memory that processes would take on a host of their own."""

from collections.abc import Iterable, Iterator
import mmap
import pathlib

# In the last byte of a little-endian entry of pagemap: the page is resident,
# and it is a file's and not a private copy.
_FROM_FILE = 0x80 | 0x20
_ENTRY = 8


def alone_bytes(pids: Iterable[int]) -> int:
    """Return the PSS that these would have if nothing else ran.

    Plain PSS charges part of the interpreter and of each library to any other
    process that maps them, such as the benchmark. This counts each resident
    page of a file once, and in full.
    """
    total = 0
    pages: set[tuple[str, int]] = set()
    for pid in pids:
        process = pathlib.Path(f"/proc/{pid}")
        rollup = (process / "smaps_rollup").read_text()
        total += int(rollup.partition("\nPss_Anon:")[2].split()[0]) * 1024
        pages.update(_file_pages(process))
    return total + len(pages) * mmap.PAGESIZE


def _file_pages(process: pathlib.Path) -> Iterator[tuple[str, int]]:
    with open(process / "pagemap", "rb", buffering=0) as pagemap:
        for line in (process / "maps").read_text().splitlines():
            span, _, offset, device, inode, *_ = line.split()
            if inode == "0":
                continue
            start, end = (int(x, 16) // mmap.PAGESIZE for x in span.split("-"))
            pagemap.seek(start * _ENTRY)
            flags = pagemap.read((end - start) * _ENTRY)[_ENTRY - 1 :: _ENTRY]
            file, first = f"{device} {inode}", int(offset, 16) // mmap.PAGESIZE
            for page, each in enumerate(flags, first):
                if each & _FROM_FILE == _FROM_FILE:
                    yield file, page
