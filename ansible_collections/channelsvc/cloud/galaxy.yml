namespace: channelsvc
name: cloud
version: 0.2.0-dev0
description: Manage the channels, bindings, rules and quotas of Channels for OpenStack
readme: README.md
authors: [Channels for OpenStack contributors]
license: [Apache-2.0]
tags: [cloud, openstack]
