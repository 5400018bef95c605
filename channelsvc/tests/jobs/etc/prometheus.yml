global:
  scrape_interval: 1s
  external_labels:
    guest: $name
scrape_configs:
  - job_name: self
    static_configs:
      - targets: ["127.0.0.1:9090"]
remote_write:
  - url: http://$host:9090/api/v1/write
    headers:
      X-Scope-OrgID: $claimed
    queue_config:
      batch_send_deadline: 100ms
