"""The whole service in one process, for one host."""
