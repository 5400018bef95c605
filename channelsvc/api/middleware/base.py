"""The base class of the API's own middleware."""

import abc
from collections.abc import Iterable
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

import webob


class Middleware(abc.ABC):
    def __init__(self, application: WSGIApplication) -> None:
        self.application = application

    def __call__(
        self, environ: WSGIEnvironment, start_response: StartResponse
    ) -> Iterable[bytes]:
        return self.handle(webob.Request(environ))(environ, start_response)

    @abc.abstractmethod
    def handle(self, request: webob.Request) -> webob.Response:
        """Answer a request, as a rule by asking ``self.application``."""
