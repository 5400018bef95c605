# For each alert, a case that fires it and a near miss that does not.
rule_files:
- channelsvc-rules.yaml
evaluation_interval: 1m
tests:
- interval: 1m
  input_series:
  - series: channelsvc_up{instance="node1",process="relay"}
    values: '0x40'
  alert_rule_test:
  - eval_time: 30m
    alertname: ChannelDataPlaneDown
    exp_alerts:
    - exp_labels:
        instance: node1
        process: relay
        severity: critical
      exp_annotations:
        summary: The relay on node1 does not answer
        description: Start its unit, and read its log.
- interval: 1m
  input_series:
  - series: channelsvc_up{instance="node1",process="relay"}
    values: 1x40
  alert_rule_test:
  - eval_time: 30m
    alertname: ChannelDataPlaneDown
    exp_alerts: []
- interval: 1m
  input_series:
  - series: channelsvc_inventory_conductors{instance="node1",state="failing"}
    values: 0x9 1x30
  - series: channelsvc_inventory_conductors{instance="node1",state="whole"}
    values: 1x40
  alert_rule_test:
  - eval_time: 9m
    alertname: ChannelInventoryFailing
    exp_alerts: []
  - eval_time: 30m
    alertname: ChannelInventoryFailing
    exp_alerts:
    - exp_labels:
        severity: warning
      exp_annotations:
        summary: Conductors cannot poll Neutron
        description: Read their logs. If all fail, guests are identified from
          an older copy of their networks.
- interval: 1m
  input_series:
  - series: channelsvc_agents{instance="node1",state="silent"}
    values: 1x40
  alert_rule_test:
  - eval_time: 30m
    alertname: ChannelAgentSilent
    exp_alerts:
    - exp_labels:
        severity: warning
      exp_annotations:
        summary: Channel agents have stopped reporting
        description: Find them with openstack channel agent list --dead. Their
          hosts apply no change, not even a revocation. If all are silent, check
          the broker and the conductors.
- interval: 1m
  input_series:
  - series: channelsvc_agents{instance="node1",state="silent"}
    values: '0x40'
  - series: channelsvc_agents{instance="node1",state="alive"}
    values: 3x40
  alert_rule_test:
  - eval_time: 30m
    alertname: ChannelAgentSilent
    exp_alerts: []
- interval: 1m
  input_series:
  - series: channelsvc_up{instance="node1",process="relay"}
    values: 1x40
  alert_rule_test:
  - eval_time: 30m
    alertname: ChannelMetricsMissing
    exp_alerts:
    - exp_labels:
        severity: warning
      exp_annotations:
        summary: No channel agent, or no channel API, is being scraped
        description: Check the scrape jobs, [metrics] host and [api] metrics_port.
          Other alerts cannot fire meanwhile.
- interval: 1m
  input_series:
  - series: channelsvc_up{instance="node1",process="relay"}
    values: 1x40
  - series: channelsvc_api_database_up{instance="node1"}
    values: 1x40
  alert_rule_test:
  - eval_time: 30m
    alertname: ChannelMetricsMissing
    exp_alerts: []
- interval: 1m
  input_series:
  - series: channelsvc_api_database_up{instance="node1"}
    values: '0x40'
  alert_rule_test:
  - eval_time: 30m
    alertname: ChannelDatabaseDown
    exp_alerts:
    - exp_labels:
        instance: node1
        severity: critical
      exp_annotations:
        summary: The channel API on node1 cannot read its database
        description: Traffic still flows, but nothing can be changed.
- interval: 1m
  input_series:
  - series: channelsvc_api_database_up{instance="node1"}
    values: 1x40
  alert_rule_test:
  - eval_time: 30m
    alertname: ChannelDatabaseDown
    exp_alerts: []
- interval: 1m
  input_series:
  - series: channelsvc_proxy_database_up{instance="node1"}
    values: 1x9 0x30
  alert_rule_test:
  - eval_time: 5m
    alertname: ChannelProxyDatabaseDown
    exp_alerts: []
  - eval_time: 30m
    alertname: ChannelProxyDatabaseDown
    exp_alerts:
    - exp_labels:
        instance: node1
        severity: critical
      exp_annotations:
        summary: The channel proxy on node1 cannot read its database
        description: Open connections go on, but new ones to guests will fail.
