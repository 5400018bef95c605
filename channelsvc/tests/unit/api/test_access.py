from oslo_context import context

from channelsvc import policies
from channelsvc.api import routes
from channelsvc.policies import access
from channelsvc.tests import base


class AccessTest(base.TestCase):
    def allowed(self, owner, **token):
        caller = context.RequestContext(overwrite=False, **token)
        rights = access.Access(access.Policy(self.make_conf()), caller)
        return {
            rule.name
            for rule in policies.list_rules()
            if rule.scope_types and rights.may(rule.name, owner)
        }

    def test_the_scope_of_a_token_counts(self):
        admin = self.allowed("alice", roles=["admin"], project_id="admin")
        self.assertIn("channel:unrestricted", admin)
        self.assertEqual(
            admin, self.allowed("alice", roles=["admin"], system_scope="all")
        )
        self.assertEqual(
            set(), self.allowed("alice", roles=["admin"], domain_id="default")
        )

    def test_a_token_with_no_project_is_a_member_of_none(self):
        for project_id in None, "None":
            self.assertEqual(
                set(),
                self.allowed(project_id, roles=["member"], system_scope="all"),
            )

    def test_a_request_looks_for_the_policy_files_once(self):
        conf, looked_for = self.make_conf(), []
        rules, find_file = access.Policy(conf), conf.find_file
        self.patch(
            type(conf),
            "find_file",
            lambda _, name: looked_for.append(name) or find_file(name),
        )
        caller = context.RequestContext(overwrite=False, roles=["admin"])
        rights = access.Access(rules, caller)
        for project_id in "alice", "bob":
            self.assertTrue(rights.may("channel:unrestricted", project_id))
        self.assertEqual(["policy.yaml", "policy.d"], looked_for)

    def test_policies_document_only_routes_that_exist(self):
        documented = {
            (operation["method"], operation["path"])
            for rule in policies.list_rules()
            for operation in getattr(rule, "operations", ())
        }
        served = {(route.method, route.path) for route in routes.ROUTES}
        self.assertEqual(set(), documented - served)
