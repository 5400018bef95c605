"""The host agent: it turns plans into listeners, and reads no guest's bytes.

``doc/source/contributor/agent.rst`` follows a change through these modules.
"""
