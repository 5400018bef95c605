"""Sphinx settings of the API reference."""

import pathlib
import sys

sys.path.insert(0, str(pathlib.Path(__file__).parent))

project = "Channel API"
extensions = ["openstackdocstheme", "os_api_ref", "operations"]
html_theme = "openstackdocs"
html_theme_options = {"sidebar_mode": "toc"}
openstackdocs_auto_name = False
