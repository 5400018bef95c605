"os_compute_api:servers:show": "rule:project_reader_or_admin or role:service"
