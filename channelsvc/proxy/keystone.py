"""Asking Keystone whose a token or an application credential is."""

import datetime
import logging
from typing import NamedTuple

from keystoneauth1 import exceptions, loading, session
from keystoneauth1.identity import v3
from oslo_config import cfg
from oslo_context import context
import webob

from channelsvc.api.middleware import auth, environ
from channelsvc.proxy import refusals
from channelsvc.proxy.request import Credential

LOG = logging.getLogger(__name__)

#: What an application credential's access rules must allow, if it has any.
ACCESS_RULE = "POST", "/proxy"


class Identity(NamedTuple):
    user: context.RequestContext
    #: When the token expires, as Unix time.
    expires_at: float


class Keystone:
    """Validates tokens as the API does, with ``[keystone_authtoken]``."""

    def __init__(self, conf: cfg.ConfigOpts) -> None:
        # A second cache would add its time to that of the proxy's own.
        self._validate = auth.keystone(
            webob.Response(), conf, token_cache_time="-1", memcached_servers=""
        )
        options = conf.keystone_authtoken
        plugin = loading.load_auth_from_conf_options(
            conf, "keystone_authtoken"
        )
        url = getattr(plugin, "auth_url", options.www_authenticate_uri) or ""
        self._url = url.rstrip("/").removesuffix("/v3") + "/v3"
        self._session = session.Session(
            verify=not options.insecure and (options.cafile or True),
            cert=(options.certfile, options.keyfile)
            if options.certfile and options.keyfile
            else options.certfile,
            timeout=options.http_connect_timeout,
        )

    def identify(self, credential: Credential) -> Identity | None:
        """Return None for a bad credential. This blocks.

        :raises refusals.Refusal: if Keystone cannot say.
        """
        token = credential.secret
        if credential.user is not None:
            token = self._log_in(credential.user, credential.secret)
        if not (token and token.isascii() and token.isprintable()):
            return None
        user = context.RequestContext(overwrite=False)
        method, path = ACCESS_RULE
        request = webob.Request.blank(
            path, method=method, headers={"X-Auth-Token": token}
        )
        request.environ[environ.CALLER] = user
        status = request.get_response(self._validate).status_int
        if status >= 500:
            raise refusals.unavailable("Keystone")
        if status != 200:
            return None
        expiry = request.environ["keystone.token_info"]["token"]["expires_at"]
        return Identity(
            user, datetime.datetime.fromisoformat(expiry).timestamp()
        )

    def _log_in(self, credential_id: str, secret: str) -> str:
        """Return a token, or nothing if Keystone refuses the credential."""
        if not credential_id:
            return ""
        plugin = v3.ApplicationCredential(
            self._url,
            application_credential_id=credential_id,
            application_credential_secret=secret,
            include_catalog=False,
        )
        try:
            return plugin.get_token(self._session) or ""
        except (
            exceptions.BadRequest,
            exceptions.Unauthorized,
            exceptions.Forbidden,
            exceptions.NotFound,
        ):
            return ""
        except exceptions.ClientException as error:
            LOG.warning("Keystone did not check a credential: %s", error)
            raise refusals.unavailable("Keystone") from None
