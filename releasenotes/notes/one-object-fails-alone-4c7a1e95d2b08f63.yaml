---
upgrade:
  - |
    The conductor now deletes the bindings of deleted servers, those deleted
    before the upgrade included. One that Nova does not list as ``DELETED``
    must first be missing for 24 hours. With a static inventory, a server is
    deleted when its last port leaves the file.
  - |
    An API of release 0.1.0 shows ``BUILD`` for a channel whose name,
    description, tags, visibility or approval a newer API has edited, until
    its networks next change. Traffic is not affected.
fixes:
  - |
    One stored channel, binding, rule, quota, network or report that the
    running release could not read made whole lists and whole hosts' plans
    fail. Now only that object is affected. Hosts stop serving it, and a
    channel, binding or rule shows the reason in the field ``unreadable``. It
    can be deleted, and editing it gets 409 ``channel.unreadable``.
  - |
    A channel whose secrets cannot be decrypted stopped every plan that held
    it, and so other channels' revocations. Now it alone is closed, and its
    bindings show ``ERROR``. It no longer fails the list of channels or
    ``keys reencrypt``.
  - |
    A network that cannot be read from Neutron or stored no longer stops the
    rest of its batch, and its ``ACTIVE`` bindings become ``DEGRADED``. Nor
    does one server that Nova fails on, or one port that Neutron fails on,
    hold up others.
  - |
    A slow read of the inventory no longer brings a deleted network back.
  - |
    Plans and the work of building them no longer grow with the square of the
    number of ports that have wide address pairs or no port security. Where
    wide pairs cover a port's address with more than 16 MACs, a neighbour that
    borrows that address may now be an unknown caller. Changing a rule visits
    only the networks that it matches.
  - |
    Editing a channel's name, description, tags, visibility or approval, or
    making a rule mandatory, no longer sends its bindings back to ``BUILD``.
