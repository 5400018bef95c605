"os_compute_api:servers:detail": "rule:project_reader_or_admin or role:service"
"os_compute_api:servers:detail:get_all_tenants": "rule:context_is_admin or role:service"
"os_compute_api:servers:allow_all_filters": "rule:context_is_admin or role:service"
