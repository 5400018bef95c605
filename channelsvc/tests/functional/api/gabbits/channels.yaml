defaults:
  request_headers: {x-auth-token: admin, content-type: application/json}

tests:
- name: create
  POST: /v1/channels
  data:
    channel:
      name: "métriques \U0001F4C8 <b>.json"
      protocol: http
      ports: [8082]
      backends: [{host: mimir.example.com, port: 9009}]
      http: {headers: {X-Scope-OrgID: "{project_id}", X-Old: old}}
      signing_secret: hush
      idle_timeout: 5
  status: 201
  response_json_paths:
    $.channel.name: "métriques \U0001F4C8 <b>.json"
    $.channel.project_id: admin
    $.channel.visibility: private
    $.channel.require: project
    $.channel.delegated: false
    $.channel.signed: true
    $.channel.revision: 1

- name: show
  GET: $LOCATION
  response_headers: {etag: "$HEADERS['etag']"}
  response_json_paths: {$.channel.http.headers.X-Old: old}

- name: merge
  PATCH: $HISTORY['create'].$LOCATION
  request_headers:
    content-type: application/merge-patch+json
    if-match: $HEADERS['etag']
  data:
    channel:
      protocol: http
      idle_timeout: null
      limits: {rate_per_guest: 10}
      http: {headers: {X-Old: null, X-New: new}}
  response_json_paths:
    $.channel.http.headers: {X-Scope-OrgID: "{project_id}", X-New: new}
    $.channel.idle_timeout: null
    $.channel.limits.rate_per_guest: 10
    $.channel.backends[0].port: 9009
    $.channel.signed: true
    $.channel.revision: 2

- name: a stale patch
  PATCH: $LAST_URL
  request_headers: {if-match: "$HISTORY['show'].$HEADERS['etag']"}
  data: {channel: {name: lost}}
  status: 412

- name: a stale delete
  DELETE: $LAST_URL
  request_headers: {if-match: "$HISTORY['show'].$HEADERS['etag']"}
  status: 412

- name: a patch that changes nothing
  PATCH: $LAST_URL
  request_headers: {if-match: "*"}
  data: {channel: {ports: [8082]}}
  response_json_paths: {$.channel.revision: 2}

- name: the protocol stays
  PATCH: $LAST_URL
  data: {channel: {protocol: tcp}}
  status: 400
  response_json_paths: {"$.errors[0].field": protocol}

- name: a required field cannot be removed
  PATCH: $LAST_URL
  data: {channel: {name: null}}
  status: 400
  response_json_paths: {"$.errors[0].detail": "name: is required"}

- name: a misspelt field is noticed even when null
  PATCH: $LAST_URL
  data: {channel: {signing_secert: null}}
  status: 400
  response_json_paths: {"$.errors[0].field": signing_secert}

- name: each fault is reported
  PATCH: $LAST_URL
  data: {channel: {ports: [0], backends: [{host: "a b"}], revision: 9}}
  status: 400
  response_json_paths: {"$.errors.`len`": 3}
  response_strings: ['"ports[0]"', '"backends[0].host"', '"revision"']

- name: remove the secret
  PATCH: $LAST_URL
  data: {channel: {signing_secret: null}}
  response_json_paths:
    $.channel.signed: false
    $.channel.http.headers.X-New: new
    $.channel.revision: 3

- name: set tags
  PUT: $HISTORY['create'].$LOCATION/tags
  data: {tags: [b, a]}
  response_json_paths: {$.tags: [b, a]}

- name: add a tag
  PUT: $HISTORY['create'].$LOCATION/tags/v1.json
  status: 204

- name: add it again
  PUT: $LAST_URL
  status: 204

- name: check it
  GET: $LAST_URL
  status: 204

- name: remove a tag
  DELETE: $HISTORY['create'].$LOCATION/tags/b
  status: 204

- name: it is gone
  GET: $LAST_URL
  status: 404

- name: a tag cannot hold a comma
  PUT: $HISTORY['create'].$LOCATION/tags/a,b
  status: 400

- name: list tags
  GET: $HISTORY['create'].$LOCATION/tags
  response_json_paths: {$.tags: [a, v1.json]}

- name: clear tags
  DELETE: $LAST_URL
  status: 204

- name: none are left
  GET: /v1/channels?tags=a
  response_json_paths: {$.channels: [], $.channels_links: []}

- name: delete
  DELETE: $HISTORY['create'].$LOCATION
  status: 204

- name: delete again
  DELETE: $LAST_URL
  status: 404

- name: a wildcard address is no backend
  POST: /v1/channels
  data:
    channel:
      name: wild
      protocol: tcp
      ports: [7000]
      backends: [{host: 192.0.2.1}, {host: "0:0::0"}]
  status: 400
  response_json_paths: {"$.errors[0].field": "backends[1].host"}

- name: half a character names its field
  POST: /v1/channels
  data: {channel: {tags: [whole, "\ud800"]}}
  status: 400
  response_json_paths: {"$.errors[0].field": "tags[1]"}
