---
features:
  - |
    ``openstack channel create NAME --from-catalog`` offers the public
    endpoints in Keystone's catalog under their real names.
