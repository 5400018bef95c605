"""Project > Network > Channels, and what both panels need."""

PANEL = "channels"
PANEL_DASHBOARD = "project"
PANEL_GROUP = "network"
ADD_PANEL = "channeldashboard.project.panel.Channels"

ADD_INSTALLED_APPS = ["channeldashboard"]
ADD_JS_FILES = ["channels/channels.js"]
ADD_SCSS_FILES = ["channels/channels.scss"]
EXTRA_TABS = {
    "openstack_dashboard.dashboards.project.networks.tabs.NetworkDetailsTabs": (  # noqa: E501
        "channeldashboard.project.tabs.NetworkTab",
    ),
}
