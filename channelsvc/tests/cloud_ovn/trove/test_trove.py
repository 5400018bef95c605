"""Trove's how-to, from create to a backup, with no management network."""

import gzip

from channelsvc.tests import daemon, manual
from channelsvc.tests.cloud import base
from channelsvc.tests.cloud.lab.workloads import guests, tenants
from channelsvc.tests.cloud_ovn.trove import services

#: What the guest dials, and the status that shows the backend has answered.
DIALLED = {
    "http://169.254.169.254:5000/v2/": "200",
    "http://169.254.169.254:8080/v1/AUTH_anyone": "401",
}


class TroveTest(base.CloudTestCase):
    def follow(self, verb):
        """Run those of the how-to's commands that begin with a verb."""
        commands = manual.channel_commands("jobs/trove.rst")
        for command in (x for x in commands if x.startswith(verb)):
            link = " --link unix" if "--servers" in command else ""
            self.cli(self.admin, f"channel {command}{link}")

    def trove(self, method, path, body=None):
        url = f"http://controller:{services.API_PORT}/v1.0"
        reply = self.alice.session.request(
            f"{url}/{self.alice.project_id}{path}",
            method,
            json=body,
            headers={"Accept": "application/json"},
        )
        return next(iter(reply.json().values())) if reply.content else None

    def await_trove(self, path, status):
        def reached():
            seen = self.trove("GET", path)
            self.assertNotIn(seen["status"], ("ERROR", "FAILED"), seen)
            return seen["status"] == status

        guests.await_openstack(reached, f"{path} to be {status}")
        return self.trove("GET", path)

    def plug_server(self, project_id, instance):
        """Return the guest of the server that Trove boots."""
        path = f"/servers/detail?all_tenants=1&project_id={project_id}"

        def booted():
            self.assertEqual("BUILD", self.trove("GET", instance)["status"])
            return bool(self.admin.compute.get(f"{path}&status=ACTIVE"))

        guests.await_openstack(booted, "Trove's server")
        (server,) = self.admin.compute.get(path)
        self.addCleanup(self.admin.compute.delete, f"/servers/{server['id']}")
        (port,) = self.admin.network.get(f"/ports?device_id={server['id']}")
        self.assertEqual(project_id, port["project_id"])
        guest = self.new_guest()
        guest.plug(port["id"])
        guest.lease()
        return guest

    def statuses(self, guest):
        """Return the status that each URL gives the guest; 000 for none."""
        curl = 'curl -s -m 10 -o /dev/null -w "%{http_code}" "$0" || true'
        return {url: guest.run("sh", "-c", curl, url) for url in DIALLED}

    def test_from_create_to_a_backup_in_swift(self):
        trove = self.useFixture(services.Trove())
        self.follow("create")
        (channel,) = self.admin.channel.get("/channels?name=trove")
        trove.configure_guests(channel["id"])
        network = tenants.Network(self.alice)
        flavor = self.admin.compute.create(
            "flavor", name=tenants.unique("db"), vcpus=1, ram=512, disk=1
        )
        self.addCleanup(self.admin.compute.delete, f"/flavors/{flavor['id']}")
        trove.wait()

        wanted = {
            "name": "orders",
            "flavorRef": flavor["id"],
            "datastore": {"type": "mariadb", "version": services.VERSION},
            "nics": [{"network_id": network.id}],
        }
        made = self.trove("POST", "/instances", {"instance": wanted})
        instance = f"/instances/{made['id']}"
        guest = self.plug_server(trove.project_id, instance)
        agent = trove.boot(guest, channel["id"])

        # With nothing bound, the guest reaches nothing.
        def gave_up():
            agent.wait()
            return "/dev/virtio-ports/channel." in agent.log.read_text()

        guests.await_openstack(gave_up, "the agent to miss its link")
        self.assertEqual(dict.fromkeys(DIALLED, "000"), self.statuses(guest))
        self.assertEqual("BUILD", self.trove("GET", instance)["status"])

        self.follow("rule create")
        self.await_trove(instance, "ACTIVE")
        self.assertEqual(DIALLED, self.statuses(guest))
        (binding,) = self.admin.channel.get(
            f"/bindings?channel_id={channel['id']}"
        )
        self.assertEqual(
            (guest.instance_id, made["id"]),
            (binding["server_id"], binding["alias"]),
        )

        shop = {"databases": [{"name": "shop"}]}
        self.trove("POST", f"{instance}/databases", shop)
        guests.await_openstack(
            lambda: (
                {"name": "shop"} in self.trove("GET", f"{instance}/databases")
            ),
            "the new database",
        )
        wanted = {"name": "nightly", "instance": made["id"]}
        backup = self.trove("POST", "/backups", {"backup": wanted})
        backup = self.await_trove(f"/backups/{backup['id']}", "COMPLETED")
        stored = self.alice.session.get(backup["locationRef"])
        self.assertIn(b"shop/db.opt", gzip.decompress(stored.content))

        self.assertEqual(
            "ONLINE",
            self.admin.channel.get(f"/bindings/{binding['id']}")[
                "operating_status"
            ],
        )
        # Nor, even now, does it reach the broker or the backends themselves.
        for address in "192.0.2.1/5672", "192.0.2.10/8080":
            dial = guest.command("timeout", "2", "bash", "-c")
            self.assertFalse(daemon.succeeds(*dial, f": >/dev/tcp/{address}"))
