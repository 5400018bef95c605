"""The processes that carry traffic, each for its share of the networks."""
