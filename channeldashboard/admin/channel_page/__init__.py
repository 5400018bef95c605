"""The page of one channel."""