- interval: 1m
  input_series:
  - series: channelsvc_api_broker_up{instance="node1"}
    values: '0x40'
  alert_rule_test:
  - eval_time: 30m
    alertname: ChannelBrokerDown
    exp_alerts:
    - exp_labels:
        instance: node1
        severity: critical
      exp_annotations:
        summary: The channel API on node1 cannot use the broker
        description: Traffic still flows, but changes reach no host.
          Run channelsvc-status upgrade check.
- interval: 1m
  input_series:
  - series: channelsvc_api_broker_up{instance="node1"}
    values: 1x40
  alert_rule_test:
  - eval_time: 30m
    alertname: ChannelBrokerDown
    exp_alerts: []
- interval: 1m
  input_series:
  - series: channelsvc_api_stuck_threads{instance="node1"}
    values: '1x40'
  alert_rule_test:
  - eval_time: 30m
    alertname: ChannelApiStuck
    exp_alerts:
    - exp_labels:
        severity: warning
        instance: node1
      exp_annotations:
        summary: The channel API on node1 has a stuck thread
        description: Its log shows where the thread waits.
- interval: 1m
  input_series:
  - series: channelsvc_api_stuck_threads{instance="node1"}
    values: '0x40'
  alert_rule_test:
  - eval_time: 30m
    alertname: ChannelApiStuck
    exp_alerts: []
- interval: 1m
  input_series:
  - series: channelsvc_api_conductor_up{instance="node1"}
    values: '0x40'
  alert_rule_test:
  - eval_time: 30m
    alertname: ChannelConductorsDown
    exp_alerts:
    - exp_labels:
        severity: critical
      exp_annotations:
        summary: No channel conductor listens on the broker
        description: Traffic still flows, but changes reach no host.
          Read the log of channelsvc-conductor.
- interval: 1m
  input_series:
  - series: channelsvc_api_conductor_up{instance="node1"}
    values: 1x40
  alert_rule_test:
  - eval_time: 30m
    alertname: ChannelConductorsDown
    exp_alerts: []
- interval: 1m
  input_series:
  - series: channelsvc_api_requests_total{instance="node1",status="200"}
    values: 0+90x40
  - series: channelsvc_api_requests_total{instance="node1",status="503"}
    values: 0+10x40
  alert_rule_test:
  - eval_time: 30m
    alertname: ChannelApiErrors
    exp_alerts:
    - exp_labels:
        severity: warning
      exp_annotations:
        summary: Over 5% of requests to the channel API fail
        description: Read the log of channelsvc-api.
- interval: 1m
  input_series:
  - series: channelsvc_api_requests_total{instance="node1",status="404"}
    values: 0+99x40
  - series: channelsvc_api_requests_total{instance="node1",status="503"}
    values: 0+1x40
  alert_rule_test:
  - eval_time: 30m
    alertname: ChannelApiErrors
    exp_alerts: []
- interval: 1m
  input_series:
  - series: channelsvc_backends{instance="node1",channel_id="c",state="up"}
    values: '0x40'
  - series: channelsvc_backends{instance="node1",channel_id="c",state="down"}
    values: 2x40
  alert_rule_test:
  - eval_time: 30m
    alertname: ChannelBackendsDown
    exp_alerts:
    - exp_labels:
        instance: node1
        channel_id: c
        severity: critical
      exp_annotations:
        summary: node1 reaches no backend of channel c
        description: Run openstack channel diagnose on one of its networks.
- interval: 1m
  input_series:
  - series: channelsvc_backends{instance="node1",channel_id="c",state="up"}
    values: 1x40
  - series: channelsvc_backends{instance="node1",channel_id="c",state="down"}
    values: 1x40
  alert_rule_test:
  - eval_time: 30m
    alertname: ChannelBackendsDown
    exp_alerts: []
- interval: 1m
  input_series:
  - series: channelsvc_http_backends{instance="node1",channel_id="c",state="up"}
    values: '0x40'
  - series: channelsvc_http_backends{instance="node1",channel_id="c",state="down"}
    values: 2x40
  alert_rule_test:
  - eval_time: 30m
    alertname: ChannelHttpBackendsDown
    exp_alerts:
    - exp_labels:
        instance: node1
        channel_id: c
        severity: critical
      exp_annotations:
        summary: node1 reaches no backend of channel c
        description: Run openstack channel diagnose on one of its networks.
