"""A module for each resource. A handler authorises, checks, then acts."""
