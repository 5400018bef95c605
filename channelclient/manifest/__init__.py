"""A deployment as one YAML file, called a manifest.

``export.export`` writes one. ``source.load`` reads one, and ``apply.plan``
finds and checks the changes that make a service agree with it.
"""
