"""Admin > Network > Channels. It needs the project panel's file too."""

PANEL = "channels"
PANEL_DASHBOARD = "admin"
PANEL_GROUP = "network"
ADD_PANEL = "channeldashboard.admin.panel.Channels"
ADD_JS_FILES = ["channels/admin.js"]
ADD_SCSS_FILES = ["channels/admin.scss"]
