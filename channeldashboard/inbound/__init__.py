"""Inbound channels: who may call, their targets, and the ingress rule."""
