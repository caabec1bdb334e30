"""What got a 202 arrives, in order and under one id, whatever befalls the gateways, the database and the receivers.

It needs Postgres's programs, PgBouncer and OpenSSL on the PATH, and root or sudo to mount the small disk that it fills.
FAULT_EVENTS is how many events the run with a standby has.
"""

import json
import os
import random
import shutil
import signal
import subprocess
import tempfile
import threading
import time
import unittest
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from postgres import IS_ROOT, PgBouncer, Postgres, Relay
from rig import Endpoint, Gateway, wait_for

PUBLISHERS, CONSUMERS, BATCH = 4, 10, 50
# So many and so short that no outage here makes a dead letter.
SCHEDULE = ("--retry-schedule", ",".join(["50ms"] * 2000))
EVENTS = int(os.environ.get("FAULT_EVENTS", 20_000))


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

    def start_postgres(self, folder, primary=None):
        database = Postgres(folder, primary)
        self.addCleanup(database.stop)
        database.start()
        return database

    def start_behind_relays(self):
        """Starts a primary and a standby, and two gateways that each reach the primary through a relay."""
        self.primary = self.start_postgres(self.folder / "primary")
        self.standby = self.start_postgres(self.folder / "standby", self.primary)
        self.relays = [Relay(self.primary) for _ in "ab"]
        for relay in self.relays:
            self.addCleanup(relay.close)
        urls = zip("ab", (relay.url for relay in self.relays), strict=True)
        self.gateways = [self.start(self.folder / name, "--database-url", url) for name, url in urls]

    def fail_over(self):
        self.primary.stop()
        self.standby.promote()
        for relay in self.relays:
            relay.target = self.standby

    def strike_while_locked(self, strike, recover):
        """Strikes the first gateway while it holds the log's lock. The other must then commit before that recovers."""
        victim, other = self.gateways
        locked = "SELECT 1 FROM pg_locks JOIN pg_stat_activity USING (pid) WHERE classid = 'log_head'::regclass::oid"
        locked += " AND mode = 'ExclusiveLock' AND granted AND state = 'idle in transaction'"
        locked += " AND state_change < now() - interval '0.2s'"
        is_struck = threading.Event()

        def keep_writing(number):
            while not is_struck.is_set():
                victim.call("PUT", f"/v1/consumers/busy{number}", {})

        def is_stuck():
            strike()
            time.sleep(0.3)
            return self.primary.sql(locked) or recover() or time.sleep(0.3)

        self.gateways = [other]
        for number in range(3):
            threading.Thread(target=keep_writing, args=(number,), daemon=True).start()
        try:
            wait_for("a strike under the lock", is_stuck)
            is_struck.set()
            started = time.monotonic()
            other.ok("PUT", "/v1/data-sources/bystander", {})
            other.ok("POST", "/v1/data-sources/bystander/events", {})
            print(f"the other gateway waited {time.monotonic() - started:.1f} s")
        finally:
            is_struck.set()
            recover()
        wait_for("recovery", lambda: victim.call("POST", "/v1/data-sources/bystander/events", {})[0] == 202)
        self.gateways = [victim, other]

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
                    wait_for("publishing", lambda due=number * step: len(self.accepted) >= due, 600)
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
        database = self.start_postgres(self.disk / "postgres")
        self.gateways = [self.start(self.folder / name, "--database-url", database.url) for name in "ab"]

        def restart_database():
            database.stop()
            time.sleep(1)
            database.start()

        def lose_one():
            self.gateways.pop().kill()

        kills = [self.kill_one] * 10
        self.endure(100_000, [*kills, restart_database, lambda: self.fill_disk(restart_database), *kills[1:], lose_one])

    def test_a_frozen_gateway_a_partition_and_a_failover_to_a_synchronous_standby(self):
        self.start_behind_relays()
        self.primary.sql("ALTER SYSTEM SET synchronous_standby_names = '*'")
        self.primary.sql("SELECT pg_reload_conf()")
        wait_for("the standby", lambda: self.primary.sql("SELECT sync_state FROM pg_stat_replication") == "sync")

        def freeze():
            send = self.gateways[0].process.send_signal
            self.strike_while_locked(lambda: send(signal.SIGSTOP), lambda: send(signal.SIGCONT))

        def partition():
            self.strike_while_locked(self.relays[0].cut, self.relays[0].mend)

        self.endure(EVENTS, [self.kill_one, freeze, partition, self.fail_over, self.kill_one])

    def test_a_failover_to_an_asynchronous_standby_misdelivers_nothing(self):
        self.start_behind_relays()
        running, other = self.gateways
        running.ok("PUT", "/v1/data-sources/s", {})
        written = self.primary.sql("SELECT pg_current_wal_lsn()")
        wait_for("the standby", lambda: self.standby.sql(f"SELECT pg_last_wal_replay_lsn() >= '{written}'") == "t")
        self.standby.stop()
        running.ok("PUT", "/v1/consumers/lost", {})
        running.ok("PUT", "/v1/subscriptions/lost", {"consumers": ["lost"]})
        running.ok("POST", "/v1/data-sources/s/events", {"n": 0})

        # The same positions are used for other entries before the first gateway can notice.
        running.process.send_signal(signal.SIGSTOP)
        self.primary.stop()
        self.standby.start()
        self.fail_over()
        wait_for("the other gateway", lambda: other.call("PUT", "/v1/consumers/new", {})[0] == 201)
        other.ok("PUT", "/v1/subscriptions/new", {"consumers": ["new"], "filter": "n = 99"})
        running.process.send_signal(signal.SIGCONT)
        wait_for("recovery", lambda: running.call("POST", "/v1/data-sources/s/events", [{"n": 1}, {"n": 99}])[0] == 202)
        pulled = running.ok("POST", "/v1/consumers/new/pull", {})["items"]
        self.assertEqual([(it["subscription"], it["data"]) for it in pulled], [("new", {"n": 99})])
        self.assertEqual(running.call("GET", "/v1/consumers/lost")[0], 404)

    def test_a_running_gateway_waits_for_a_restore_and_goes_by_the_backup(self):
        server = self.start_postgres(self.folder / "postgres")
        server.sql("CREATE DATABASE infod")
        url, backup = server.url.removesuffix("postgres") + "infod", self.folder / "backup"
        gateway = self.start(self.folder / "a", "--database-url", url)

        def subscribe(name):
            gateway.ok("PUT", f"/v1/consumers/{name}", {})
            gateway.ok("PUT", f"/v1/subscriptions/{name}", {"consumers": [name]})

        def publish(n):
            return gateway.call("POST", "/v1/data-sources/s/events", {"n": n})[0]

        gateway.ok("PUT", "/v1/data-sources/s", {})
        subscribe("kept")
        self.assertEqual(publish(1), 202)
        subprocess.run(["pg_dump", "--format", "custom", "--file", backup, url], check=True)
        subscribe("lost")
        self.assertEqual(publish(2), 202)

        server.sql("DROP DATABASE infod WITH (FORCE)")
        server.sql("CREATE DATABASE infod")
        for section in ("pre-data", "data", "post-data"):
            self.assertEqual(publish(3), 503, section)
            time.sleep(1.5)
            subprocess.run(["pg_restore", "--exit-on-error", "--section", section, "--dbname", url, backup], check=True)
        wait_for("recovery", lambda: publish(4) == 202)
        pulled = gateway.ok("POST", "/v1/consumers/kept/pull", {})["items"]
        self.assertEqual([it["data"]["n"] for it in pulled], [1, 4])
        self.assertEqual(gateway.call("GET", "/v1/consumers/lost")[0], 404)

    def test_two_gateways_behind_pgbouncer(self):
        database = self.start_postgres(self.folder / "postgres")
        pooler = PgBouncer(self.folder, database)
        self.addCleanup(pooler.stop)
        self.gateways = [self.start(self.folder / name, "--database-url", pooler.url) for name in "ab"]

        def restart_database():
            database.stop()
            database.start()

        self.endure(4000, [self.kill_one, restart_database, self.kill_one])

    def test_a_root_certificate_is_checked_under_sslmode_require(self):
        def openssl(name, *arguments):
            files = ["-keyout", self.folder / f"{name}.key", "-out", self.folder / f"{name}.pem"]
            key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-subj", f"/CN={name}"]
            subprocess.run(["openssl", "req", "-x509", *key, *files, *arguments], check=True, capture_output=True)

        for authority in ("right", "wrong"):
            openssl(authority)
        extensions = ["-addext", "basicConstraints=CA:FALSE", "-addext", "subjectAltName=DNS:database.example"]
        openssl("server", "-CA", self.folder / "right.pem", "-CAkey", self.folder / "right.key", *extensions)
        if IS_ROOT:
            shutil.chown(self.folder / "server.key", "postgres")
        database = Postgres(self.folder / "postgres")
        self.addCleanup(database.stop)
        database.start(f"-c ssl=on -c ssl_cert_file={self.folder}/server.pem -c ssl_key_file={self.folder}/server.key")

        url = f"{database.url}?sslmode=require&sslpassword=Nightjar&sslrootcert={self.folder}"
        self.start(self.folder / "a", "--database-url", f"{url}/right.pem")
        with self.assertRaisesRegex(AssertionError, "certificate"):
            self.start(self.folder / "b", "--database-url", f"{url}/wrong.pem")
        self.assertNotIn("Nightjar", (self.folder / "log").read_text())

    def test_one_gateway_on_sqlite(self):
        self.gateways = [self.start(self.disk / "data")]
        self.endure(20_000, [self.kill_one, self.fill_disk, *[self.kill_one] * 4])


if __name__ == "__main__":
    unittest.main()
