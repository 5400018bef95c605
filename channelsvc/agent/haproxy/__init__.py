"""HTTP channels, served by one HAProxy for the whole host.

``config.render`` is a pure function from channels to files. ``driver`` puts
those files in place and talks to the running process.
"""
