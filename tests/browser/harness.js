/** The real binary on loopback, a webhook's receiver, and Chromium. */

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { delimiter, join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { setTimeout as pause } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { chromium } from "playwright-core";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));
const BINARY = resolve(ROOT, process.env.BINARY ?? "target/debug/infod");
const PATIENCE = 20_000;

export function launchBrowser() {
  const executablePath = process.env.PATH.split(delimiter)
    .map((folder) => join(folder, "chromium"))
    .find(existsSync);
  assert.ok(executablePath, "`chromium` is not on the PATH");
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}

/** A gateway with an empty data folder, for the length of a test. `more` are flags of `infod serve`. */
export async function startGateway(test, ...more) {
  const folder = mkdtempSync(join(tmpdir(), "infod-console-"));
  const flags = ["--listen", "127.0.0.1:0", "--data-dir", folder, "--allow-private", "127.0.0.1/32"];
  const child = spawn(BINARY, ["serve", ...flags, ...more], { stdio: ["ignore", "pipe", "pipe"] });
  const [log, ended] = [text(child.stderr), once(child, "exit")];
  const stop = () => (child.kill("SIGKILL"), ended);
  test.after(() => stop().then(() => rmSync(folder, { recursive: true })));
  const [greeting] = await Promise.race([once(createInterface(child.stdout), "line"), ended]);
  const url = /http:\S+/.exec(greeting)?.[0] ?? assert.fail(`the gateway did not start: ${await log}`);

  /** A caller, with `infod token`'s flags. */
  function user(name, ...flags) {
    const token = execFileSync(BINARY, ["token", "--data-dir", folder, "--sub", name, ...flags], {
      encoding: "utf8",
    }).trim();
    async function call(method, path, body, type) {
      const response = await fetch(`${url}/v1/${path}`, {
        method,
        headers: { Authorization: `Bearer ${token}`, "Content-Type": type ?? "application/json" },
        body: type ? body : JSON.stringify(body),
      });
      const answer = await response.text();
      assert.ok(response.ok, `${method} ${path}: ${answer}`);
      return answer && JSON.parse(answer);
    }
    return { token, get: call.bind(null, "GET"), put: call.bind(null, "PUT"), post: call.bind(null, "POST") };
  }
  return { url, stop, user, admin: user("admin", "--role", "admin", "--clearance", "SECRET", "--affiliation", "NOR") };
}

/** A server on loopback, for the length of a test. */
export async function listen(test, handler) {
  const server = createServer(handler).listen(0, "127.0.0.1");
  await once(server, "listening");
  test.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

/** A webhook that answers with `status` and `answer`, and keeps what it has accepted. */
export async function startReceiver(test) {
  const receiver = { status: 200, answer: "", accepted: [] };
  receiver.url = await listen(test, async (request, response) => {
    const notification = JSON.parse(await text(request));
    if (receiver.status === 200) receiver.accepted.push(notification);
    response.writeHead(receiver.status).end(receiver.answer);
  });
  return receiver;
}

/**
 * A tab, whose test fails on any error in its console. That is also where Chromium reports a violation of the content
 * security policy, and a request that fails: `expected` are the failures that the test is about.
 */
export async function openTab(test, browser, url, expected = []) {
  const context = await browser.newContext({ viewport: { width: 1360, height: 860 } });
  context.setDefaultTimeout(PATIENCE);
  const [page, errors] = [await context.newPage(), []];
  page.on("pageerror", (error) => errors.push(error.stack));
  page.on("console", (message) => {
    const isExpected = expected.some(
      (failure) => message.text().startsWith("Failed to load") && message.text().includes(failure),
    );
    if (message.type() === "error" && !isExpected) errors.push(`${message.text()} at ${message.location().url}`);
  });
  test.after(() => context.close());
  await page.goto(url);
  return { page, errors };
}

export async function eventually(what, look) {
  for (const deadline = Date.now() + PATIENCE; !(await look()); await pause(50)) {
    assert.ok(Date.now() < deadline, `it never happened that ${what}`);
  }
}
