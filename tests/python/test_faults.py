"""What got a 202 arrives, in order and under one id, whatever befalls the gateways, the database and the receivers.

It needs Postgres's programs on the PATH, and root or sudo to mount the small disk that it fills.
"""

import json
import os
import random
import shutil
import subprocess
import tempfile
import threading
import time
import unittest
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from rig import Endpoint, Gateway, unused_port, wait_for

PUBLISHERS, CONSUMERS, BATCH = 4, 10, 50
# So many and so short that no outage here makes a dead letter.
SCHEDULE = ("--retry-schedule", ",".join(["50ms"] * 2000))
IS_ROOT = os.geteuid() == 0


class Postgres:
    def __init__(self, folder):
        self.folder, self.port = folder, unused_port()
        self.url = f"postgres://postgres@127.0.0.1:{self.port}/postgres"
        folder.mkdir()
        if IS_ROOT:
            shutil.chown(folder, "postgres")
        assert self.run("initdb", "--username", "postgres", "--auth", "trust", "--encoding", "UTF8", "--no-locale")

    def run(self, *command):
        user = ["runuser", "-u", "postgres", "--"] if IS_ROOT else []
        return (
            subprocess.run([*user, *command, "--pgdata", self.folder], cwd="/", stdout=subprocess.DEVNULL).returncode
            == 0
        )

    def start(self):
        settings = f"-p {self.port} -c listen_addresses=127.0.0.1 -k '' -c max_wal_size=64MB -c min_wal_size=32MB"
        assert self.run("pg_ctl", "start", "--wait", "--log", os.devnull, "--options", settings)

    def stop(self):
        """With no time to finish anything."""
        self.run("pg_ctl", "stop", "--wait", "--mode", "immediate")


class Faults(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.folder.chmod(0o755)
        self.disk, sudo = self.folder / "disk", [] if IS_ROOT else ["sudo", "--non-interactive"]
        self.disk.mkdir()
        subprocess.run([*sudo, "mount", "-t", "tmpfs", "-o", "size=600m", "tmpfs", self.disk], check=True)
        self.addCleanup(subprocess.run, [*sudo, "umount", "--lazy", self.disk], check=True)
        self.random, self.lock, self.is_over = random.Random(1), threading.Lock(), False
        self.accepted, self.allowed, self.statuses, self.arrivals = {}, 0, Counter(), []
        self.endpoint = Endpoint(self.flap)
        self.addCleanup(self.endpoint.stop)

    def flap(self, headers, body):
        """Each consumer is down for a fifth of every second, and sometimes hangs up on what it has taken."""
        notifications = json.loads(body)
        notifications = notifications if isinstance(notifications, list) else [notifications]
        if (time.monotonic() + int(notifications[0]["consumer"]) / CONSUMERS) % 1 < 0.2:
            return 503
        with self.lock:
            self.arrivals += [
                (it["consumer"], it["id"], it["eventid"], it["data"]["by"], it["data"]["n"]) for it in notifications
            ]
            return None if self.random.random() < 0.005 else 200

    def start(self, name, *flags):
        gateway = Gateway(name, self.folder / "log", *SCHEDULE, *flags)
        self.addCleanup(gateway.kill)
        gateway.start()
        return gateway

    def publish(self, by, count):
        """As a careful client does: one batch at a time, sent again under its key until it is accepted."""
        for first in range(0, count, BATCH):
            wait_for("the next fault", lambda: self.is_over or len(self.accepted) < self.allowed, 600)
            batch = [{"by": by, "n": n, "to": n % CONSUMERS} for n in range(first, first + BATCH)]
            while not self.is_over:
                path, key = f"/v1/data-sources/{by}/events", str(first)
                status, answer = self.random.choice(self.gateways).call("POST", path, batch, idempotency_key=key)
                self.statuses[status] += 1
                if status == 202:
                    self.accepted.update(zip(json.loads(answer)["ids"], ((by, it["n"]) for it in batch), strict=True))
                    break
                assert status in (None, 503), answer
                time.sleep(0.05)

    def kill_one(self):
        gateway = self.random.choice(self.gateways)
        gateway.kill()
        gateway.start()

    def fill_disk(self, recover=lambda: None):
        ballast, refused = self.disk / "ballast", self.statuses[503]
        allowed, self.allowed = self.allowed, float("inf")

        def is_refusing():
            with suppress(OSError), ballast.open("ab", buffering=0) as file:
                while file.write(bytes(1 << 20)):
                    pass
            return self.statuses[503] > refused + 3

        wait_for("refusals on a full disk", is_refusing)
        self.allowed = allowed
        ballast.unlink()
        recover()

    def endure(self, events, faults):
        first = self.gateways[0]
        for by in range(PUBLISHERS):
            first.ok("PUT", f"/v1/data-sources/{by}", {})
        for to in map(str, range(CONSUMERS)):
            delivery = {} if to in "01" else {"bundle": {"count": 40}, "gzip": to in "2468"}
            first.ok("PUT", f"/v1/consumers/{to}", {"endpoint": {"url": self.endpoint.url}, "delivery": delivery})
            first.ok("PUT", f"/v1/subscriptions/{to}", {"consumers": [to], "filter": f'"to" = {to}'})

        step = events // (len(faults) + 1)
        with ThreadPoolExecutor(PUBLISHERS) as pool:
            publishers = [pool.submit(self.publish, by, events // PUBLISHERS) for by in range(PUBLISHERS)]
            try:
                for number, fault in enumerate(faults, 1):
                    self.allowed = number * step + step // 2
                    wait_for("publishing", lambda due=number * step: len(self.accepted) >= due)
                    self.assertLess(len(self.accepted), events, "the faults came too late")
                    fault()
                self.allowed = float("inf")
                [publisher.result() for publisher in publishers]
            finally:
                self.is_over = True

        def is_empty():
            queues = [self.gateways[0].ok("GET", f"/v1/consumers/{to}/queue") for to in range(CONSUMERS)]
            self.assertFalse(any(queue["dead_letters"] for queue in queues))
            return not any(queue["backlog"] for queue in queues) or time.sleep(0.5)

        wait_for("the queues' end", is_empty, 600)
        self.judge(events)

    def judge(self, events):
        self.assertEqual(len(self.accepted), events)
        ids, last = {}, {}
        for consumer, notification, event, by, n in self.arrivals:
            self.assertEqual((self.accepted[event], n % CONSUMERS), ((by, n), int(consumer)))
            if event not in ids:
                self.assertGreater(n, last.get((consumer, by), -1), "out of order")
                last[consumer, by] = n
            self.assertEqual(ids.setdefault(event, notification), notification, "a duplicate under another id")
        self.assertEqual(len(ids), events, "some are lost")
        print(
            f"{events} arrived, with {len(self.arrivals) - events} duplicates; the publishers got {dict(self.statuses)}"
        )

    def test_two_gateways_on_postgres(self):
        database = Postgres(self.disk / "postgres")
        self.addCleanup(database.stop)
        database.start()
        self.gateways = [self.start(self.folder / name, "--database-url", database.url) for name in "ab"]

        def restart_database():
            database.stop()
            time.sleep(1)
            database.start()

        def lose_one():
            self.gateways.pop().kill()

        kills = [self.kill_one] * 10
        self.endure(100_000, [*kills, restart_database, lambda: self.fill_disk(restart_database), *kills[1:], lose_one])

    def test_one_gateway_on_sqlite(self):
        self.gateways = [self.start(self.disk / "data")]
        self.endure(20_000, [self.kill_one, self.fill_disk, *[self.kill_one] * 4])


if __name__ == "__main__":
    unittest.main()
