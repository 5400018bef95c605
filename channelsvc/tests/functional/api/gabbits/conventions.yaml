defaults:
  request_headers: {x-auth-token: admin}

tests:
- name: versions need no token
  GET: /
  request_headers: {x-auth-token: ""}
  response_json_paths:
    $.versions[0].id: v1.0
    $.versions[0].max_version: "1.2"
    $.versions[0].links[0].href: $SCHEME://$NETLOC/v1/

- name: the version link leads somewhere
  GET: $RESPONSE['$.versions[0].links[0].href']
  request_headers: {x-auth-token: ""}
  response_json_paths: {$.version.status: CURRENT}

- name: health needs no token
  GET: /healthcheck
  request_headers: {x-auth-token: ""}

- name: a wrong token
  GET: /v1/channels
  request_headers: {x-auth-token: admin2, accept: text/html}
  status: 401
  response_headers:
    content-type: application/json
    www-authenticate: /Token/
    openstack-api-version: channel 1.0
  response_json_paths:
    $.errors[0].code: channel.unauthenticated
    $.errors[0].status: 401
    $.errors[0].title: Unauthorized

- name: identity headers are no token
  GET: /v1/agents
  request_headers:
    x-auth-token: ""
    x-identity-status: Confirmed
    x-roles: admin
  status: 401

- name: identity headers add nothing to a token
  GET: /v1/agents
  request_headers: {x-auth-token: alice, x-roles: admin, x-project-id: admin}
  status: 403

- name: the latest microversion
  GET: /v1/channels
  request_headers: {openstack-api-version: "compute 2.1, channel latest"}
  response_headers:
    openstack-api-version: channel 1.2
    vary: /OpenStack-API-Version/
    x-openstack-request-id: /^req-/

- name: a future microversion
  GET: /v1/channels
  request_headers: {openstack-api-version: channel 1.99}
  status: 406
  response_json_paths: {"$.errors[0].code": channel.unknown_version}

- name: a malformed microversion
  GET: /v1/channels
  request_headers: {openstack-api-version: channel one}
  status: 400

- name: an unknown path
  GET: /v1/channels.json
  status: 404
  response_json_paths: {"$.errors[0].request_id": /^req-/}

- name: a method that does not apply
  DELETE: /v1/channels
  status: 405
  response_headers: {allow: "GET, HEAD, POST"}

- name: no method override
  POST: /v1/channels?_method=delete
  status: 400
  response_strings: ["'_method' is not a query parameter"]

- name: head
  HEAD: /v1/channels/

- name: a form is not json
  POST: /v1/channels
  request_headers: {content-type: application/x-www-form-urlencoded}
  data: name=x
  status: 415

- name: preflight from a known origin
  OPTIONS: /v1/channels
  request_headers:
    x-auth-token: ""
    origin: https://dashboard.example
    access-control-request-method: PATCH
    access-control-request-headers: x-auth-token, if-match, content-type
  response_headers:
    access-control-allow-origin: https://dashboard.example
    access-control-allow-methods: PATCH

- name: a page may read etags and errors
  GET: /v1/rules/none
  request_headers: {origin: "https://dashboard.example"}
  status: 404
  response_headers: {access-control-expose-headers: /ETag/}

- name: another origin gets nothing
  GET: /v1/channels
  request_headers: {origin: "https://other.example"}
  response_forbidden_headers: [access-control-allow-origin]

- name: links follow the proxy
  GET: /v1
  request_headers:
    forwarded: proto=https;host=cloud.example
    x-forwarded-prefix: /channel
  response_json_paths:
    $.version.links[0].href: https://cloud.example/channel/v1/
