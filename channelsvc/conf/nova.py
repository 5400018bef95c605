"""Options of the [nova] group. Without them, no instance id is asserted."""

from channelsvc.conf.neutron import client_options

OPTS = client_options("compute")
