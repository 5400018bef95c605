"""Running the sandbox so that nothing of it can outlive it."""

from collections.abc import Callable
import ctypes
import os
import signal
import subprocess
import sys
import traceback
from typing import NoReturn

from channelsvc.host import netns
from channelsvc.sandbox import seal

_PR_SET_PDEATHSIG = 1


def run(work: Callable[[], int]) -> int:
    """Run ``work`` sealed, in a PID namespace, and return its exit status.

    The relay and HAProxy are built to survive whoever started them. Here
    the kernel ends them with the namespace, even after ``kill -9``, and the
    networks and files go with the last process.
    """
    seal.seal_afresh()
    netns.unshare(netns.CLONE_NEWPID)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    return _in_child(lambda: _init(work))


def die_with_parent() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def _init(work: Callable[[], int]) -> int:
    die_with_parent()
    if subprocess.call(["mount", "-t", "proc", "proc", "/proc"]):
        print(
            "Cannot mount /proc in the sandbox: run as root", file=sys.stderr
        )
        return 1

    def interruptible() -> int:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        return work()

    return _in_child(interruptible)


def _in_child(work: Callable[[], int]) -> int:
    """Run ``work`` in a child, reaping any orphans; return its status."""
    sys.stdout.flush()
    child = os.fork() or exit_after(work)
    while True:
        pid, status = os.wait()
        if pid == child:
            code = os.waitstatus_to_exitcode(status)
            return code if code >= 0 else 128 - code


def exit_after(work: Callable[[], int]) -> NoReturn:
    """End a forked child with the status of ``work``."""
    status = 1
    try:
        status = work()
        sys.stdout.flush()
    except KeyboardInterrupt:
        status = 128 + signal.SIGINT
    except BrokenPipeError:
        status = 128 + signal.SIGPIPE
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)
