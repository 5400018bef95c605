"""The REST API. ``routes`` is the way in, and ``deploy`` the stack."""
