"""Sphinx settings of the manual."""

import importlib.metadata

project = "Channels for OpenStack"
extensions = [
    "cliff.sphinxext",
    "openstackdocstheme",
    "oslo_config.sphinxext",
    "oslo_policy.sphinxext",
    "sphinx.ext.autodoc",
]
html_theme = "openstackdocs"
openstackdocs_auto_name = False
# The theme would ask pbr, which makes a version up from the count of commits.
openstackdocs_auto_version = False
version = release = importlib.metadata.version("channelsvc")
autoprogram_cliff_application = "openstack"
autoprogram_cliff_ignored = [
    "--help",
    "--format",
    "--column",
    "--max-width",
    "--fit-width",
    "--print-empty",
    "--prefix",
    "--noindent",
    "--quote",
    "--variable",
    "--sort-column",
    "--sort-ascending",
    "--sort-descending",
]
