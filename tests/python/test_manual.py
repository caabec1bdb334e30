"""The README and the tutorials do what they say, and every link between the project's pages leads somewhere.

A page's `sh` blocks are typed in order into one bash, in an empty folder. Each `text` block must then be printed,
as whole lines, since the `sh` block before it; `…` in it stands for any part of a line. `cargo run --` runs the
binary under test, and other cargo commands are skipped. It needs bash, curl and Mosquitto.
"""

import os
import re
import signal
import subprocess
import sys
import tempfile
import unittest
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from rig import BINARY, unused_port, wait_for

ROOT = Path(__file__).resolve().parents[2]
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
GATEWAY = "8080"
PORTS = [GATEWAY, "9000", "1883"]
# Each of these gets a terminal of its own, and is ready once it has printed this.
LASTING = {
    "infod serve": "infod is listening",
    "infod demo --keep": "console#token=",
    "infod subscribe": "Subscribed as",
    "python3 receiver.py": "Listening",
    "mosquitto -c": " running",
    "mosquitto_sub": "Subscribed",
}
APART = re.compile(f"^((?:cargo |{'|'.join(map(re.escape, LASTING))}).*)$", re.MULTILINE)
# A block that only looks is typed again until it shows what it should, as a reader would.
LOOKS = re.compile(r"((infod get|\w+ GET) .*\n)+")
REFUSAL = re.compile(r'^.*(?:"about:blank"|:Fault>).*$', re.MULTILINE)
NO_MATCH = "3"


def shows(expected, output):
    lines = (".*".join(map(re.escape, line.rstrip().split("…"))) for line in expected.splitlines())
    return re.search("^" + " *\n".join(lines) + " *$", output, re.MULTILINE)


