"""Runs a module under Ansible: its arguments, connection and failures."""

from collections.abc import Callable, Mapping
import json
import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .task import Result, Task

#: The options that openstacksdk takes, each with its name there.
_SETTINGS = {
    "auth": "auth",
    "auth_type": "auth_type",
    "region_name": "region_name",
    "interface": "interface",
    "validate_certs": "verify",
    "ca_cert": "cacert",
    "client_cert": "cert",
    "client_key": "key",
    "api_timeout": "api_timeout",
}
_CREDENTIALS = ("password", "secret", "token", "passcode")


def run(
    documentation: str, act: Callable[["Task"], "Result"], **rules: Any
) -> None:
    """Do a task, tell Ansible what came of it, and exit.

    :param rules: more for ``AnsibleModule``, such as ``required_one_of``.
    """
    # Imported here, so that a missing library is reported as one.
    from ansible.module_utils.basic import AnsibleModule, missing_required_lib

    try:
        import openstack

        from . import arguments, task
    except ImportError as error:
        message = f"{missing_required_lib('channelclient')} ({error})"
        print(json.dumps({"failed": True, "msg": message}))
        sys.exit(1)

    module = AnsibleModule(
        arguments.spec(documentation), supports_check_mode=True, **rules
    )
    params = module.params
    settings = {
        theirs: params[ours]
        for ours, theirs in _SETTINGS.items()
        if params[ours] is not None
    }
    if isinstance(cloud := params["cloud"], dict):
        module.no_log_values.update(_credentials(cloud))
        if settings:
            clash = ", ".join(x for x in _SETTINGS if params[x] is not None)
            module.fail_json(msg=f"cloud is a mapping, so put {clash} in it")
        settings = cloud
    else:
        settings["cloud"] = cloud
    if params["sdk_log_path"]:
        openstack.enable_logging(
            debug=params["sdk_log_level"] == "DEBUG",
            path=params["sdk_log_path"],
        )
    work = None
    try:
        conn = openstack.connect(**settings)
        work = task.Task(params, conn, module.check_mode, module.warn)
        result = work.do(act)
    except task.FAILURES as error:
        module.fail_json(msg=str(error), changed=bool(work and work.changed))
    if not module._diff:
        result.pop("diff", None)
    module.exit_json(**result)


def _credentials(settings: Mapping[str, Any]) -> set[str]:
    found = set()
    for name, value in settings.items():
        if isinstance(value, dict):
            found |= _credentials(value)
        elif value and name.endswith(_CREDENTIALS):
            found.add(str(value))
    return found
