"""Authentication. Identity comes from the token, never from other headers."""

import functools
import hashlib
import hmac
import importlib.util
import threading
from wsgiref.types import WSGIApplication

from oslo_config import cfg
from pydantic import Field
import webob
from webob.dec import wsgify
import webob.exc

from channelsvc import yamlfile
from channelsvc.api import routes
from channelsvc.api.middleware import environ
from channelsvc.model import text
from channelsvc.model.base import Model

_KEYSTONE_TIMEOUT = 10


class User(Model):
    user_id: text.Name
    project_id: text.ProjectId
    roles: list[text.Name] = Field(default=[])


class TokenFile(Model):
    tokens: dict[text.Name, User] = Field(default={}, repr=False)


def authenticated(
    app: WSGIApplication, conf: cfg.ConfigOpts, closed: threading.Event
) -> WSGIApplication:
    """Send all but the public routes through the configured strategy."""
    if conf.api.auth_strategy == "static":
        checked = _static_tokens(app, conf.api.token_file, closed)
    else:
        checked = keystone(app, conf)

    @wsgify
    def choose(request: webob.Request) -> webob.Response:
        found = routes.at(request.environ.get("PATH_INFO", "")).values()
        public = found and all(route.public for route in found)
        return request.get_response(app if public else checked)

    return choose


class StaticTokens:
    """The users of a token file, which is followed until ``closed``."""

    def __init__(self, path: str | None, closed: threading.Event) -> None:
        if not path:
            raise ValueError(
                "[api] token_file must be set when auth_strategy is static"
            )
        load = functools.partial(yamlfile.load, model=TokenFile, secret=True)
        self._file = yamlfile.WatchedFile(path, load)
        self._file.follow(closed)

    def find(self, given: bytes) -> User | None:
        digest = hashlib.sha256(given).digest()
        # Compare every digest, so that timing reveals neither a token's length
        # nor its position in the file.
        matches = [
            user
            for token, user in self._file.current().tokens.items()
            if hmac.compare_digest(
                hashlib.sha256(token.encode()).digest(), digest
            )
        ]
        return matches[0] if matches else None


def _static_tokens(
    app: WSGIApplication, path: str | None, closed: threading.Event
) -> WSGIApplication:
    tokens = StaticTokens(path, closed)

    @wsgify
    def check(request: webob.Request) -> webob.Response:
        given = request.headers.get("X-Auth-Token", "").encode("latin-1")
        if (user := tokens.find(given)) is None:
            return webob.exc.HTTPUnauthorized(
                headers={"WWW-Authenticate": 'Token realm="channel"'}
            )
        caller = request.environ[environ.CALLER]
        for name, value in user:
            setattr(caller, name, value)
        return request.get_response(app)

    return check


@wsgify.middleware
def _as_keystone_user(
    request: webob.Request, app: WSGIApplication
) -> webob.Response:
    user = request.environ["keystone.token_auth"].user
    caller = request.environ[environ.CALLER]
    caller.user_id = user.user_id
    caller.user_domain_id = user.user_domain_id
    caller.project_id = user.project_id
    caller.project_domain_id = user.project_domain_id
    caller.domain_id = user.domain_id
    caller.system_scope = "all" if user.system_scoped else None
    # Keystone leaves it out unless it has been given an admin project.
    token = request.environ["keystone.token_info"]["token"]
    caller.is_admin_project = token.get("is_admin_project", True)
    caller.roles = user.role_names
    return request.get_response(app)


def keystone(
    app: WSGIApplication, conf: cfg.ConfigOpts, **overrides: str
) -> WSGIApplication:
    """Validate ``X-Auth-Token``, and fill in the request's caller."""
    # Imported here to spare static authentication half a second.
    from keystonemiddleware import auth_token

    for group, options in auth_token.list_opts():
        conf.register_opts(options, group)
    for name, value in {
        "http_connect_timeout": _KEYSTONE_TIMEOUT,
        "http_request_max_retries": 1,
        "service_type": "channel",
    }.items():
        conf.set_default(name, value, "keystone_authtoken")
    _require_cache_client(conf.keystone_authtoken)
    checked: WSGIApplication = auth_token.AuthProtocol(
        _as_keystone_user(app),
        {
            "oslo_config_config": conf,
            "delay_auth_decision": False,
            **overrides,
        },
    )
    return checked


def _require_cache_client(options: cfg.ConfigOpts.GroupAttr) -> None:
    """The library would import it, and fail, only at the first request."""
    for name in "memcache_tls_enabled", "memcache_sasl_enabled":
        if options[name] and not importlib.util.find_spec("bmemcached"):
            raise ValueError(
                f"[keystone_authtoken] {name} needs the Python package "
                "python-binary-memcached; install it"
            )
