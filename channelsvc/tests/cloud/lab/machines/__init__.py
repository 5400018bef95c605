"""The cloud's namespaces, its two hosts and their switches."""
