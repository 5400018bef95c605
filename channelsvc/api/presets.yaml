# The presets that /v1/presets serves. Each is a model.preset.Preset.
- name: dns
  description: A DNS resolver
  notes: >-
    Backends are recursive resolvers. Under ML2/OVS, Neutron's dnsmasq has
    port 53 of the link-local address, so bind in port mode there.
  channel:
    protocol: tcp_udp
    ports: [53]
    # Clients use a new source port, and so a new flow, for each query.
    idle_timeout: 10

- name: flexlm
  description: A FlexLM (FlexNet) licence server
  notes: >-
    Give the backend no port, and fix the vendor daemon's with PORT=27001 in
    the licence file. lmgrd tells clients that number, so it must be the same
    on both sides.
  channel:
    protocol: tcp
    ports: [27000, 27001]
    balance: source
    idle_timeout: 0

- name: ironic-agent
  description: Commands from Ironic's conductors to ironic-python-agent
  notes: >-
    It takes no backends. Keep it private, and bind in port mode. Conductors
    dial through the proxy, by https_proxy, as a member of its project.
  binding_mode: port
  channel:
    protocol: tcp
    ports: [9999]
    direction: inbound
    callers: owner

- name: ironic-images
  description: Images from the HTTP server of an Ironic conductor
  notes: >-
    The backend is one conductor's HTTP server, so make a channel for each.
    Bind in port mode, and set that conductor's http_url to the binding's URL.
  binding_mode: port
  channel:
    protocol: http
    ports: [8080]
    # Neutron may not have bound a node's port, which then names no caller.
    require: network
    http:
      allow:
        - {methods: [GET, HEAD], path_prefix: /}

- name: ironic-inspection
  description: Ironic's inspection callback, lookup and heartbeat
  notes: >-
    Backends are ironic-api servers. Nodes are on no compute host, so bind in
    port mode. Deployment also needs ironic-agent and ironic-images.
  binding_mode: port
  channel:
    protocol: http
    ports: [6385]
    # A node that is new to Ironic has no Neutron port.
    require: network
    http:
      max_body: 16777216
      allow:
        # Without the version document, the agent falls back to an API that
        # has no agent token, and Ironic refuses its heartbeats.
        - {methods: [GET], path_prefix: /, exact: true}
        - {methods: [POST], path_prefix: /v1/continue_inspection}
        - {methods: [GET], path_prefix: /v1/lookup}
        - {methods: [POST], path_prefix: /v1/heartbeat}

- name: kms
  description: Windows and Office activation by a KMS host
  notes: >-
    Backends are KMS hosts. Any guest that reaches one can activate, so have
    each binding admit only the ports of the licensed ones.
  channel:
    protocol: tcp
    ports: [1688]
    require: port
    # A KMS host activates only once enough clients have come to it.
    balance: source

- name: neutron-agent
  description: RPC between Neutron and a DHCP agent in a VM
  notes: >-
    It takes no backends. Give it Neutron's bus. The guest calls Neutron as an
    admin, so bind only servers that the operator owns.
  channel:
    protocol: rpc
    rpc:
      bus: neutron
      exchange: neutron
      topic: dhcp_agent
      guest_calls:
        q-reports-plugin: [report_state]
        q-plugin:
          - get_active_networks_info
          - get_network_info
          - dhcp_ready_on_ports
      pinned_arguments:
        report_state:agent_state.agent_state.host: "{instance_id}"
        report_state:agent_state.agent_state.agent_type: DHCP agent
        report_state:agent_state.agent_state.topic: dhcp_agent
        get_active_networks_info:host: "{instance_id}"
        get_network_info:host: "{instance_id}"
      guest_context_keys: [is_admin]

- name: nfs
  description: An NFSv4 server
  notes: >-
    The server sees all guests of a host at one address, so its address lists
    cannot tell them apart. Give each project a channel and a server of its
    own. NFSv3 needs more ports, and is not covered.
  channel:
    protocol: tcp
    ports: [2049]
    balance: source
    idle_timeout: 0

- name: node-exporter
  description: Scraping Prometheus's node_exporter in guests
  notes: >-
    It takes no backends. Members of the channel's project scrape through the
    proxy. Guests' security groups must admit 169.254.169.254 to the port.
  channel:
    protocol: tcp
    ports: [9100]
    direction: inbound
    callers: owner

