---
features:
  - |
    The presets ``octavia-amphora``, ``ironic-agent`` and ``ironic-images`` are
    new. With ``octavia-heartbeat`` and ``ironic-inspection``, they let Octavia
    and Ironic run with no network between their controllers and their guests.
    The first two are inbound, and need microversion 1.1.
