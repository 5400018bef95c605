defaults:
  request_headers: {x-auth-token: alice, content-type: application/json}

tests:
- name: offer
  POST: /v1/channels
  request_headers: {x-auth-token: admin}
  data:
    channel:
      name: dns
      protocol: tcp_udp
      ports: [5353]
      backends: [{host: 192.0.2.53}]
      visibility: public
      approval: manual
  status: 201

- name: bind
  POST: /v1/bindings
  data:
    binding: &blue
      channel_id: $HISTORY['offer'].$RESPONSE['$.channel.id']
      network_id: $ENVIRON['BLUE']
  status: 201
  response_json_paths:
    $.binding.status: PENDING_APPROVAL
    $.binding.project_id: alice
    $.binding.channel_name: dns
    $.binding.network_name: blue
    $.binding.endpoints:
    - tcp://169.254.169.254:5353
    - udp://169.254.169.254:5353

- name: bind twice
  POST: /v1/bindings
  data: {binding: *blue}
  status: 409
  response_json_paths: {"$.errors[0].code": channel.already_bound}

- name: bind the network of another project
  POST: /v1/bindings
  data: {binding: {<<: *blue, network_id: "$ENVIRON['RED']"}}
  status: 404

- name: an address needs port mode
  POST: /v1/bindings
  data: {binding: {<<: *blue, ip_address: 10.0.0.5}}
  status: 400
  response_json_paths: {"$.errors[0].field": ip_address}

- name: approve ones own
  POST: $HISTORY['bind'].$LOCATION/approve
  status: 403

- name: the queue
  GET: /v1/bindings?decision=pending
  request_headers: {x-auth-token: admin}
  response_json_paths: {"$.bindings.`len`": 1}

- name: approve
  POST: $HISTORY['bind'].$LOCATION/approve
  request_headers: {x-auth-token: admin}
  response_json_paths: {$.binding.status: IDLE}

- name: narrow
  PATCH: $HISTORY['bind'].$LOCATION
  request_headers: {if-match: "$HEADERS['etag']"}
  data: {binding: {port_ids: [0B9D6C3E-1F5A-4C7E-8A42-6A0C2F3D9B11]}}
  response_json_paths:
    $.binding.port_ids: [0b9d6c3e-1f5a-4c7e-8a42-6a0c2f3d9b11]
    $.binding.status: IDLE

- name: the mode stays
  PATCH: $LAST_URL
  data: {binding: {mode: port}}
  status: 400

- name: a stale delete
  DELETE: $LAST_URL
  request_headers: {if-match: "$HISTORY['approve'].$HEADERS['etag']"}
  status: 412

- name: reject
  POST: $HISTORY['bind'].$LOCATION/reject
  request_headers: {x-auth-token: admin}
  response_json_paths: {$.binding.status: REJECTED}

- name: a bound channel stays
  DELETE: $HISTORY['offer'].$LOCATION
  request_headers: {x-auth-token: admin}
  status: 409
  response_json_paths: {"$.errors[0].code": channel.in_use}

- name: cascade
  DELETE: $HISTORY['offer'].$LOCATION?cascade=true
  request_headers: {x-auth-token: admin}
  status: 204

- name: the binding went too
  GET: $HISTORY['bind'].$LOCATION
  status: 404
