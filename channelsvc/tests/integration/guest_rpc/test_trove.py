"""Messages in the shapes that Trove's task manager and guest agent use."""

import json
import uuid

from cryptography.fernet import Fernet
import oslo_messaging

from channelsvc.tests.integration.guest_rpc import harness


class Sealing(oslo_messaging.Serializer):
    """Like Trove's, it turns each argument and the context into a cipher."""

    def __init__(self, key, **beside_context):
        self._cipher = Fernet(key)
        self._beside_context = beside_context

    def serialize_entity(self, context, entity):
        return self._cipher.encrypt(json.dumps(entity).encode()).decode()

    def deserialize_entity(self, context, entity):
        return json.loads(self._cipher.decrypt(entity))

    def serialize_context(self, context):
        sealed = self.serialize_entity(None, context)
        return {"context": sealed, **self._beside_context}

    def deserialize_context(self, context):
        return context | self.deserialize_entity(None, context["context"])


class Database:
    target = oslo_messaging.Target(version="1.1")

    def __init__(self):
        self.noted = []

    def prepare(self, context, packages, databases, memory_mb, backup_info):
        self.noted.append((context["auth_token"], databases, memory_mb))

    def list_databases(self, context, limit, marker, include_marker):
        return [self.noted[0][1], None]


class Conductor:
    def __init__(self):
        self.noted = []

    def heartbeat(self, context, instance_id, payload, sent):
        self.noted.append((context, instance_id, payload))


class Trove(harness.BridgeTestCase):
    def test_prepare_before_boot_then_calls_and_heartbeats(self):
        key, trove_id = Fernet.generate_key(), str(uuid.uuid4())
        topic, upward = f"guestagent.{trove_id}", f"{self.topic}-conductor"
        guest = self.add_guest(
            topic=topic,
            calls=("list_databases",),
            guest_casts={upward: ("heartbeat", "update_backup")},
            context_keys=("context", "csz-instance-id"),
        )
        manager = self.caller(
            topic=topic, version="1.0", serializer=Sealing(key)
        )
        databases = [{"_name": "shop", "_character_set": None}]
        manager.cast(
            {"auth_token": "for-swift"},
            "prepare",
            packages=[],
            databases=databases,
            memory_mb=2048,
            backup_info=None,
        )

        conductor = self.start_service(
            upward, endpoint=Conductor(), serializer=Sealing(key)
        )
        booted = self.boot(
            guest,
            target=oslo_messaging.Target(topic=topic, server=trove_id),
            endpoint=Database(),
            serializer=Sealing(key),
        )
        self.await_notes(booted.endpoint, [("for-swift", databases, 2048)])
        self.assertEqual(
            [databases, None],
            manager.prepare(timeout=1800).call(
                {}, "list_databases", limit=20, marker=None, include_marker=0
            ),
        )

        serializer = Sealing(key, **{"csz-instance-id": trove_id})
        booted.client(upward, serializer=serializer).cast(
            {"user": "trove"},
            "heartbeat",
            instance_id=trove_id,
            payload={"service_status": "healthy"},
            sent=1.5,
        )
        [(context, instance_id, payload)] = harness.until(
            lambda: conductor.noted, "the heartbeat"
        )
        self.assertEqual(trove_id, instance_id)
        self.assertEqual({"service_status": "healthy"}, payload)
        self.assertEqual("trove", context["user"])
        self.assertEqual(trove_id, context["csz-instance-id"])
        self.assertEqual(guest.instance_id, context["channel_instance_id"])
