"""The options that every module has, as those of openstack.cloud do."""


class ModuleDocFragment:
    DOCUMENTATION = """
author: Channels for OpenStack contributors
requirements:
  - Python 3.11 or newer, with channelclient
notes:
  - With neither I(cloud) nor I(auth), the C(OS_*) variables are used.
  - Every module but M(channelsvc.cloud.info) needs microversion 1.2.
options:
  cloud:
    description:
      - The name of a cloud in C(clouds.yaml), or all of its settings.
      - Settings exclude the other options that say how to connect.
    type: raw
  auth:
    description: What the auth plugin takes, such as C(auth_url).
    type: dict
  auth_type:
    description: The auth plugin; by default, C(password).
    type: str
  region_name:
    description: The region.
    type: str
  interface:
    description: Which endpoint to use; by default, the cloud's or C(public).
    type: str
    choices: [public, internal, admin]
    aliases: [endpoint_type]
  validate_certs:
    description: Verify servers' certificates, as by default.
    type: bool
    aliases: [verify]
  ca_cert:
    description: The file of CA certificates to trust.
    type: str
    aliases: [cacert]
  client_cert:
    description: The file of a client certificate.
    type: str
    aliases: [cert]
  client_key:
    description: The file of that certificate's key.
    type: str
    aliases: [key]
  api_timeout:
    description: Seconds to wait for one answer; by default, 60.
    type: int
  wait:
    description: Wait for a binding to be served, or for it and its port to go.
    type: bool
    default: true
  timeout:
    description: Seconds to wait for that.
    type: int
    default: 180
  sdk_log_path:
    description: A file for openstacksdk's log.
    type: str
  sdk_log_level:
    description: How much goes there.
    type: str
    choices: [INFO, DEBUG]
    default: INFO
"""
