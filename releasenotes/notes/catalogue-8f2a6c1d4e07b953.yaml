---
features:
  - |
    Guests list the channels that are open to them at
    ``http://169.254.169.254:9797/channels``, and get lines for ``/etc/hosts``
    at ``/hosts``.
upgrade:
  - |
    The catalogue shows a channel's name and description to every guest that
    the channel admits, and takes one more listener for each link-local
    address of a network. ``[agent] catalogue = false`` turns it off.
