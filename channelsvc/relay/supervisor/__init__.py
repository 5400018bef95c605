"""The relay's first process: it keeps the state and runs the workers."""
