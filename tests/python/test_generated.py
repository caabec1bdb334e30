"""Clients that are generated from the served OpenAPI document publish, subscribe and pull."""

import importlib
import pkgutil
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from rig import Gateway

NODE_PROJECT = Path(__file__).resolve().parents[1] / "browser"


class GeneratedClients(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.gateway = Gateway(self.folder / "data", self.folder / "log")
        self.addCleanup(self.gateway.kill)
        self.gateway.start()
        (self.folder / "openapi.json").write_bytes(self.gateway.call("GET", "/openapi.json")[1])

    def run_program(self, *command):
        done = subprocess.run(command, cwd=self.folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        self.assertEqual(done.returncode, 0, done.stdout)
        return done.stdout

    def test_python(self):
        (self.folder / "settings.json").write_text('{"post_hooks": []}')
        flags = "--path openapi.json --config settings.json --output-path infod --meta none"
        printed = self.run_program(sys.executable, "-m", "openapi_python_client", "generate", *flags.split())
        self.assertNotIn("will not be generated", printed)
        sys.path.append(str(self.folder))
        for module in pkgutil.walk_packages([str(self.folder / "infod/api")], "infod.api."):
            importlib.import_module(module.name)
        models = importlib.import_module("infod.models")
        client = importlib.import_module("infod").AuthenticatedClient(
            self.gateway.url, self.gateway.token, raise_on_unexpected_status=True, httpx_args={"trust_env": False}
        )

        def call(operation, *path, **arguments):
            answer = importlib.import_module(f"infod.api.{operation}").sync(*path, client=client, **arguments)
            self.assertNotIsInstance(answer, models.Problem)
            return answer

        call("data_sources.put_source", "s", body=models.DataSource())
        call("consumers.put_consumer", "c", body=models.Consumer())
        call("subscriptions.put_subscription", "c", body=models.Subscription(consumers=["c"], filter_="speed > 80"))
        for speed in (70, 90):
            accepted = call("data_sources.publish", "s", body=models.Record.from_dict({"speed": speed}), topic="road")
        [item] = call("consumers.pull", "c", body=models.PullRequest(max_=10)).items
        self.assertEqual((item.eventid, item.topic, item.data), (accepted.ids[0], "road", {"speed": 90}))
        call("consumers.acknowledge", "c", body=models.Acknowledgement(ids=[item.id]))
        self.assertEqual(call("consumers.queue_status", "c").backlog, 0)
        self.assertEqual(call("subscriptions.list_subscriptions").items[0].filter_, "speed > 80")

    def test_typescript(self):
        (self.folder / "node_modules").symlink_to(NODE_PROJECT / "node_modules")
        shutil.copy(NODE_PROJECT / "generated_client.mts", self.folder)
        self.run_program("node_modules/.bin/openapi-typescript", "openapi.json", "--output", "infod.d.mts")
        flags = "--strict --target es2022 --module nodenext --lib es2024,dom,dom.iterable"
        self.run_program("node_modules/.bin/tsc", *flags.split(), "generated_client.mts")
        script = "import { play } from './generated_client.mjs'; console.log(await play(...process.argv.slice(1)))"
        printed = self.run_program("node", "--input-type=module", "-e", script, self.gateway.url, self.gateway.token)
        self.assertEqual(printed, '[{"speed":90},{"speed":100}]\n')


if __name__ == "__main__":
    unittest.main()
