"""The host agent, which turns plans into listeners. It reads no guest data.

``doc/source/contributor/agent.rst`` follows a change through these modules.
"""
