"""Measures work by counting it, since time depends on the machine."""

import cProfile


def calls(function):
    """Return how many calls a function makes, in this thread."""
    profile = cProfile.Profile()
    profile.runcall(function)
    return sum(entry.callcount for entry in profile.getstats())
