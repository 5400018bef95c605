---
features:
  - |
    openstacksdk gets ``conn.channel`` from the vendor hook
    ``channelclient.sdk:register``.
  - |
    The ``channelsvc.cloud`` Ansible collection has modules for channels,
    shares, bindings, rules and quotas, with check mode and diff.
  - |
    ``channelheat`` gives Heat the resource types ``OS::Channel::Channel`` and
    ``OS::Channel::Binding``.
