"""Operator services for VMs on isolated OpenStack networks."""

import contextlib

# Importing oslo.messaging 17 loads oslo.service's default backend, eventlet,
# which need not be installed. A hook loads nothing itself, and yields to a
# backend that the process has chosen. The relay imports without the library.
with contextlib.suppress(ModuleNotFoundError):
    from oslo_service import backend

    backend.register_backend_default_hook(
        lambda: backend.BackendType.THREADING
    )
