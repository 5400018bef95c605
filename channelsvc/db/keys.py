"""The Fernet keys that encrypt secrets in SQL.

The directory is laid out like Keystone's. The file with the highest number
encrypts, and all decrypt. ``0`` is the next key, which every controller holds
before any of them uses it.
"""

import contextlib
import os
import pathlib
import tempfile

from cryptography import fernet

_STAGED = 0


class KeysError(ValueError):
    """The keys are missing, or are not those that the database needs."""


class Undecryptable(KeysError):
    """The keys can be read, but one secret is damaged or needs another key."""


class Keys:
    """Reads the directory at each use, so a rotation needs no restart."""

    def __init__(self, directory: str) -> None:
        self.directory = directory

    def encrypt(self, plain: str) -> str:
        return self._load()[0].encrypt(plain.encode()).decode()

    def decrypt(self, token: str) -> str:
        every = fernet.MultiFernet(self._load())
        try:
            return every.decrypt(token.encode()).decode()
        except fernet.InvalidToken:
            raise Undecryptable(
                f"no key in {self.directory} decrypts a stored secret; copy "
                "that directory from a controller that works"
            ) from None

    def is_current(self, token: str) -> bool:
        """Tell whether a token was made with the key that now encrypts."""
        try:
            self._load()[0].decrypt(token.encode())
        except fernet.InvalidToken:
            return False
        return True

    def exist(self) -> bool:
        return os.path.isdir(self.directory) and bool(self._numbers())

    def create(self) -> None:
        """Make the first keys."""
        os.makedirs(self.directory, mode=0o700, exist_ok=True)
        self._generate(1)
        self._generate(_STAGED)

    def rotate(self) -> int:
        """Start to encrypt with the staged key; return its new number."""
        self._load()
        numbers = self._numbers()
        if _STAGED not in numbers:
            self._generate(_STAGED)
        number = numbers[0] + 1
        os.link(self._path(_STAGED), self._path(number))
        self._generate(_STAGED)
        return number

    def prune(self) -> list[int]:
        """Delete all but the current and staged keys; return their numbers."""
        old = [number for number in self._numbers()[1:] if number != _STAGED]
        for number in old:
            os.unlink(self._path(number))
        return old

    def _path(self, number: int) -> pathlib.Path:
        return pathlib.Path(self.directory, str(number))

    def _numbers(self) -> list[int]:
        names = filter(str.isdecimal, os.listdir(self.directory))
        return sorted(map(int, names), reverse=True)

    def _generate(self, number: int) -> None:
        owner = os.stat(self.directory)
        descriptor, draft = tempfile.mkstemp(dir=self.directory)
        with open(descriptor, "wb") as file:
            if os.geteuid() == 0:
                # Root must not lock the service out by rotating its keys.
                os.fchown(descriptor, owner.st_uid, owner.st_gid)
            file.write(fernet.Fernet.generate_key())
            file.flush()
            os.fsync(descriptor)
        os.replace(draft, self._path(number))

    def _load(self) -> list[fernet.Fernet]:
        try:
            return list(map(fernet.Fernet, self._read()))
        except (OSError, ValueError) as error:
            raise KeysError(
                f"cannot use the keys in {self.directory}: {error}. Run "
                "'channelsvc-manage db sync' as the service's user, or copy "
                "the directory from another controller"
            ) from None

    def _read(self) -> list[bytes]:
        contents = []
        for number in self._numbers():
            # An old key may be pruned between the listing and the read.
            with contextlib.suppress(FileNotFoundError):
                contents.append(self._path(number).read_bytes().strip())
        if not contents:
            raise ValueError("there are none")
        return contents
