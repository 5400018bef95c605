"""What each release stored, sent and named; see compatibility.rst."""