- name: nova-metadata
  description: Nova's metadata service, in place of Neutron's proxy
  notes: >-
    Backends are Nova's metadata servers, as in controller:8775. Give Nova's
    metadata_proxy_shared_secret as the signing secret, and bind it with a
    mandatory rule. On OVN, set serve_metadata in each compute host's agent.
  channel:
    protocol: http
    ports: [80]
    require: instance
    # A neighbour with port security off must not keep a guest from booting.
    identity: holder
    http:
      nova_metadata: true

- name: ntp
  description: An NTP server
  notes: >-
    Backends are NTP servers. A guest stays on one, so that it sees one clock.
  channel:
    protocol: udp
    ports: [123]
    balance: source
    idle_timeout: 10

- name: octavia-amphora
  description: Commands from Octavia's controllers to its amphorae
  notes: >-
    It takes no backends. Keep it private. Controllers dial through the proxy,
    by https_proxy, as a member of its project. The amphorae's security group
    must admit 169.254.169.254 to the port.
  channel:
    protocol: tcp
    ports: [9443]
    direction: inbound
    callers: owner

- name: octavia-heartbeat
  description: Heartbeats from Octavia's amphorae
  notes: >-
    Backends are health managers. Set controller_ip_port_list to the binding's
    address and port. Leave PROXY v2 off, or the signatures break.
  channel:
    # Amphorae use TCP for heartbeats over heartbeat_use_tcp_threshold.
    protocol: tcp_udp
    ports: [5555]

- name: package-mirror
  description: A read-only mirror of packages
  notes: >-
    Give the backend with its port, as in mirror.example.org:80. Turn TLS on
    if it speaks HTTPS, and set the Host header if it serves several sites.
    Guests dial 8081, since port 80 of the link-local address is Neutron's.
  channel:
    protocol: http
    ports: [8081]
    http:
      allow:
        - {methods: [GET, HEAD], path_prefix: /}

- name: prometheus-remote-write
  description: Prometheus remote write, with a tenant for each project
  notes: >-
    Backends are Prometheus, Mimir, Cortex or Thanos receivers. Each push
    carries the guest's project in X-Scope-OrgID, and guests cannot query.
  channel:
    protocol: http
    ports: [9090]
    http:
      headers:
        X-Scope-OrgID: "{project_id}"
      allow:
        - {methods: [POST], path_prefix: /api/v1/write}
        - {methods: [POST], path_prefix: /api/v1/push}
        - {methods: [POST], path_prefix: /api/v1/receive}

- name: ssh
  description: SSH and Ansible into guests
  notes: >-
    It takes no backends. Members of each guest's own project connect through
    the proxy. Guests' security groups must admit 169.254.169.254 to the port.
  channel:
    protocol: tcp
    ports: [22]
    direction: inbound
    callers: guest_project

- name: statsd
  description: StatsD metrics
  notes: >-
    Backends are StatsD servers. A guest stays on one, so that its counters
    add up. Datagrams arrive unchanged, and so do not name their sender.
  channel:
    protocol: tcp_udp
    ports: [8125]
    balance: source

- name: swift
  description: Swift object storage, as for Trove's backups
  notes: >-
    Backends are Swift proxy servers. Guests still need a token or a
    temporary URL.
  channel:
    protocol: http
    ports: [8080]
    # Swift checks the token. A service's guest on a tenant's network, such as
    # Trove's, can prove no more than this.
    require: network
    # Swift is silent while it checks the segments of a large object.
    idle_timeout: 900

- name: syslog
  description: Syslog over TCP and UDP
  notes: >-
    Backends are syslog servers. Messages arrive unchanged. To learn who sent
    each, send PROXY v2 and use a server that reads it.
  channel:
    protocol: tcp_udp
    ports: [514]
    balance: source

- name: trove
  description: RPC between Trove and its guest agents
  notes: >-
    It takes no backends. Give it the bus that Trove uses, and bind it with a
    rule for the servers of Trove's project, whose alias key is
    trove_instance_id.
  channel:
    protocol: rpc
    rpc:
      bus: main
      exchange: trove
      topic: guestagent.{alias}
      calls: ["*"]
      guest_casts:
        trove-conductor:
          - heartbeat
          - update_backup
          - report_root
          - notify_end
          - notify_exc_info
      # Trove encrypts the whole context into one key.
      context_keys: [context]
      guest_context_keys: [context, csz-instance-id]
