---
features:
  - |
    A rejection can carry a ``reason``, which the tenant sees. Approving and
    rejecting take the binding's ``revision``, so that a decision made on an old
    view overrides nobody's.
  - |
    A binding's ``mode`` can be switched, even under a mandatory rule. A rule
    with ``mode: auto`` uses port mode where the link-local address cannot work.
  - |
    ``/v1/opt_outs`` and ``openstack channel optout`` list and undo opt-outs.
  - |
    A project sees the channels that are open to its servers on another
    project's network, and can diagnose those servers.
  - |
    In microversion 1.1, lists take ``search`` and sort names without regard to
    case. A diagnosis has a ``summary``, and offers only commands that the
    caller may run. A rejected binding has no endpoints.
  - |
    In Horizon, each channel has an admin's page with its settings, shares,
    rules, opt-outs, and bindings with their health.
  - |
    Horizon's tables filter and sort over all pages, mark what rules bind, and
    let a tenant switch a binding's mode. Diagnose starts with a guest.
upgrade:
  - |
    Copy the panels' ``enabled`` files into Horizon again, and rebuild its static
    files: the admin's panel has scripts and styles of its own.
  - |
    New ports of bindings in port mode belong to the network's project, and use
    its port quota, so that Horizon lists them. All are named for their channel.
    A conductor of release 0.1.0 does not delete such a port with its binding;
    the next upgraded one to lead does.
  - |
    Controllers of release 0.1.0 cannot read a rejection that has a reason, or a
    rule with ``mode: auto``. Use those once all controllers are upgraded.
fixes:
  - |
    Horizon could bind another network or channel than the one chosen: when two
    users had a network's Channels tab open, or after a change of mode in the
    dialog. Check the bindings that were made with it.
  - |
    Horizon's channel form no longer drops TLS and health check fields, or shows
    TLS as on for a channel without it. An empty "Casts to Guests" allows none,
    not all. Check the HTTP and RPC channels that were made or edited with it.
  - |
    Making a private channel shared no longer gives access back to the projects
    that it was once shared with, except at microversion 1.0.
  - |
    Port mode refuses an address that is in use, or is a subnet's gateway,
    network or broadcast address.
  - |
    A binding has no IPv4 endpoint on a network where only IPv6 can work.
