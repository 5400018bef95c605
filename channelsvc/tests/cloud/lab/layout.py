"""Where things are inside the cloud. The files in etc/ rely on the same."""

import pathlib

SOURCE = pathlib.Path(__file__).parent
CHECKOUT = SOURCE.parents[3]
GUIDE_FILES = CHECKOUT / "doc/source/install/files"

STATE = pathlib.Path("/run/cloud")
"""The state directory, mounted here so that socket paths stay short."""
ETC = STATE / "etc"
LOG = STATE / "log"
BIN = STATE / "venv/bin"
"""The programs of Keystone, Neutron, Nova and Placement."""
SERVICE_BIN = STATE / "service-venv/bin"
HORIZON_BIN = STATE / "horizon-venv/bin"
COMMANDS = STATE / "commands"
"""Links to ``openstack`` and the service's commands, first in PATH."""

CONTROLLER_ADDRESS = "192.0.2.1"
BACKEND_ADDRESS = "192.0.2.10"
KEYSTONE_URL = "http://controller:5000/v3"
REGION = "RegionOne"
