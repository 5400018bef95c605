"""The pecan application: finds a request's route, and calls its handler."""

from collections.abc import Callable, Sequence
from typing import Any
import urllib.parse
from wsgiref.types import WSGIApplication

import pecan
from pecan import hooks
import pydantic
import pydantic_core
import webob
import webob.exc

from channelsvc.api import routes
from channelsvc.api.context.request_context import RequestContext
from channelsvc.api.context.resources import Resources
from channelsvc.api.middleware import environ
from channelsvc.api.schema import microversions, paging, payload
from channelsvc.api.schema.route import PARAMETERS, Reply, Route
from channelsvc.model import base, errors
from channelsvc.model.base import quote
from channelsvc.policies.access import Access

_JSON_TYPES = ("application/json", "application/merge-patch+json", "")


def application(resources: Resources) -> WSGIApplication:
    app: WSGIApplication = pecan.Pecan(
        _Root(resources),
        hooks=[_Arguments()],
        guess_content_type_from_ext=False,
        use_context_locals=False,
    )
    return app


class _Arguments(hooks.PecanHook):
    """Finds the route and checks its input, before pecan parses it."""

    def on_route(self, state: Any) -> None:
        request = state.request
        version = request.environ[environ.MICROVERSION]
        route = _route(request, version)
        arguments: dict[str, Any] = _path(route, request)
        query = _query(route.query or paging.Query, request, version)
        if route.query:
            arguments["query"] = query
        if (
            route.request
            and route.request.optional
            and (version == "1.0" or not request.body)
        ):
            arguments["body"] = {}
        elif route.request:
            if request.content_type.lower() not in _JSON_TYPES:
                raise errors.NotJson(
                    f"the body is {quote(request.content_type)}; send it "
                    "with Content-Type: application/json"
                )
            arguments["body"] = payload.read(request.body, route.request.key)
            microversions.check_request(
                route.request.model, arguments["body"], version
            )
        request.context = {"route": route, "arguments": arguments}
        # Left alone, pecan would parse the body again and negotiate a type.
        request.environ.pop("CONTENT_TYPE", None)
        request.body = b""
        request.pecan["content_type"] = "application/json"


class _Root:
    def __init__(self, resources: Resources) -> None:
        self._resources = resources

    @pecan.expose()  # type: ignore[untyped-decorator]
    def _route(
        self, remainder: Sequence[str], request: webob.Request
    ) -> tuple[Callable[..., webob.Response], list[str]]:
        return self._handle, []

    @pecan.expose(content_type="application/json")  # type: ignore[untyped-decorator]
    def _handle(self, request: Any, response: Any) -> webob.Response:
        route = request.context["route"]
        version = request.environ[environ.MICROVERSION]
        shared = self._resources
        access = Access(shared.policy, request.environ[environ.CALLER])
        context = RequestContext(
            shared, request, access, version, routes.ROUTES
        )
        reply = route.handler(context, **request.context["arguments"])
        return _render(route, request, reply or Reply(), version)


def _route(request: webob.Request, version: str) -> Route:
    path = request.path_info
    methods = {
        method: route
        for method, route in routes.at(path).items()
        if not microversions.is_newer(route.since, version)
    }
    if not methods:
        raise errors.NotFound(
            f"there is nothing at {quote(path)}; /v1/openapi.json lists the "
            "paths"
        )
    if "GET" in methods:
        methods["HEAD"] = methods["GET"]
    if request.method not in methods:
        allowed = ", ".join(sorted(methods))
        raise webob.exc.HTTPMethodNotAllowed(
            f"{quote(request.method)} does not apply here; use {allowed}",
            headers={"Allow": allowed},
        )
    return methods[request.method]


def _path(route: Route, request: webob.Request) -> dict[str, str]:
    checked = {}
    for name, value in (route.match(request.path_info) or {}).items():
        try:
            checked[name] = PARAMETERS[name].validate_python(value)
        except pydantic.ValidationError as error:
            # Clients try a name as an id, and need a 404 to search by name.
            chosen = route.method == "PUT" and name in ("project_id", "tag")
            kind = errors.Invalid if chosen else errors.NotFound
            raise kind(f"{name}: {base.explain(error)[0][1]}") from None
    return checked


def _query(
    model: type[paging.Query], request: webob.Request, version: str
) -> paging.Query:
    microversions.check_request(model, dict(request.GET), version)
    names = [field.alias or name for name, field in model.model_fields.items()]
    known = microversions.downgrade(model, dict.fromkeys(names), version)
    values = {}
    for name, value in request.GET.items():
        if name not in known:
            raise errors.Invalid(
                f"{quote(name)} is not a query parameter here; there are: "
                + (", ".join(known) or "none")
            )
        if name in values:
            raise errors.Invalid(f"{name}: is given twice")
        values[name] = value
    try:
        return model.model_validate(values, context=version)
    except pydantic.ValidationError as error:
        raise payload.invalid(error) from None


def _render(
    route: Route, request: webob.Request, reply: Reply, version: str
) -> webob.Response:
    body = route.response
    if body is None:
        empty = webob.Response(status=route.status)
        if reply.successor:
            empty.location = request.application_url + reply.successor
        return empty
    if isinstance(reply.value, list):
        items = [microversions.render(each, version) for each in reply.value]
        links = _links(request, reply.marker)
        document: object = {body.key: items, f"{body.key}_links": links}
    else:
        item = microversions.render(reply.value, version)
        document = {body.key: item} if body.key else item
    response = webob.Response(
        pydantic_core.to_json(document),
        status=route.status,
        content_type="application/json",
        cache_control="no-store",
    )
    response.etag = reply.etag
    if route.status == 201:
        created = getattr(reply.value, "id")  # noqa: B009
        response.location = f"{request.path_url.rstrip('/')}/{created}"
    return response


def _links(request: webob.Request, marker: str | None) -> list[dict[str, str]]:
    if marker is None:
        return []
    query = urllib.parse.urlencode({**request.GET, "marker": marker})
    return [{"rel": "next", "href": f"{request.path_url}?{query}"}]
