"""A module for each resource. Each handler authorises, validates and acts."""
