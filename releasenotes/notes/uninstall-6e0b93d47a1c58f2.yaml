---
features:
  - |
    Two commands remove what the service has made. ``channelsvc-manage ports
    delete`` deletes its Neutron ports. ``channelsvc-agent --clean-up`` removes
    a host's routes, namespaces, Open vSwitch ports, virtio-serial ports and
    saved plan. Both take ``--dry-run``. The manual has new pages on
    uninstalling, on backup and restore, and on containers and SELinux.
