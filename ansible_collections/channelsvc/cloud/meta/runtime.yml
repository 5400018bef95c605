requires_ansible: ">=2.14.0"
action_groups:
  channels: [binding, channel, info, quota, rule, share]