class Terminal:
    def __init__(self, log, folder, environment, *arguments):
        self.log, self.seen = log, 0
        with open(log, "ab") as output:
            self.process = subprocess.Popen(
                ["bash", "--norc", "-o", "pipefail", *arguments],
                cwd=folder,
                env=environment,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    def news(self):
        return self.log.read_bytes()[self.seen :].decode(errors="replace")

    def clear(self):
        self.seen = self.log.stat().st_size

    def close(self):
        if self.process.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
        self.process.communicate()


class Reader:
    """Follows one page. The ports that it names are swapped for free ones."""

    def __init__(self, scratch):
        self.scratch, self.folder, self.terminals = scratch, scratch / "folder", []
        self.folder.mkdir()
        (scratch / "bin").mkdir()
        (scratch / "bin/infod").symlink_to(BINARY)
        (scratch / "bin/python3").symlink_to(Path(sys.executable).resolve())
        ports = set()
        while len(ports) < len(PORTS):
            ports.add(str(unused_port()))
        self.ports = dict(zip(PORTS, ports, strict=True))
        self.environment = {
            "PATH": f"{scratch}/bin:{os.environ['PATH']}",
            "HOME": str(scratch),
            "TMPDIR": str(scratch),
            "INFOD_LISTEN": f"127.0.0.1:{self.ports[GATEWAY]}",
        }
        self.shell = self.open()

    def open(self, *arguments):
        log = self.scratch / f"terminal-{len(self.terminals)}"
        self.terminals.append(Terminal(log, self.folder, self.environment, *arguments))
        return self.terminals[-1]

    def close(self):
        for terminal in reversed(self.terminals):
            terminal.close()

    def start(self, command, ready):
        terminal = self.open("-c", f"exec stdbuf -oL {command}")
        wait_for(command, lambda: terminal.process.poll() is not None or ready in terminal.news())
        assert ready in terminal.news(), f"{command} has ended"

    def type(self, commands):
        script, failures, done = (self.scratch / name for name in ["script", "failures", "done"])
        script.write_text(f"trap 'echo $? >>\"{failures}\"' ERR\n{commands}\ntrap - ERR\n", "utf-8")
        failures.write_text("")
        done.write_text("")
        self.shell.process.stdin.write(f'source "{script}" </dev/null; echo $? >"{done}"\n'.encode())
        self.shell.process.stdin.flush()
        wait_for(commands, lambda: done.read_text() or self.shell.process.poll() is not None)
        assert done.read_text() == "0\n", "the shell did not get to the end"
        allowed = {NO_MATCH} if "infod explain" in commands else set()
        assert set(failures.read_text().split()) <= allowed, f"exit code {failures.read_text()}"

    def run(self, block):
        for terminal in self.terminals:
            terminal.clear()
        for part in APART.split(block):
            if ready := next((ready for name, ready in LASTING.items() if part.startswith(name)), None):
                self.start(part, ready)
            elif part.strip() and not part.startswith("cargo "):
                self.type(part)

    def step(self, block, outputs):
        def is_shown():
            if LOOKS.fullmatch(block):
                self.run(block)
            return all(any(shows(output, it.news()) for it in self.terminals) for output in outputs)

        self.run(block)
        wait_for("this output:\n" + "".join(outputs), is_shown, 60)
        for refusal in REFUSAL.findall(self.shell.news()):
            lines = [line for output in outputs for line in output.splitlines()]
            assert any(shows(line, refusal) for line in lines), "a refusal that the page does not show"

    def follow(self, page):
        text = re.sub(rf"\b({'|'.join(PORTS)})\b", lambda port: self.ports[port[0]], page.read_text("utf-8"))
        text = text.replace("cargo run -- ", "infod ")
        steps = []
        for language, block in FENCE.findall(text):
            assert language in ("sh", "text"), f"a block that is neither run nor checked:\n{block}"
            if language == "sh":
                steps.append((block, []))
            else:
                steps[-1][1].append(block)
        assert any(outputs for _, outputs in steps), "the page shows no output"
        for block, outputs in steps:
            try:
                self.step(block, outputs)
            except AssertionError as failure:
                printed = "".join(terminal.news() for terminal in self.terminals)
                raise AssertionError(f"{failure}\nThe commands:\n{block}They printed:\n{printed}") from None


def pages():
    for folder, folders, files in os.walk(ROOT):
        folders[:] = [name for name in folders if name not in ("node_modules", "target") and name[0] != "."]
        yield from (Path(folder, name) for name in files if name.endswith(".md"))


def prose(page):
    return FENCE.sub("", page.read_text("utf-8"))


def anchors(page):
    """As GitHub names them."""
    found = set()
    for heading in re.findall(r"^#+ +(.*?) *$", prose(page), re.MULTILINE):
        words = re.sub(r"\[(.*?)\]\(.*?\)", r"\1", heading).lower()
        name = first = re.sub(r"[^\w -]", "", words).replace(" ", "-")
        count = 0
        while name in found:
            count += 1
            name = f"{first}-{count}"
        found.add(name)
    return found


def links(page):
    text = re.sub(r"`[^`\n]*`", "", prose(page))
    targets = re.findall(r"\]\(([^)\s]+)", text) + re.findall(r"^\[[^\]]+\]: +(\S+)", text, re.MULTILINE)
    return [target for target in targets if not re.match(r"[a-z][a-z0-9+.-]*:", target)]


def resolves(page, link):
    path, _, anchor = unquote(link).partition("#")
    target = (page.parent / path).resolve() if path else page
    if not (target.exists() and target.is_relative_to(ROOT)):
        return False
    return not anchor or target.suffix != ".md" or anchor in anchors(target)


class Manual(unittest.TestCase):
    def reader(self):
        reader = Reader(Path(self.enterContext(tempfile.TemporaryDirectory())))
        self.addCleanup(reader.close)
        return reader

    def test_the_readme(self):
        reader = self.reader()
        (reader.folder / "examples").symlink_to(ROOT / "examples")
        reader.follow(ROOT / "README.md")

    def test_the_tutorials(self):
        tutorials = sorted(ROOT.glob("docs/tutorials/*.md"))
        self.assertTrue(tutorials)
        for page in tutorials:
            with self.subTest(page.name):
                self.reader().follow(page)

    def test_links(self):
        found = [(page, link) for page in pages() for link in links(page)]
        self.assertTrue(found)
        broken = [f"{page.relative_to(ROOT)}: {link}" for page, link in found if not resolves(page, link)]
        self.assertFalse(broken, "\n" + "\n".join(broken))


if __name__ == "__main__":
    unittest.main()
