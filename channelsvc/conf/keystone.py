"""Options of the [keystone] group, for finding the projects that are deleted.

Only channelsvc-manage reads them. Without them it uses [neutron]'s account.
"""

from channelsvc.conf.neutron import client_options

OPTS = client_options("identity")
