"""Sphinx settings of the manual."""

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
