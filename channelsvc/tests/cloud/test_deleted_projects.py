"""Telling deleted projects from living ones, with a real Keystone."""

from channelsvc.tests import servers
from channelsvc.tests.cloud import base
from channelsvc.tests.cloud.lab import layout
from channelsvc.tests.cloud.lab.channels import deployment
from channelsvc.tests.cloud.lab.machines import hosts
from channelsvc.tests.cloud.lab.workloads import tenants

ACCOUNT = "etc/channelsvc/keystone.conf"


class DeletedProjectsTest(base.CloudTestCase):
    def project_with_a_quota(self):
        made = self.admin.identity.create(
            "project", name=tenants.unique("p"), enabled=False
        )
        self.admin.channel.update("quota", made["id"], channels=1)
        self.addCleanup(self.admin.channel.delete, f"/quotas/{made['id']}")
        return made["id"]

    def test_a_deleted_project_is_listed_and_a_disabled_one_is_not(self):
        deleted, disabled = (self.project_with_a_quota() for _ in range(2))
        self.addCleanup(self.admin.identity.delete, f"/projects/{disabled}")
        self.admin.identity.delete(f"/projects/{deleted}")
        path = hosts.CONTROLLER.root / ACCOUNT
        path.write_text(
            "[keystone]\nauth_type = password\n"
            f"auth_url = {layout.KEYSTONE_URL}\n"
            f"username = admin\npassword = {servers.PASSWORD}\n"
            "user_domain_name = Default\nsystem_scope = all\n"
        )
        path.chmod(0o644)
        self.addCleanup(path.unlink)
        command = "project", "list", "--deleted"

        listed = deployment.on_controller(
            "channelsvc-manage", f"--config-file=/{ACCOUNT}", *command
        )
        self.assertIn(deleted, listed)
        self.assertNotIn(disabled, listed)
