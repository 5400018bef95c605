"""The HTTP proxy that decides who may dial which guest, and carries the bytes.

One thread serves every socket with asyncio. Whatever may block, which is
Keystone, SQL and the bus, runs in :mod:`.workers`.
"""
