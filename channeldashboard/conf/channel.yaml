# The default rules of channelsvc.policies. A unit test keeps the two alike.
- name: context_is_admin
  check_str: role:admin
  description: A cloud admin.
  scope_types: null
- name: project_manager
  check_str: role:manager and project_id:%(project_id)s
  description: A manager of the project that the action is about.
  scope_types: null
- name: project_member
  check_str: rule:project_manager or (role:member and project_id:%(project_id)s)
  description: A member or manager of that project.
  scope_types: null
- name: project_reader
  check_str: rule:project_member or (role:reader and project_id:%(project_id)s)
  description: A reader, member or manager of that project.
  scope_types: null
- name: channel:use
  check_str: rule:context_is_admin or rule:project_reader
  description: List and show the channels that one's project may use.
  scope_types:
  - system
  - project
- name: channel:list_all_projects
  check_str: rule:context_is_admin
  description: List and show the channels of every project.
  scope_types:
  - system
  - project
- name: channel:show_backends
  check_str: rule:context_is_admin or rule:project_reader
  description: See a channel's backends and their health, its HTTP and RPC settings,
    and whom it is shared with.
  scope_types:
  - system
  - project
- name: channel:show_headers
  check_str: rule:context_is_admin or rule:project_member
  description: See the values of a channel's HTTP headers, which may be credentials.
    Checked as well as channel:show_backends.
  scope_types:
  - system
  - project
- name: channel:list_connections
  check_str: rule:context_is_admin or rule:project_reader
  description: List a channel's open connections, with the ids and addresses of every
    project's guests. Checked as well as channel:show_backends.
  scope_types:
  - system
  - project
- name: channel:create
  check_str: rule:context_is_admin or rule:project_member
  description: Create a channel. Without channel:unrestricted, the project also needs
    backend_cidrs in its quota.
  scope_types:
  - system
  - project
- name: channel:update
  check_str: rule:context_is_admin or rule:project_member
  description: Change a channel or its tags.
  scope_types:
  - system
  - project
- name: channel:delete
  check_str: rule:context_is_admin or rule:project_member
  description: Delete a channel.
  scope_types:
  - system
  - project
- name: channel:share
  check_str: rule:context_is_admin or rule:project_member
  description: Share a channel with a project, or stop sharing it.
  scope_types:
  - system
  - project
- name: channel:publish
  check_str: rule:context_is_admin
  description: Make a channel public.
  scope_types:
  - system
  - project
- name: channel:unrestricted
  check_str: rule:context_is_admin
  description: Create, change, share and delete channels that are not delegated. Their
    backends may be anywhere, and their protocol may be rpc.
  scope_types:
  - system
  - project
- name: channel:dial
  check_str: rule:project_member or (rule:context_is_admin and project_id:%(project_id)s)
  description: Dial guests through an inbound channel, and list them. The project
    is the channel's, or the guest's if its callers are guest_project. Another project's
    admin may not, since no network's owner agreed to that.
  scope_types:
  - system
  - project
- name: binding:show
  check_str: rule:context_is_admin or rule:project_reader
  description: List and show bindings. Checked for the network's project, then for
    the channel's.
  scope_types:
  - system
  - project
- name: binding:list_all_projects
  check_str: rule:context_is_admin
  description: List the bindings of every project.
  scope_types:
  - system
  - project
- name: binding:show_hosts
  check_str: rule:context_is_admin
  description: See the names of the hosts that serve a binding.
  scope_types:
  - system
  - project
- name: binding:diagnose
  check_str: rule:context_is_admin or rule:project_reader
  description: Diagnose a binding, which has hosts connect to its backends. Checked
    for the network's project, then for the channel's.
  scope_types:
  - system
  - project
- name: binding:create
  check_str: rule:context_is_admin or rule:project_member
  description: Bind a channel to a network or a server.
  scope_types:
  - system
  - project
- name: binding:create_for_any_server
  check_str: rule:context_is_admin or rule:project_member
  description: Bind an rpc channel to another project's server, or to one with no
    port. Checked for the channel's project, as well as binding:approve.
  scope_types:
  - system
  - project
- name: binding:update
  check_str: rule:context_is_admin or rule:project_member
  description: Change a binding's mode, or which ports it admits.
  scope_types:
  - system
  - project
- name: binding:delete
  check_str: rule:context_is_admin or rule:project_member
  description: Unbind, or opt out of a rule.
  scope_types:
  - system
  - project
- name: binding:approve
  check_str: rule:context_is_admin or rule:project_member
  description: Approve or reject a binding, bind with no approval, and set an alias.
    Checked for the channel's project.
  scope_types:
  - system
  - project
- name: network:show
  check_str: rule:context_is_admin or rule:project_reader
  description: List and show networks and their channels.
  scope_types:
  - system
  - project
- name: network:show_shared
  check_str: rule:context_is_admin or rule:project_reader
  description: See the channels that are open to the project's servers on another
    project's network. Checked for the caller's project.
  scope_types:
  - system
  - project
- name: network:list_all_projects
  check_str: rule:context_is_admin
  description: List the networks of every project.
  scope_types:
  - system
  - project
- name: rule:show
  check_str: rule:context_is_admin
  description: List and show rules.
  scope_types:
  - system
  - project
- name: rule:create
  check_str: rule:context_is_admin
  description: Create a rule.
  scope_types:
  - system
  - project
- name: rule:update
  check_str: rule:context_is_admin
  description: Change a rule.
  scope_types:
  - system
  - project
- name: rule:delete
  check_str: rule:context_is_admin
  description: Delete a rule.
  scope_types:
  - system
  - project
- name: opt_out:show
  check_str: rule:context_is_admin or rule:project_reader
  description: List and show the channels that networks have opted out of.
  scope_types:
  - system
  - project
- name: opt_out:list_all_projects
  check_str: rule:context_is_admin
  description: List the opt-outs of every project.
  scope_types:
  - system
  - project
- name: opt_out:delete
  check_str: rule:context_is_admin or rule:project_member
  description: Undo an opt-out, so that rules bind the channel again.
  scope_types:
  - system
  - project
- name: quota:show
  check_str: rule:context_is_admin or rule:project_reader
  description: Show a project's quota and usage, or the defaults.
  scope_types:
  - system
  - project
- name: quota:list
  check_str: rule:context_is_admin
  description: List the projects that have a quota of their own.
  scope_types:
  - system
  - project
- name: quota:update
  check_str: rule:context_is_admin
  description: Set or reset a quota, and so delegate channels to a project.
  scope_types:
  - system
  - project
- name: usage:show
  check_str: rule:context_is_admin or rule:project_reader
  description: List a project's connections and bytes, by channel and day.
  scope_types:
  - system
  - project
- name: usage:list_all_projects
  check_str: rule:context_is_admin
  description: List the usage of every project.
  scope_types:
  - system
  - project
- name: agent:show
  check_str: rule:context_is_admin
  description: List and show agents.
  scope_types:
  - system
  - project
- name: agent:update
  check_str: rule:context_is_admin
  description: Drain a gateway, or stop draining it.
  scope_types:
  - system
  - project
- name: agent:delete
  check_str: rule:context_is_admin
  description: Forget a retired host.
  scope_types:
  - system
  - project
- name: preset:show
  check_str: rule:context_is_admin or rule:project_reader
  description: List and show presets.
  scope_types:
  - system
  - project