- interval: 1m
  input_series:
  - series: channelsvc_http_backends{instance="node1",channel_id="c",state="up"}
    values: 1x40
  - series: channelsvc_http_backends{instance="node1",channel_id="c",state="down"}
    values: 1x40
  alert_rule_test:
  - eval_time: 30m
    alertname: ChannelHttpBackendsDown
    exp_alerts: []
- interval: 1m
  input_series:
  - series: channelsvc_http_backend_errors_total{instance="node1",channel_id="c",kind="connect"}
    values: 0+10x40
  - series: channelsvc_http_responses_total{instance="node1",channel_id="c"}
    values: 0+100x40
  alert_rule_test:
  - eval_time: 30m
    alertname: ChannelHttpBackendErrors
    exp_alerts:
    - exp_labels:
        channel_id: c
        severity: warning
      exp_annotations:
        summary: Over 5% of requests on channel c get no answer from a backend
        description: Run openstack channel diagnose on one of its networks.
- interval: 1m
  input_series:
  - series: channelsvc_http_backend_errors_total{instance="node1",channel_id="c",kind="connect"}
    values: 0+1x40
  - series: channelsvc_http_backend_errors_total{instance="node1",channel_id="c",kind="retry"}
    values: 0+50x40
  - series: channelsvc_http_responses_total{instance="node1",channel_id="c"}
    values: 0+100x40
  alert_rule_test:
  - eval_time: 30m
    alertname: ChannelHttpBackendErrors
    exp_alerts: []
- interval: 1m
  input_series:
  - series: channelsvc_refused_total{instance="node1",channel_id="c",reason="guest_limit"}
    values: 0+0x40
  - series: channelsvc_http_refused_total{instance="node1",channel_id="c",reason="rate_limit"}
    values: 0+120x40
  alert_rule_test:
  - eval_time: 30m
    alertname: ChannelLimitsHit
    exp_alerts:
    - exp_labels:
        channel_id: c
        severity: info
      exp_annotations:
        summary: Guests keep hitting the limits of channel c
        description: Find them in the access records, or raise the limit with
          openstack channel set.
- interval: 1m
  input_series:
  - series: channelsvc_refused_total{instance="node1",channel_id="c",reason="port_not_allowed"}
    values: 0+120x40
  alert_rule_test:
  - eval_time: 30m
    alertname: ChannelLimitsHit
    exp_alerts: []
- interval: 1m
  input_series:
  - series: channelsvc_refused_total{instance="node1",reason="memory_ceiling"}
    values: 0+1x40
  alert_rule_test:
  - eval_time: 30m
    alertname: ChannelRelayFull
    exp_alerts:
    - exp_labels:
        instance: node1
        reason: memory_ceiling
        severity: critical
      exp_annotations:
        summary: The relay on node1 is at its memory_ceiling
        description: It turns away guests of every channel. Raise the ceiling,
          or lower the limits of the busiest channel.
- interval: 1m
  input_series:
  - series: channelsvc_refused_total{instance="node1",reason="memory_ceiling"}
    values: 9x40
  alert_rule_test:
  - eval_time: 30m
    alertname: ChannelRelayFull
    exp_alerts: []
- interval: 1m
  input_series:
  - series: channelsvc_operating_bindings{channel_id="web",operating_status="OFFLINE"}
    values: 1x40
  alert_rule_test:
  - eval_time: 30m
    alertname: ChannelBindingsOffline
    exp_alerts:
    - exp_labels:
        channel_id: web
        severity: warning
      exp_annotations:
        summary: Bindings of channel web carry no traffic
        description: Run openstack channel binding list --channel with its id, and
          --long for the reasons.
- interval: 1m
  input_series:
  - series: channelsvc_operating_bindings{channel_id="web",operating_status="UNKNOWN"}
    values: 1x40
  alert_rule_test:
  - eval_time: 30m
    alertname: ChannelBindingsOffline
    exp_alerts: []
- interval: 1m
  input_series:
  - series: channelsvc_refusing_bindings{channel_id="web"}
    values: 1x40
  alert_rule_test:
  - eval_time: 30m
    alertname: ChannelGuestsRefused
    exp_alerts:
    - exp_labels:
        channel_id: web
        severity: warning
      exp_annotations:
        summary: Channel web refuses guests for their identity
        description: Run openstack channel diagnose on its DEGRADED bindings. One
          port with port security off is the usual cause.
