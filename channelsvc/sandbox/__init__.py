"""A sealed world of tenant networks, for the demo and for the tests."""
