# Alerts on the metrics of channel agents and of the channel API. They assume
# no job name. Test them with: promtool test rules channelsvc-rules-test.yaml
groups:
  - name: channelsvc
    rules:
      - alert: ChannelDataPlaneDown
        expr: |-
          channelsvc_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: >-
            The {{ $labels.process }} on {{ $labels.instance }} does not answer
          description: >-
            Start its unit, and read its log.

      - alert: ChannelAgentSilent
        expr: |-
          max(channelsvc_agents{state="silent"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            Channel agents have stopped reporting
          description: >-
            Find them with openstack channel agent list --dead. Their hosts
            apply no change, not even a revocation. If all are silent, check
            the broker and the conductors.

      - alert: ChannelInventoryFailing
        expr: |-
          max(channelsvc_inventory_conductors{state="failing"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            Conductors cannot poll Neutron
          description: >-
            Read their logs. If all fail, guests are identified from an older
            copy of their networks.

      - alert: ChannelMetricsMissing
        expr: |-
          absent(channelsvc_up) or absent(channelsvc_api_database_up)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: >-
            No channel agent, or no channel API, is being scraped
          description: >-
            Check the scrape jobs, [metrics] host and [api] metrics_port. Other
            alerts cannot fire meanwhile.

      - alert: ChannelDatabaseDown
        expr: |-
          channelsvc_api_database_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: >-
            The channel API on {{ $labels.instance }} cannot read its database
          description: >-
            Traffic still flows, but nothing can be changed.

      - alert: ChannelProxyDatabaseDown
        expr: |-
          channelsvc_proxy_database_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: >-
            The channel proxy on {{ $labels.instance }} cannot read its database
          description: >-
            Open connections go on, but new ones to guests will fail.

      - alert: ChannelBrokerDown
        expr: |-
          channelsvc_api_broker_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: >-
            The channel API on {{ $labels.instance }} cannot use the broker
          description: >-
            Traffic still flows, but changes reach no host. Run
            channelsvc-status upgrade check.

      - alert: ChannelConductorsDown
        expr: |-
          min(channelsvc_api_conductor_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No channel conductor listens on the broker
          description: >-
            Traffic still flows, but changes reach no host. Read the log of
            channelsvc-conductor.

      - alert: ChannelApiStuck
        expr: |-
          channelsvc_api_stuck_threads > 0
        labels: {severity: warning}
        annotations:
          summary: The channel API on {{ $labels.instance }} has a stuck thread
          description: Its log shows where the thread waits.

      - alert: ChannelApiErrors
        expr: |-
          sum(rate(channelsvc_api_requests_total{status=~"5.."}[5m]))
          / sum(rate(channelsvc_api_requests_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: >-
            Over 5% of requests to the channel API fail
          description: >-
            Read the log of channelsvc-api.

      - alert: ChannelBackendsDown
        expr: |-
          sum by (instance, channel_id) (channelsvc_backends{state="up"}) == 0
          and sum by (instance, channel_id) (channelsvc_backends{state="down"}) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ $labels.instance }} reaches no backend of channel {{
            $labels.channel_id }}
          description: >-
            Run openstack channel diagnose on one of its networks.

      - alert: ChannelHttpBackendsDown
        expr: |-
          sum by (instance, channel_id) (channelsvc_http_backends{state="up"}) == 0
          and sum by (instance, channel_id) (channelsvc_http_backends{state="down"}) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ $labels.instance }} reaches no backend of channel {{
            $labels.channel_id }}
          description: >-
            Run openstack channel diagnose on one of its networks.

      - alert: ChannelHttpBackendErrors
        expr: |-
          sum by (channel_id) (rate(channelsvc_http_backend_errors_total{kind!="retry"}[5m]))
          / sum by (channel_id) (rate(channelsvc_http_responses_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: >-
            Over 5% of requests on channel {{ $labels.channel_id }} get no
            answer from a backend
          description: >-
            Run openstack channel diagnose on one of its networks.

      - alert: ChannelBindingsOffline
        expr: |-
          sum by (channel_id) (channelsvc_operating_bindings{operating_status="OFFLINE"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            Bindings of channel {{ $labels.channel_id }} carry no traffic
          description: >-
            Run openstack channel binding list --channel with its id, and
            --long for the reasons.

      - alert: ChannelGuestsRefused
        expr: |-
          sum by (channel_id) (max_over_time(channelsvc_refusing_bindings[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: >-
            Channel {{ $labels.channel_id }} refuses guests for their identity
          description: >-
            Run openstack channel diagnose on its DEGRADED bindings. One port
            with port security off is the usual cause.

      - alert: ChannelLimitsHit
        expr: |-
          sum by (channel_id) (rate(channelsvc_refused_total{reason=~"guest_limit|network_limit|rate_limit|bandwidth_limit"}[5m])) > 1
          or sum by (channel_id) (rate(channelsvc_http_refused_total{reason="rate_limit"}[5m])) > 1
        for: 15m
        labels: {severity: info}
        annotations:
          summary: >-
            Guests keep hitting the limits of channel {{ $labels.channel_id }}
          description: >-
            Find them in the access records, or raise the limit with openstack
            channel set.

      - alert: ChannelRelayFull
        expr: |-
          sum by (instance, reason) (rate(channelsvc_refused_total{reason=~"descriptor_ceiling|flow_ceiling|memory_ceiling|http_ceiling"}[5m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: >-
            The relay on {{ $labels.instance }} is at its {{ $labels.reason }}
          description: >-
            It turns away guests of every channel. Raise the ceiling, or lower
            the limits of the busiest channel.

      - alert: ChannelCallersUnknown
        expr: |-
          sum by (instance) (rate(channelsvc_refused_total{reason="identity_unknown"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.instance }} cannot learn who some callers are
          description: >-
            Check the broker, the conductors, Neutron and Nova.

      - alert: ChannelRelayCrashed
        expr: |-
          increase(channelsvc_relay_worker_restarts_total[30m]) > 0
        labels: {severity: warning}
        annotations:
          summary: >-
            A relay worker on {{ $labels.instance }} crashed
          description: >-
            Its connections were lost. Report the traceback in the relay's log.

      - alert: ChannelAccessRecordsLost
        expr: |-
          rate(channelsvc_relay_access_records_dropped_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: >-
            The relay on {{ $labels.instance }} is losing access records
          description: >-
            Check the disk or the reader behind [relay] access_log.

      - alert: ChannelUsageUnreported
        expr: |-
          channelsvc_usage_delay_seconds > 1800 or channelsvc_usage_unreadable_files > 0
        labels: {severity: warning}
        annotations:
          summary: >-
            Usage on {{ $labels.instance }} is not reaching the database
          description: >-
            Read the agent's log, and do not wipe the host.

      - alert: ChannelBridgeDown
        expr: |-
          channelsvc_bridge_up == 0 and max_over_time(channelsvc_bridge_up[1d]) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: >-
            The guest RPC bridge on {{ $labels.instance }} has stopped
            answering
          description: >-
            Start channelsvc-bridge, and read its log.

      - alert: ChannelBusDisconnected
        expr: |-
          channelsvc_rpc_bus_connected == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: >-
            The bridge on {{ $labels.instance }} cannot reach the bus {{
            $labels.bus }}
          description: >-
            Check that broker, and its [bus:NAME] section.
