"""Libraries that others wrote accept what the gateway sends. They are in requirements.txt."""

import json
import tempfile
import unittest

from cloudevents.core.bindings.http import HTTPMessage, from_http_event
from prometheus_client.parser import text_string_to_metric_families
from standardwebhooks import Webhook, WebhookVerificationError

from rig import Endpoint, Gateway, wait_for


class Clients(unittest.TestCase):
    def setUp(self):
        folder = self.enterContext(tempfile.TemporaryDirectory())
        self.gateway, self.requests = Gateway(f"{folder}/data", f"{folder}/log"), []
        self.addCleanup(self.gateway.kill)
        self.gateway.start()
        self.endpoint = Endpoint(lambda headers, body: self.requests.append((headers, body)) or 200)
        self.addCleanup(self.endpoint.stop)
        self.gateway.ok("PUT", "/v1/data-sources/s", {"key": "name"})

    def consumer(self, **delivery):
        entry = self.gateway.ok(
            "PUT", "/v1/consumers/c", {"endpoint": {"url": self.endpoint.url}, "delivery": delivery}
        )
        self.gateway.ok("PUT", "/v1/subscriptions/c", {"consumers": ["c"]})
        return entry["secret"]

    def delivered(self, body=b'{"name": "Bod\xc3\xb8 2"}'):
        self.gateway.ok("POST", "/v1/data-sources/s/events", body)
        return wait_for("a delivery", lambda: self.requests).pop()

    def assert_is_the_event(self, headers, body):
        event = from_http_event(HTTPMessage(headers, body))
        self.assertEqual((event.get_type(), event.get_subject()), ("infod.event", "Bodø 2"))
        self.assertEqual((event.get_data(), event.get_extension("change")), ({"name": "Bodø 2"}, "added"))

    def test_a_notification(self):
        secret, (headers, body) = self.consumer(), self.delivered()
        self.assertEqual(Webhook(secret).verify(body, headers)["id"], headers["webhook-id"])
        self.assertRaises(WebhookVerificationError, Webhook(secret).verify, body + b" ", headers)
        self.assert_is_the_event(headers, body)

    def test_original_bytes_in_binary_mode(self):
        secret, (headers, body) = self.consumer(original=True), self.delivered()
        self.assertEqual(Webhook(secret).verify(body, headers), {"name": "Bodø 2"})
        self.assert_is_the_event(headers, body)

    def test_a_compressed_bundle(self):
        secret, (headers, body) = self.consumer(bundle={}, gzip=True), self.delivered()
        [event] = Webhook(secret).verify(body, headers)
        self.assert_is_the_event({"content-type": "application/cloudevents+json"}, json.dumps(event).encode())

    def test_a_ping_under_both_secrets_of_a_rotation(self):
        old, new = self.consumer(), self.gateway.ok("POST", "/v1/consumers/c/rotate-secret", {})["secret"]
        self.gateway.ok("POST", "/v1/consumers/c/ping", {})
        [(headers, body)] = self.requests
        self.assertEqual(Webhook(old).verify(body, headers), Webhook(new).verify(body, headers))
        self.assertEqual(from_http_event(HTTPMessage(headers, body)).get_type(), "infod.ping")

    def test_metrics(self):
        self.consumer()
        self.delivered()
        page = self.gateway.call("GET", "/metrics")[1].decode()
        families = {family.name: family for family in text_string_to_metric_families(page)}
        self.assertEqual(families["infod_events"].samples[0].value, 1)
        self.assertEqual(families["infod_stage_seconds"].type, "histogram")


if __name__ == "__main__":
    unittest.main()
