"""The routes that need no token: versions, health and the OpenAPI document."""

from channelsvc import stuck_threads
from channelsvc.api.context.request_context import RequestContext
from channelsvc.api.schema import microversions, openapi, views
from channelsvc.api.schema.route import Reply
from channelsvc.db.tables import intent


def versions(context: RequestContext) -> Reply:
    """List the API's major versions."""
    return Reply(views.Versions(versions=[_version(context)]))


def version(context: RequestContext) -> Reply:
    """Show version 1 and its range of microversions."""
    return Reply(_version(context))


def health(context: RequestContext) -> Reply:
    """Check that this API process can reach its database and the broker."""
    with context.reading() as connection:
        connection.execute(intent.intent_lock.select().limit(1)).all()
    # Still 200 without the broker: a load balancer would else take out every
    # API at once, though reads and most writes work.
    bus = context.resources.bus_health.current()
    return Reply(
        views.Health(
            status="DEGRADED" if bus.cause or stuck_threads.count() else "OK",
            broker=bus.broker,
            conductor=bus.conductor,
        )
    )


def description(context: RequestContext) -> Reply:
    """Get the OpenAPI 3.1 document."""
    servers = [{"url": context.request.application_url}]
    document = openapi.document(context.routes, context.version)
    return Reply(document | {"servers": servers})


def _version(context: RequestContext) -> views.Version:
    root = f"{context.request.application_url}/v1/"
    return views.Version(
        id="v1.0",
        status="CURRENT",
        min_version=microversions.VERSIONS[0],
        max_version=microversions.VERSIONS[-1],
        links=[
            views.Link(rel="self", href=root),
            views.Link(rel="describedby", href=f"{root}openapi.json"),
        ],
        proxy_url=_proxy_url(context),
    )


def _proxy_url(context: RequestContext) -> str:
    options = context.resources.conf.proxy
    if options.public_url:
        return str(options.public_url)
    host = options.host
    if host in ("0.0.0.0", "::"):
        host = context.request.domain.strip("[]")
    scheme = "https" if options.cert_file else "http"
    return f"{scheme}://{f'[{host}]' if ':' in host else host}:{options.port}"
