---
features:
  - |
    OpenStack 2026.1 and newer is supported. Every version floor now fits that
    release's upper constraints, and ``constraints-2026.1.txt`` is a lock that
    was resolved under them.
  - |
    ``channelclient/`` and ``channeldashboard/`` can be installed on their own,
    and bring no server library. Installing them beside 2026.1's
    python-openstackclient and Horizon changes no package that is there.
fixes:
  - |
    A second ``pip install`` from one checkout no longer brings back deleted
    files from ``build/``.