- interval: 1m
  input_series:
  - series: channelsvc_refusing_bindings{channel_id="web"}
    values: 0x24 1 0x15
  alert_rule_test:
  - eval_time: 30m
    alertname: ChannelGuestsRefused
    exp_alerts: []
- interval: 1m
  input_series:
  - series: channelsvc_refused_total{instance="node1",reason="identity_unknown"}
    values: 0+1x40
  alert_rule_test:
  - eval_time: 30m
    alertname: ChannelCallersUnknown
    exp_alerts:
    - exp_labels:
        instance: node1
        severity: warning
      exp_annotations:
        summary: node1 cannot learn who some callers are
        description: Check the broker, the conductors, Neutron and Nova.
- interval: 1m
  input_series:
  - series: channelsvc_refused_total{instance="node1",reason="identity_too_weak"}
    values: 0+1x40
  alert_rule_test:
  - eval_time: 30m
    alertname: ChannelCallersUnknown
    exp_alerts: []
- interval: 1m
  input_series:
  - series: channelsvc_relay_worker_restarts_total{instance="node1"}
    values: 0x20 1x20
  alert_rule_test:
  - eval_time: 30m
    alertname: ChannelRelayCrashed
    exp_alerts:
    - exp_labels:
        instance: node1
        severity: warning
      exp_annotations:
        summary: A relay worker on node1 crashed
        description: Its connections were lost. Report the traceback in the relay's
          log.
- interval: 1m
  input_series:
  - series: channelsvc_relay_worker_restarts_total{instance="node1"}
    values: 1x40
  alert_rule_test:
  - eval_time: 30m
    alertname: ChannelRelayCrashed
    exp_alerts: []
- interval: 1m
  input_series:
  - series: channelsvc_relay_access_records_dropped_total{instance="node1"}
    values: 0+1x40
  alert_rule_test:
  - eval_time: 30m
    alertname: ChannelAccessRecordsLost
    exp_alerts:
    - exp_labels:
        instance: node1
        severity: warning
      exp_annotations:
        summary: The relay on node1 is losing access records
        description: Check the disk or the reader behind [relay] access_log.
- interval: 1m
  input_series:
  - series: channelsvc_relay_access_records_dropped_total{instance="node1"}
    values: 5x40
  alert_rule_test:
  - eval_time: 30m
    alertname: ChannelAccessRecordsLost
    exp_alerts: []
- interval: 1m
  input_series:
  - series: channelsvc_bridge_up{instance="node1"}
    values: 1x10 0x30
  alert_rule_test:
  - eval_time: 30m
    alertname: ChannelBridgeDown
    exp_alerts:
    - exp_labels:
        instance: node1
        severity: critical
      exp_annotations:
        summary: The guest RPC bridge on node1 has stopped answering
        description: Start channelsvc-bridge, and read its log.
- interval: 1m
  input_series:
  - series: channelsvc_bridge_up{instance="node1"}
    values: '0x40'
  alert_rule_test:
  - eval_time: 30m
    alertname: ChannelBridgeDown
    exp_alerts: []
- interval: 1m
  input_series:
  - series: channelsvc_rpc_bus_connected{instance="node1",bus="main"}
    values: '0x40'
  alert_rule_test:
  - eval_time: 30m
    alertname: ChannelBusDisconnected
    exp_alerts:
    - exp_labels:
        instance: node1
        bus: main
        severity: critical
      exp_annotations:
        summary: The bridge on node1 cannot reach the bus main
        description: Check that broker, and its [bus:NAME] section.
- interval: 1m
  input_series:
  - series: channelsvc_rpc_bus_connected{instance="node1",bus="main"}
    values: 1x40
  alert_rule_test:
  - eval_time: 30m
    alertname: ChannelBusDisconnected
    exp_alerts: []
- interval: 1m
  input_series:
  - series: channelsvc_usage_delay_seconds{instance="node1"}
    values: 0+60x40
  alert_rule_test:
  - eval_time: 20m
    alertname: ChannelUsageUnreported
    exp_alerts: []
  - eval_time: 35m
    alertname: ChannelUsageUnreported
    exp_alerts:
    - exp_labels:
        instance: node1
        severity: warning
      exp_annotations:
        summary: Usage on node1 is not reaching the database
        description: Read the agent's log, and do not wipe the host.
