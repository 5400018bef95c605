"get_rbac_policy": "rule:admin_only or (role:reader and project_id:%(project_id)s) or rule:service_api"
"get_agent": "rule:admin_only or rule:service_api"
"get_network:tags": "rule:get_network"
"get_security_group": "rule:admin_only or (role:reader and project_id:%(project_id)s) or rule:shared_security_group or rule:service_api"
