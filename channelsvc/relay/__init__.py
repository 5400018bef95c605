"""The data plane. It imports nothing but the standard library.

``doc/source/contributor/relay.rst`` follows a packet through these modules.
"""
