"""What a handler works with: the caller's rights and shared resources."""
