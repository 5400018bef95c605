"""Diagnosis: ``gathering`` finds the facts, and ``hops`` check them."""
