---
features:
  - |
    openstacksdk gets ``conn.channel`` from the vendor hook
    ``channelclient.sdk:register``.
  - |
    ``channelheat`` gives Heat the resource types ``OS::Channel::Channel`` and
    ``OS::Channel::Binding``.
