"""Operator services for VMs on isolated OpenStack networks."""

import sys


class _ChooseThreads:
    """An import hook that runs just before oslo.messaging is loaded.

    Importing oslo.messaging 17 loads oslo.service's default backend, eventlet,
    which need not be installed. Choosing another any sooner would load
    oslo.service into every process, the relay included.
    """

    @staticmethod
    def find_spec(name: str, path: object, target: object = None) -> None:
        if name == "oslo_messaging":
            from oslo_service import backend

            # This yields to a backend that the process has chosen.
            backend.register_backend_default_hook(
                lambda: backend.BackendType.THREADING
            )


sys.meta_path.insert(0, _ChooseThreads())
