"""The URLs in answers, however a proxy or a WSGI server names the prefix."""

import webob

from channelsvc.api import deploy
from channelsvc.tests import api

ROOT = "http://cloud.example/channel"
#: SCRIPT_NAME, X-Forwarded-Prefix, and the URL that the API then has.
MOUNTS = [
    ("/channel", "", ROOT),
    ("/channel/", "", ROOT),  # As Apache's mod_proxy_uwsgi gives the root.
    ("", "/channel/", ROOT),
    ("/", "/channel", ROOT),
    ("/api/", "/channel/", f"{ROOT}/api"),
    ("/", "", "http://cloud.example"),
    ("", "/", "http://cloud.example"),
]


class LinkTest(api.ApiTestCase):
    CONFIG = "[oslo_middleware]\nenable_proxy_headers_parsing = true\n"

    def test_no_url_has_a_double_slash(self):
        application = deploy.application(self.api.resources)

        def ask(mount, path, **more):
            request = webob.Request.blank(path, **more)
            request.host, request.script_name = "cloud.example", mount[0]
            request.headers["X-Forwarded-Prefix"] = mount[1]
            request.headers["X-Auth-Token"] = "admin"
            return request.get_response(application)

        self.channel()
        for *mount, root in MOUNTS:
            (version,) = ask(mount, "/").json["versions"]
            self.assertEqual(
                [f"{root}/v1/", f"{root}/v1/openapi.json"],
                [link["href"] for link in version["links"]],
            )
            described = ask(mount, "/v1/openapi.json").json
            self.assertEqual([{"url": root}], described["servers"])
            body = api.channel_body()
            made = ask(mount, "/v1/channels", method="POST", json=body)
            self.assertEqual(
                f"{root}/v1/channels/{made.json['channel']['id']}",
                made.location,
            )
            page = ask(mount, "/v1/channels?limit=1").json
            (link,) = page["channels_links"]
            self.assertEqual(f"{root}/v1/channels", link["href"].split("?")[0])
