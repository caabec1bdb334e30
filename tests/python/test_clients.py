"""Libraries that others wrote work with the gateway. They are in requirements.txt."""

import json
import os
import tempfile
import unittest
from http.client import HTTPConnection
from unittest import mock

from cloudevents.core.bindings.http import HTTPMessage, from_http_event, to_binary_event, to_structured_event
from cloudevents.core.v1.event import CloudEvent
from prometheus_client.parser import text_string_to_metric_families
from SPARQLWrapper import CSV, GET, JSON, POST, TURTLE, XML, SPARQLWrapper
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

    def test_the_cloudevents_sdk_publishes_in_both_modes(self):
        self.consumer()
        for number, encode in enumerate([to_binary_event, to_structured_event]):
            event = CloudEvent(
                {"id": str(number), "type": "port.call", "source": "/pilots"}, {"name": f"Bodø {number}"}
            )
            message, connection = encode(event), HTTPConnection(self.gateway.url.removeprefix("http://"))
            self.addCleanup(connection.close)
            headers = {**message.headers, "authorization": f"Bearer {self.gateway.token}"}
            connection.request("POST", "/v1/data-sources/s/events", message.body, headers)
            self.assertEqual(connection.getresponse().status, 202)
            sent = from_http_event(HTTPMessage(*wait_for("a delivery", lambda: self.requests).pop()))
            self.assertEqual((sent.get_extension("originid"), sent.get_data()), (str(number), event.get_data()))

    @mock.patch.dict(os.environ, no_proxy="*")
    def test_sparqlwrapper(self):
        self.gateway.ok("PUT", "/v1/admin/knowledge/k", '<urn:a> <urn:p> "Bodø".'.encode(), content_type="text/turtle")
        client = SPARQLWrapper(f"{self.gateway.url}/v1/knowledge/sparql")
        client.addCustomHttpHeader("Authorization", f"Bearer {self.gateway.token}")

        def ask(form, syntax):
            client.setQuery(f"{form} WHERE {{ <urn:a> <urn:p> ?name }}")
            client.setReturnFormat(syntax)
            return client.queryAndConvert()

        for method in (GET, POST):
            client.setMethod(method)
            self.assertEqual(ask("SELECT *", JSON)["results"]["bindings"][0]["name"]["value"], "Bodø")
            self.assertEqual(ask("SELECT *", XML).getElementsByTagName("literal")[0].firstChild.data, "Bodø")
            self.assertEqual(ask("SELECT *", CSV).decode().split(), ["name", "Bodø"])
            self.assertIn("Bodø", ask("CONSTRUCT", TURTLE).decode())
            self.assertEqual([str(name) for name in ask("CONSTRUCT", XML).objects()], ["Bodø"])

    def test_metrics(self):
        self.consumer()
        self.delivered()
        page = self.gateway.call("GET", "/metrics")[1].decode()
        families = {family.name: family for family in text_string_to_metric_families(page)}
        self.assertEqual(families["infod_events"].samples[0].value, 1)
        self.assertEqual(families["infod_stage_seconds"].type, "histogram")


if __name__ == "__main__":
    unittest.main()
