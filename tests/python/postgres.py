"""Postgres servers of a test's own, and what may stand between them and a gateway. All of it is on loopback."""

import os
import shutil
import socket
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

from rig import unused_port, wait_for

IS_ROOT = os.geteuid() == 0
# Postgres and PgBouncer refuse to run as root.
AS_SERVER = ["setpriv", "--reuid", "postgres", "--regid", "postgres", "--init-groups"] if IS_ROOT else []


def url_at(port: int) -> str:
    return f"postgres://postgres@127.0.0.1:{port}/postgres"


class Postgres:
    """A new server or, with `primary`, a standby of that one."""

    def __init__(self, folder: Path, primary: "Postgres | None" = None):
        self.folder, self.port = folder, unused_port()
        self.url = url_at(self.port)
        folder.mkdir(mode=0o700)
        if IS_ROOT:
            shutil.chown(folder, "postgres")
        if primary:
            assert self.run("pg_basebackup", "--dbname", primary.url, "--write-recovery-conf", "--checkpoint", "fast")
        else:
            assert self.run("initdb", "--username", "postgres", "--auth", "trust", "--encoding", "UTF8", "--no-locale")

    def run(self, *command: str) -> bool:
        command = [*AS_SERVER, *command, "--pgdata", self.folder]
        return subprocess.run(command, cwd="/", stdout=subprocess.DEVNULL).returncode == 0

    def sql(self, statement: str) -> str:
        return subprocess.check_output(["psql", "-XAtq", self.url, "--command", statement], text=True).strip()

    def start(self, settings: str = "") -> None:
        settings += f" -p {self.port} -c listen_addresses=127.0.0.1 -k '' -c max_wal_size=64MB -c min_wal_size=32MB"
        assert self.run("pg_ctl", "start", "--wait", "--log", os.devnull, "--options", settings)

    def stop(self) -> None:
        """With no time to finish anything."""
        if (self.folder / "postmaster.pid").exists():
            self.run("pg_ctl", "stop", "--wait", "--mode", "immediate")

    def promote(self) -> None:
        assert self.run("pg_ctl", "promote", "--wait")


class PgBouncer:
    """In transaction mode, with fewer connections to the server than two gateways make to it."""

    def __init__(self, folder: Path, server: Postgres):
        port = unused_port()
        self.url = url_at(port)
        settings = folder / "pgbouncer.ini"
        settings.write_text(
            f"[databases]\npostgres = host=127.0.0.1 port={server.port} user=postgres\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n"
            "pool_mode = transaction\ndefault_pool_size = 12\nserver_login_retry = 1\n"
        )
        self.process = subprocess.Popen([*AS_SERVER, "pgbouncer", "--quiet", settings], cwd="/")

        def is_listening() -> bool:
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        wait_for("PgBouncer", is_listening)

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()


class Relay:
    """Passes connections on to the server that `target` names at the time, as a virtual address does."""

    def __init__(self, target: Postgres):
        self.target, self.is_cut = target, False
        self.sockets: list[socket.socket] = []
        self.lost: set[socket.socket] = set()
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = url_at(self.listener.getsockname()[1])
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self) -> None:
        with suppress(OSError):
            while client := self.listener.accept()[0]:
                self.sockets.append(client)
                if not self.is_cut:
                    self.connect(client)

    def connect(self, client: socket.socket) -> None:
        try:
            server = socket.create_connection(("127.0.0.1", self.target.port))
        except OSError:
            return client.close()
        self.sockets.append(server)
        for source, sink in ((client, server), (server, client)):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self.carry, args=(source, sink), daemon=True).start()

    def carry(self, source: socket.socket, sink: socket.socket) -> None:
        with suppress(OSError):
            while (data := source.recv(1 << 16)) and source not in self.lost:
                sink.sendall(data)
        if source not in self.lost:
            with suppress(OSError):
                sink.shutdown(socket.SHUT_RDWR)

    def cut(self) -> None:
        """Its connections stay open and never carry anything again. Nor do new ones, until it is mended."""
        self.is_cut = True
        self.lost.update(self.sockets)

    def mend(self) -> None:
        self.is_cut = False

    def close(self) -> None:
        for end in (self.listener, *self.sockets):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
            end.close()
