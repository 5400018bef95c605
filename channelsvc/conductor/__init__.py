"""Builds host plans, follows the inventory and places Neutron ports."""
