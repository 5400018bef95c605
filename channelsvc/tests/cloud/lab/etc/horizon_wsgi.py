"""Horizon, with the static files that a web server would serve."""

from django.contrib.staticfiles.handlers import StaticFilesHandler
from openstack_dashboard import wsgi

application = StaticFilesHandler(wsgi.application)
