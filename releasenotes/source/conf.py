"""Sphinx settings of the release notes."""

project = "Channels for OpenStack release notes"
extensions = ["openstackdocstheme", "reno.sphinxext"]
html_theme = "openstackdocs"
openstackdocs_auto_name = False
