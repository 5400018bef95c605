"""Looking up users, and dropping root and all capabilities permanently."""

import ctypes
import os
import pwd

_PR_CAPBSET_DROP = 24
_PR_SET_NO_NEW_PRIVS = 38
_CAPABILITY_VERSION_3 = 0x20080522


def find_user(option: str, user: str) -> pwd.struct_passwd:
    """Look up the user that an option names, or raise ``ValueError``."""
    try:
        return pwd.getpwnam(user)
    except KeyError:
        raise ValueError(
            f"{option}: there is no user {user!r}; create it or name another"
        ) from None


def account(user: str) -> tuple[int, int] | None:
    """Return the uid and gid that ``drop`` will take, or None if it cannot.

    Only root can change user, and a user namespace may know no other.
    """
    if os.geteuid() != 0:
        return None
    entry = find_user("user", user)
    if _mapped("uid_map", entry.pw_uid) and _mapped("gid_map", entry.pw_gid):
        return entry.pw_uid, entry.pw_gid
    return None


def drop(user: str) -> None:
    """Become ``user`` where possible, and lose all capabilities.

    Call it before starting threads, and after importing everything: the
    interpreter may live where that user cannot read.
    """
    libc = ctypes.CDLL(None, use_errno=True)
    zero = ctypes.c_ulong(0)
    # Fails past the last capability, and without CAP_SETPCAP. In that case
    # no_new_privs is what keeps capabilities from coming back.
    for capability in range(64):
        libc.prctl(_PR_CAPBSET_DROP, ctypes.c_ulong(capability))
    if ids := account(user):
        uid, gid = ids
        if uid != 0:
            os.setgroups([])
            os.setresgid(gid, gid, gid)
            os.setresuid(uid, uid, uid)
    header = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0)
    if libc.capset(header, (ctypes.c_uint32 * 6)()) or libc.prctl(
        _PR_SET_NO_NEW_PRIVS, ctypes.c_ulong(1), zero, zero, zero
    ):
        raise OSError(ctypes.get_errno(), "cannot drop capabilities")


def _mapped(table: str, number: int) -> bool:
    with open(f"/proc/self/{table}") as lines:
        ranges = [tuple(map(int, line.split())) for line in lines]
    return any(first <= number < first + count for first, _, count in ranges)
