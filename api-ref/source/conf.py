"""Sphinx settings of the API reference."""

import importlib.metadata
import pathlib
import sys

sys.path.insert(0, str(pathlib.Path(__file__).parent))

project = "Channel API"
extensions = ["openstackdocstheme", "os_api_ref", "operations"]
html_theme = "openstackdocs"
html_theme_options = {"sidebar_mode": "toc"}
openstackdocs_auto_name = False
# The theme would ask pbr, which makes a version up from the count of commits.
openstackdocs_auto_version = False
version = release = importlib.metadata.version("channelsvc")
