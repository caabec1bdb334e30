/** The console as its users meet it: headless Chromium against the real binary. */

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdir, mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { request } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { eventually, launchBrowser, listen, openTab, startGateway, startReceiver } from "./harness.js";

const SCHEMA = { type: "object", properties: { plate: { type: "string" }, speed: { type: "integer" } } };
const ONTOLOGY = `@prefix : <http://example.org/> . @prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
  :Convoy rdfs:subClassOf :MovingUnit . :MovingUnit rdfs:subClassOf :Unit .`;
const HOSTILE = `<img src=x onerror="document.title='taken'"><script>alert(1)</script>`;

let browser;
before(async () => (browser = await launchBrowser()));
after(() => browser.close());

/** A test with a gateway of its own. `expected` are the failures of requests that it brings about. */
function scenario(name, play, expected = []) {
  test(name, async (context) => {
    const gateway = await startGateway(context);
    let tab;
    const open = async (url) => (tab = await openTab(context, browser, url, expected)).page;
    const enter = async (user = gateway.admin) => {
      const page = await open(`${gateway.url}/console#token=${user.token}`);
      await heading(page, "Who gets what");
      return page;
    };
    await play({ context, gateway, admin: gateway.admin, open, enter });
    assert.deepEqual(tab.errors, []);
  });
}

const heading = (page, name) => page.getByRole("heading", { level: 1, name }).waitFor();
const sees = (scope, text) => scope.getByText(text).filter({ visible: true }).first().waitFor();
const press = (scope, name) => scope.getByRole("button", { name, exact: true }).first().click();
const go = (page, name) => page.getByRole("navigation").getByRole("link", { name, exact: true }).click();
const visit = (page, address) => page.evaluate((hash) => (location.hash = hash), address);
const file = (name, text) => ({ name, mimeType: "application/octet-stream", buffer: Buffer.from(text) });

async function type(scope, values) {
  for (const [label, value] of Object.entries(values)) await scope.getByLabel(label, { exact: true }).fill(value);
}

async function create(page, list, noun, values) {
  await go(page, list);
  await press(page, `New ${noun}`);
  await type(page.getByRole("dialog"), values);
  await press(page, "Create");
  await heading(page, values.Id);
}

async function upload(page, list, noun, chosen) {
  await go(page, list);
  await press(page, `Upload ${noun}`);
  await page.getByLabel("From a file").setInputFiles(chosen);
  const id = chosen.name.split(".")[0];
  await eventually(
    "the file gave its name",
    async () => (await page.getByLabel("Id", { exact: true }).inputValue()) === id,
  );
  await press(page, "Upload");
  await heading(page, id);
}

scenario("a zip archive fills the files of a vocabulary", async ({ context, admin, enter }) => {
  const folder = await mkdtemp(join(tmpdir(), "infod-zip-"));
  context.after(() => rm(folder, { recursive: true }));
  await mkdir(join(folder, "v1/parts"), { recursive: true });
  const schema = { type: "object", properties: { vehicle: { $ref: "parts/kjøretøy.json" } } };
  await writeFile(join(folder, "v1/traffic.json"), JSON.stringify(schema));
  await writeFile(join(folder, "v1/parts/kjøretøy.json"), JSON.stringify(SCHEMA));
  await writeFile(join(folder, "v1/README.txt"), "Traffic");
  execFileSync("python3", ["-m", "zipfile", "--create", "traffic.zip", "v1"], { cwd: folder });
  const page = await enter();
  await upload(page, "Vocabularies", "vocabulary", file("traffic.zip", await readFile(join(folder, "traffic.zip"))));
  await page.getByRole("cell", { name: "vehicle.speed" }).waitFor();
  const { files } = await admin.get("admin/vocabularies/traffic");
  assert.deepEqual(Object.keys(files).sort(), ["parts/kjøretøy.json", "traffic.json"]);

  await press(page, "Edit");
  await press(page.getByRole("dialog"), "Save");
  await page.getByRole("dialog").waitFor({ state: "hidden" });
  assert.deepEqual((await admin.get("admin/vocabularies/traffic")).files, files);
});

scenario(
  "a user signs in, uploads a vocabulary, subscribes, publishes, reads a proof and replays a dead letter",
  async ({ context, gateway, admin, open }) => {
    const receiver = await startReceiver(context);
    receiver.status = 422;
    const page = await open(`${gateway.url}/console`);
    await type(page, { Token: admin.token });
    await press(page, "Sign in");
    await sees(page, "Nothing flows yet");

    await upload(page, "Vocabularies", "vocabulary", file("traffic.json", JSON.stringify(SCHEMA)));
    await page.getByRole("cell", { name: "speed" }).waitFor();
    await create(page, "Consumers", "consumer", { Id: "police", "Webhook URL": receiver.url });
    await create(page, "Subscriptions", "subscription", {
      Id: "fast",
      Consumers: "police",
      Vocabulary: "traffic",
      Filter: "speed > 80",
    });
    await create(page, "Sources", "source", { Id: "camera", Vocabulary: "traffic" });
    await type(page, { Event: '{"plate": "AB123", "speed": 95}' });
    await press(page, "Publish");
    await sees(page, "Published 1 event");

    await go(page, "Who gets what");
    await page.getByRole("list", { name: "subscriptions" }).getByTitle("camera → fast → police").click();
    await sees(page, "Through the");
    await visit(page, "#/subscriptions/fast");
    await press(page, "Explain");
    await sees(page, "It matches");
    await sees(page.getByRole("tree", { name: "Proof" }), "95");

    await eventually(
      "the notification was a dead letter",
      async () => (await admin.get("consumers/police/queue")).dead_letters === 1,
    );
    await visit(page, "#/consumers/police");
    await sees(page.getByRole("table", { name: "Attempts" }), "failed 422");
    receiver.status = 200;
    await press(page, "Replay");
    await sees(page, "None. What cannot be delivered");
    await eventually("the webhook got it", () => receiver.accepted.length > 0);
    assert.deepEqual(receiver.accepted[0].data, { plate: "AB123", speed: 95 });

    await go(page, "Audit log");
    await type(page, { Target: "vocabularies" });
    await eventually("the log was narrowed", async () => (await page.locator("tbody tr").count()) === 1);
    await sees(page.getByRole("table"), "traffic");
  },
);

scenario(
  "the class tree is worked by keyboard, and the playground proves a match by it and tells why another misses",
  async ({ enter }) => {
    const page = await enter();
    await upload(page, "Knowledge", "document", file("units.ttl", ONTOLOGY));
    await page.keyboard.type("gt");
    const branch = (name) => page.getByRole("treeitem", { name, exact: true });
    await branch("Unit").press("ArrowRight");
    await branch("MovingUnit").waitFor();
    assert.equal(await branch("Convoy").count(), 0);
    await page.keyboard.press("ArrowDown");
    await page.keyboard.press("ArrowRight");
    await branch("Convoy").waitFor();
    await page.keyboard.press("Home");
    await page.keyboard.press("Enter");
    await page.getByRole("link", { name: "Try in the playground" }).click();

    await page.getByLabel("Format").selectOption("Turtle");
    await type(page, { Event: "<urn:x:one> a <http://example.org/Convoy> ." });
    await page.keyboard.press("Control+Enter");
    await sees(page, "It matches");
    const proof = page.getByRole("tree", { name: "Proof" });
    await proof.getByRole("group").getByRole("link", { name: "units" }).first().waitFor();
    await sees(proof, "Convoy");

    await type(page, { Event: "<urn:x:two> a <http://example.org/Bus> ." });
    await press(page, "Explain");
    await sees(page, "It does not match");
    await proof.getByRole("img", { name: "fails" }).first().waitFor();
  },
);

scenario("a link's token leaves the address, and signing out forgets it", async ({ enter, admin }) => {
  const page = await enter();
  assert.ok(!page.url().includes(admin.token));
  await page.reload();
  await press(page, "Sign out");
  await heading(page, "Sign in");
  assert.equal(await page.evaluate(() => sessionStorage.length), 0);
  await page.goBack();
  assert.equal(page.url(), "about:blank");
});

scenario(
  "a wrong token is refused with the reason, and one that runs out ends the session",
  async ({ gateway, admin, open }) => {
    const page = await open(`${gateway.url}/console#token=not.a.token`);
    await sees(page.getByRole("alert"), "token");
    await page.clock.install();
    await type(page, { Token: admin.token });
    await press(page, "Sign in");
    await heading(page, "Who gets what");
    await page.clock.fastForward("25:00:00");
    await sees(page, "Your token has expired");
  },
  ["401"],
);

scenario("users' text stays text", async ({ context, admin, enter }) => {
  const receiver = Object.assign(await startReceiver(context), { status: 400, answer: HOSTILE });
  const profile = { name: HOSTILE, description: HOSTILE };
  const label = `<urn:x:A> a <http://www.w3.org/2002/07/owl#Class>; <http://www.w3.org/2000/01/rdf-schema#label> '''${HOSTILE}''' .`;
  await admin.put("admin/knowledge/x", label, "text/turtle");
  await admin.put("admin/vocabularies/x", { ...profile, schema: { ...SCHEMA, title: HOSTILE } });
  await admin.put("data-sources/x", profile);
  await admin.put("consumers/x", { ...profile, endpoint: { url: receiver.url } });
  await admin.put("subscriptions/x", {
    ...profile,
    consumers: ["x"],
    filter: `plate <> '${HOSTILE.replaceAll("'", "''")}'`,
  });
  await admin.post("data-sources/x/events", { plate: "AB123" });
  await eventually("the webhook had answered", async () => (await admin.get("consumers/x/attempts")).items.length > 0);
  const page = await enter();
  const entries = ["sources", "consumers", "subscriptions", "vocabularies"].flatMap((list) => [list, `${list}/x`]);
  for (const address of [...entries, "knowledge/x", "classes", "routes"]) {
    const shown = await page.locator("main > div").elementHandle();
    await visit(page, `#/${address}`);
    await shown.waitForElementState("hidden");
    await sees(page, "<img src=x");
    assert.equal(await page.locator("main img, main script").count(), 0, address);
  }
});

scenario(
  "a watch shows labels, takes nothing from a real queue, and leaves nothing behind",
  async ({ admin, enter }) => {
    await admin.put("data-sources/road", {});
    await admin.put("consumers/real", {});
    await admin.put("subscriptions/real", { consumers: ["real"] });
    const page = await enter();
    const isTidy = async () =>
      (await admin.get("consumers")).items.length + (await admin.get("subscriptions")).items.length === 2;
    const watch = async () => {
      await go(page, "Live");
      await press(page, "Watch");
      await sees(page, /^watching$/);
    };
    await watch();
    await admin.post("data-sources/road/events?classification=SECRET&releasable_to=NOR", { note: HOSTILE });
    for (const text of ["SECRET", "REL NOR", "<img src=x"])
      await sees(page.getByRole("list", { name: "Notifications" }), text);
    assert.equal((await admin.get("consumers/real/queue")).backlog, 1);
    await go(page, "Sources");
    await eventually("leaving the page ended the watch", isTidy);
    await watch();
    await page.reload();
    await eventually("reloading ended the watch", isTidy);
    await watch();
    await press(page, "Sign out");
    await eventually("signing out ended the watch", isTidy);
  },
);

scenario(
  "a publisher makes an offer, and sees what a subscription wants of it",
  async ({ context, gateway, admin, enter }) => {
    const [drone, { url }] = [gateway.user("drone", "--role", "publisher"), await startReceiver(context)];
    const page = await enter(drone);
    await create(page, "Sources", "source", {
      Id: "camera",
      Offer: "pixels BETWEEN 256 AND 1024 AND sector IN ('north', 'east')",
    });
    const demand = page.getByRole("region", { name: "Demand" });
    await sees(demand, "wants any of its offer");

    await admin.put("consumers/c", { direct: true, endpoint: { url } });
    const wishes = { qos: { note: HOSTILE }, area: { lat: 59.5, lon: 10.5, radius_km: 5 }, max_age: "PT5M" };
    await admin.put("subscriptions/a", { consumers: ["c"], filter: "pixels > 512 AND sector <> 'north'", ...wishes });
    await Promise.all(
      Array.from({ length: 10 }, (_, n) =>
        admin.put(`subscriptions/s${n}`, { consumers: ["c"], filter: `pixels = ${300 + n}` }),
      ),
    );
    await press(demand, "Refresh");
    for (const text of ["512 < pixels ≤ 1024", "sector = 'east'", "<img src=x", '"radius_km":5', "PT5M", url])
      await sees(demand.getByRole("row").nth(1), text);
    await press(demand, "Next");
    await sees(demand, "pixels = 309");
  },
);

scenario(
  "terms are drawn, mined and adopted, and outlive an edit",
  async ({ admin, enter }) => {
    const age = { [HOSTILE]: [null, null, 2, 6], old: [2, 6, null, null] };
    const schema = {
      type: "object",
      properties: { make: { type: "string" }, age: { type: "number" }, price: { type: "integer" } },
    };
    const cars = { name: "Cars", schema, terms: { age } };
    await admin.put("admin/vocabularies/cars", cars);
    await admin.put("data-sources/market", { vocabulary: "cars" });
    const page = await enter();
    await visit(page, "#/vocabularies/cars");
    const [terms, mining] = ["Terms", "Mine terms"].map((name) => page.getByRole("region", { name, exact: true }));
    await terms.getByRole("row", { name: "old 2 6 open open" }).waitFor();
    await sees(terms.getByRole("table"), HOSTILE);
    assert.equal(await terms.getByRole("img").locator("polygon").count(), 2);
    const field = mining.getByLabel("Field", { exact: true });
    assert.deepEqual(await field.getByRole("option").allTextContents(), ["age", "price"]);

    const mine = async () => {
      await field.selectOption("price");
      await type(mining, { Names: "very cheap, dear" });
      await press(mining, "Mine");
    };
    await mine();
    await sees(mining, "there are 0 values");
    const heap = (centre) =>
      Array.from({ length: 60 }, (_, n) => ({ price: centre + ((n * 37) % 41) * 10 + ((n * 11) % 19) * 10 }));
    await admin.post("data-sources/market/events", [...heap(3000), ...heap(20_000)]);
    await mine();
    await sees(mining, "120 values in events");
    await admin.put("admin/vocabularies/cars", { ...cars, description: "Changed meanwhile" });
    await press(mining, "Adopt these terms");
    await mining.getByRole("alert").waitFor();

    await page.reload();
    await mine();
    await press(mining, "Adopt these terms");
    await sees(terms.getByRole("table", { name: "Terms of price" }), "very cheap");
    const adopted = await admin.get("vocabularies/cars");
    assert.deepEqual([adopted.description, adopted.schema, adopted.terms.age], ["Changed meanwhile", schema, age]);

    await press(page, "Edit");
    await type(page.getByRole("dialog"), { Name: "Used cars" });
    await press(page, "Save");
    await sees(page, "Used cars —");
    assert.deepEqual(await admin.get("vocabularies/cars"), { ...adopted, name: "Used cars" });
  },
  ["412"],
);

scenario("a lookup ranks vocabularies and maps their fields", async ({ gateway, admin, enter }) => {
  const record = (...names) => ({
    schema: { type: "object", properties: Object.fromEntries(names.map((name) => [name, { type: "string" }])) },
  });
  await admin.put("admin/vocabularies/traffic", record("roadName", "time"));
  await admin.put("admin/vocabularies/buses", record("route", "time"));
  const page = await enter(gateway.user("reader", "--role", "subscriber"));
  await go(page, "Vocabularies");
  await press(page, "Look up");
  const dialog = page.getByRole("dialog");
  await type(dialog, { Name: "weather" });
  await press(dialog, "Look up");
  await sees(dialog, "No vocabulary of events");
  await type(dialog, { Name: "traffic", Fields: "road name, TIME" });
  await press(dialog, "Look up");
  await dialog.getByRole("row", { name: "traffic 1.000 road name → roadName TIME → time" }).waitFor();
  assert.deepEqual(await dialog.getByRole("link").allTextContents(), ["traffic", "buses"]);
  await dialog.getByRole("link", { name: "traffic" }).click();
  await heading(page, "traffic");
  assert.equal(await dialog.count(), 0);
});

scenario("places and qualities are written, announced to, watched and explained", async ({ gateway, enter }) => {
  const user = gateway.user(
    "police",
    ...["publisher", "subscriber", "consumer", "announcer"].flatMap((role) => ["--role", role]),
  );
  const page = await enter(user);
  await create(page, "Consumers", "consumer", { Id: "car", Location: '{"lat": 59.5, "lon": 10.5}' });
  await press(page, "Edit");
  await type(page.getByRole("dialog"), { Name: "A car" });
  await press(page, "Save");
  await sees(page, "A car");
  assert.deepEqual((await user.get("consumers/car")).location, { lat: 59.5, lon: 10.5 });

  await create(page, "Sources", "source", { Id: "road" });
  await page.getByText("Topic, label and other parameters").click();
  await page.getByLabel("Announce to").check();
  await type(page, {
    Event: '{"n": 1}',
    "Event's area": "59.5,10.5 20",
    Trust: "0.9",
    "Announcement's constraint": "n = 1",
  });
  await press(page, "Publish");
  await sees(page, "Published 1 event");
  assert.equal((await user.post("consumers/car/pull", {})).items[0].trust, "0.9");

  const oslo = "BOX(10 59, 11 60)";
  await create(page, "Subscriptions", "subscription", {
    Id: "near",
    Consumers: "car",
    Area: oslo,
    "Greatest age": "PT1H",
    "Quality of service": '{"rate": 2}',
  });
  const { area, max_age, qos } = await user.get("subscriptions/near");
  assert.deepEqual([area, max_age, qos], [oslo, "PT1H", { rate: 2 }]);
  await page.getByRole("link", { name: "Watch" }).click();
  await press(page, "Watch");
  await sees(page, /^watching$/);
  for (const query of [
    "area=POINT(0 0)",
    "area=POINT(10.5 59.5)&time=2020-01-01T00:00:00Z",
    "area=POINT(10.5 59.5)&importance=7",
  ])
    await user.post(`data-sources/road/events?${query}`, {});
  const feed = page.getByRole("list", { name: "Notifications" });
  await sees(feed, "importance 7");
  assert.equal(await feed.getByRole("listitem").count(), 1);

  await visit(page, "#/playground?like=near");
  await heading(page, "Playground");
  await page.getByText("Topic, label and other parameters").click();
  for (const [place, when, verdict] of [
    ["POINT(0 0)", "", "It does not match"],
    ["POINT(10.5 59.5)", "", "It matches"],
    ["POINT(10.5 59.5)", "2020-01-01T00:00:00Z", "It does not match"],
  ]) {
    await type(page, { "Event's area": place, Time: when, Trust: "0.9" });
    await press(page, "Explain");
    await sees(page, verdict);
  }
});

scenario(
  "a consumer's headers stay with its server, and do not follow its URL to another",
  async ({ admin, enter }) => {
    const headers = { "X-Key": "Nightjar" };
    await admin.put("consumers/c", { endpoint: { url: "http://127.0.0.1:9/a", headers } });
    const page = await enter();
    await visit(page, "#/consumers/c");
    for (const [url, kept] of [
      ["http://127.0.0.1:9/b", headers],
      ["http://127.0.0.1:10/b", undefined],
    ]) {
      await press(page, "Edit");
      await type(page.getByRole("dialog"), { "Webhook URL": url });
      await press(page, "Save");
      await sees(page.getByRole("region", { name: "Settings" }), url);
      assert.deepEqual((await admin.get("consumers/c")).endpoint.headers, kept);
    }
  },
);

scenario("a consumer's delivery options are saved beside those that the form lacks", async ({ admin, enter }) => {
  await admin.put("consumers/c", { endpoint: { url: "http://127.0.0.1:9/a" }, delivery: { gzip: true } });
  const page = await enter();
  await visit(page, "#/consumers/c");
  await press(page, "Edit");
  await type(page.getByRole("dialog"), { "Requests at once": "64", "Tries on a 500": "3" });
  await press(page, "Save");
  await sees(page.getByRole("region", { name: "Settings" }), "64");
  const { concurrency, max_attempts, gzip } = (await admin.get("consumers/c")).delivery;
  assert.deepEqual([concurrency, max_attempts, gzip], [64, 3, true]);
});

scenario("a source's `records` and `replaces` are saved, shown and used", async ({ admin, enter }) => {
  const page = await enter();
  await create(page, "Sources", "source", { Id: "alerts", Key: "id", Records: "feed.alert", Replaces: "references" });
  for (const text of ["feed.alert", "references"]) await sees(page.getByRole("region", { name: "Settings" }), text);
  await press(page, "Edit");
  await type(page.getByRole("dialog"), { Name: "Weather alerts" });
  await press(page, "Save");
  await sees(page, "Weather alerts");
  const { records, replaces } = await admin.get("data-sources/alerts");
  assert.deepEqual([records, replaces], ["feed.alert", "references"]);
  await type(page, { Event: '{"feed": {"alert": [{"id": "a"}, {"id": "b"}]}}' });
  await press(page, "Publish");
  await sees(page, "Published 2 events");
});

scenario(
  "two gateways are linked, count their traffic, and import what differs",
  async ({ context, gateway, admin, enter }) => {
    const far = await startGateway(context, "--node-id", "far");
    const { id: node } = await admin.get("admin/node");
    await far.admin.put("admin/knowledge/units", ONTOLOGY, "text/turtle");
    await far.admin.put("admin/vocabularies/traffic", { schema: SCHEMA });
    await admin.put("admin/vocabularies/traffic", {
      schema: { type: "object", properties: { n: { type: "integer" } } },
    });
    await admin.put("admin/vocabularies/ours", { schema: SCHEMA });
    const page = await enter();
    const dialog = page.getByRole("dialog");
    const offered = (...names) =>
      page.getByRole("button", { name: new RegExp(`^(${names.join("|")})$`) }).allTextContents();
    const comesToShow = (what, locator) =>
      eventually(what, async () => {
        await press(page, "Refresh");
        await page.locator("[aria-busy=true]").first().waitFor({ state: "detached" });
        return locator.isVisible();
      });

    await go(page, "Peers");
    await sees(page, "A link needs a peer at both ends");
    const here = page.getByRole("region", { name: "This gateway" });
    await sees(here, node);
    await press(here, "Set the location");
    await type(dialog, { Location: "POINT(10.5 59.5)" });
    await press(dialog, "Save");
    await sees(here, "59.5");

    const { token } = far.user(node, "--role", "peer", "--clearance", "SECRET");
    await create(page, "Peers", "peer", { Id: "far", Name: HOSTILE, URL: far.url, Token: token, Affiliations: "NOR" });
    await comesToShow("the missing end was told of", page.getByText("Dialling fails"));
    await far.admin.put(`admin/peers/${node}`, {
      url: gateway.url,
      token: gateway.user("far", "--role", "peer").token,
    });

    // The imports below work only if this edit keeps the token.
    await press(page, "Edit");
    for (const label of ["Token", "As JSON"]) assert.equal(await dialog.getByLabel(label).inputValue(), "", label);
    await dialog.getByLabel("Clearance").selectOption("RESTRICTED");
    await dialog.getByLabel("Send events with what they entail").check();
    await type(dialog, { Lease: "PT1H" });
    await press(dialog, "Save");
    await sees(page, "Events leave with what they entail");
    await comesToShow("the link was up", page.getByRole("heading", { name: "far up" }));
    const { clearance, affiliations, lease, mode } = await admin.get("admin/peers/far");
    assert.deepEqual([clearance, affiliations, lease, mode], ["RESTRICTED", ["NOR"], "PT1H", "cloud"]);
    await sees(page, "<img src=x");

    const row = (name) => page.getByRole("table", { name: "Differences" }).getByRole("row", { name });
    await comesToShow("the peer's ontology was listed", row("units knowledge document only there"));
    await sees(page, "differs from this gateway's");
    await row("ours vocabulary only here").waitFor();
    assert.equal(await row("ours").getByRole("button").count(), 0);
    await press(row("units"), "Import");
    await row("units").waitFor({ state: "detached" });
    assert.deepEqual(
      (await admin.get("admin/knowledge")).items.map(({ id }) => id),
      ["units"],
    );
    await press(row("traffic vocabulary differs"), "Import");
    await sees(dialog, "Replace the vocabulary traffic?");
    assert.notDeepEqual((await admin.get("vocabularies/traffic")).schema, SCHEMA);
    await press(dialog, "Replace");
    await row("traffic").waitFor({ state: "detached" });
    assert.deepEqual((await admin.get("vocabularies/traffic")).schema, SCHEMA);

    for (const [user, filter] of [
      [admin, "n = 1"],
      [far.admin, "n > 1"],
    ]) {
      await user.put("data-sources/road", {});
      await user.put("consumers/c", {});
      await user.put("subscriptions/s", { consumers: ["c"], filter });
    }
    await go(page, "Peers");
    await heading(page, "Peers");
    const cell = (name) => page.getByRole("table").getByRole("cell", { name });
    await comesToShow("the subscriptions had crossed", cell(/^[1-9] sent 1 held$/));
    await far.admin.post("data-sources/road/events", { n: 1 });
    await visit(page, "#/sources/road");
    await page.getByText("Topic, label and other parameters").click();
    for (const [n, mode] of [
      [2, "local"],
      [3, "mixed"],
    ]) {
      await type(page, { Event: JSON.stringify({ n }) });
      await page.getByLabel("Mode").selectOption({ label: mode });
      await press(page, "Publish");
      await sees(page, "Published 1 event");
    }
    await go(page, "Peers");
    await heading(page, "Peers");
    await comesToShow("the events were counted", cell("1 sent 1 received"));
    assert.deepEqual(
      (await far.admin.post("consumers/c/pull", {})).items.map(({ data }) => data),
      [{ n: 3 }],
    );

    await visit(page, "#/subscriptions/s");
    await press(page, "Edit");
    await dialog.getByLabel("Mode").selectOption("local");
    await press(dialog, "Save");
    await sees(page.getByRole("region", { name: "What it wants" }), "local");

    await visit(page, "#/peers/far");
    await page.getByRole("link", { name: "Queue and dead letters" }).click();
    await sees(page, "None. What cannot be delivered");
    assert.deepEqual(await offered("Edit", "Delete"), []);
    const [held] = (await admin.get("subscriptions?search=peer.")).items;
    await visit(page, `#/subscriptions/${held.id}`);
    await heading(page, held.id);
    assert.deepEqual(await offered("Edit", "Delete", "Pause"), []);
    await visit(page, "#/sources/peer.far.road");
    await heading(page, "peer.far.road");
    assert.deepEqual(await offered("Edit", "Delete", "Publish"), ["Delete"]);
    await press(page, "Delete");
    await press(dialog, "Delete");
    await sees(page, "Deleted the source");

    await visit(page, "#/peers/far");
    await heading(page, "far");
    await press(page, "Delete");
    await press(dialog, "Delete");
    await sees(page, "No peers yet");
  },
);

scenario("long lists and pictures come in pages, and are searched", async ({ admin, enter }) => {
  await admin.put("data-sources/road", {});
  await admin.put("consumers/all", {});
  await Promise.all(
    Array.from({ length: 60 }, (_, n) =>
      admin.put(`subscriptions/s${100 + n}`, { consumers: ["all"], filter: `n = ${n}` }),
    ),
  );
  const page = await enter();
  await sees(page, "1–12");
  await page.keyboard.press("]");
  await sees(page.getByRole("list", { name: "subscriptions" }), "s112");
  await page.keyboard.type("gs");
  await sees(page, "1–50 of 60");
  await press(page, "Next");
  await sees(page, "51–60 of 60");
  await page.keyboard.type("/S137");
  await eventually("one row was left", async () => (await page.locator("tbody tr").count()) === 1);
  await sees(page.getByRole("table"), "n = 37");
});

scenario(
  "an edit keeps what the form has no field for, and refusals say why",
  async ({ admin, enter }) => {
    await admin.put("consumers/c", {});
    await admin.put("subscriptions/s", {
      consumers: ["c"],
      filter: "a = 1",
      select: ["a"],
      label: { releasable_to: ["NOR"] },
    });
    const page = await enter();
    await visit(page, "#/subscriptions/s");
    await press(page, "Pause");
    await page.getByRole("button", { name: "Resume" }).waitFor();
    await press(page, "Edit");
    await type(page.getByRole("dialog"), { Filter: "a = = 2" });
    await press(page, "Save");
    await sees(page.getByRole("alert"), "filter");
    await type(page.getByRole("dialog"), { Filter: "a = 2" });
    await press(page, "Save");
    await sees(page, "Saved the subscription");
    const { filter, select, label, status } = await admin.get("subscriptions/s");
    assert.deepEqual([filter, select, label.releasable_to, status], ["a = 2", ["a"], ["NOR"], "paused"]);

    await visit(page, "#/consumers/c");
    await heading(page, /^c/);
    await press(page, "Delete");
    await press(page.getByRole("dialog"), "Delete");
    await page.getByLabel("Take it out of what names it").check();
    await press(page.getByRole("dialog"), "Delete");
    await sees(page, "No consumers yet");
    assert.deepEqual((await admin.get("subscriptions")).items, []);
  },
  ["400", "422", "409"],
);

scenario(
  "a user without a role is told so, and so is one whose gateway is away",
  async ({ gateway, enter }) => {
    const page = await enter(gateway.user("reader", "--role", "subscriber"));
    assert.equal(await page.getByRole("link", { name: /Audit log|Peers/ }).count(), 0);
    await visit(page, "#/audit");
    await sees(page, "This page needs the role auditor");
    await gateway.stop();
    await go(page, "Sources");
    await sees(page.getByRole("alert"), "The gateway does not answer");
  },
  ["net::ERR_"],
);

scenario(
  "the console works behind a proxy that puts the gateway under a path",
  async ({ context, gateway, admin, open }) => {
    const proxy = await listen(context, (incoming, outgoing) => {
      const { url, method, headers } = incoming;
      if (!url.startsWith("/gateway/")) return outgoing.writeHead(404).end();
      const relay = (answer) => answer.pipe(outgoing.writeHead(answer.statusCode, answer.headers));
      incoming.pipe(
        request(gateway.url + url.slice("/gateway".length), { method, headers }, relay).on("error", () =>
          outgoing.destroy(),
        ),
      );
    });
    const page = await open(`${proxy}/gateway/console/#token=${admin.token}`);
    await sees(page, "Nothing flows yet");
    assert.equal(page.url(), `${proxy}/gateway/console#/`);
  },
);

scenario(
  "an administrator sets up a connection, a feed and a Protobuf vocabulary",
  async ({ context, admin, enter }) => {
    const keys = [];
    const feed = await listen(context, (request, response) => {
      keys.push(request.headers["x-key"]);
      response.writeHead(503).end();
    });
    const page = await enter();
    const dialog = page.getByRole("dialog");
    // The feed's server speaks no MQTT.
    const URL = feed.replace("http", "mqtt");
    await create(page, "Connections", "connection", { Id: "bus", URL, Users: "admin", "User name at the broker": "u" });
    await press(page, "Test");
    await sees(page, "The test failed");
    await create(page, "Consumers", "consumer", { Id: "out", Connection: "bus", "Topic to write to": "alerts" });
    await press(page, "Edit");
    await press(dialog, "Save");
    await dialog.waitFor({ state: "detached" });
    await sees(page, "alerts on bus");
    await create(page, "Sources", "source", { Id: "rooms", Connection: "bus", "Topic to read": "rooms/+" });
    await sees(page, "A message that cannot be read is kept here");

    const input = { url: feed, every: "PT1H", headers: { "X-Key": "mine" } };
    await admin.put("data-sources/feed", { input });
    await eventually("the feed failed", async () => (await admin.get("data-sources/feed/input")).state === "down");
    await visit(page, "#/sources/feed");
    await sees(page, "the feed answered 503");
    await press(page, "Edit");
    await type(dialog, { "Poll every": "PT2H" });
    await press(dialog, "Save");
    await sees(page, "PT2H");
    assert.deepEqual((await admin.get("data-sources/feed")).input, { ...input, every: "PT2H" });
    assert.equal(keys[0], "mine");

    await upload(
      page,
      "Vocabularies",
      "vocabulary",
      file("heat.proto", 'syntax = "proto3"; message H { int32 deg = 1; }'),
    );
    await page.getByRole("cell", { name: "deg" }).waitFor();
    await create(page, "Sources", "source", { Id: "binary", Vocabulary: "heat" });
    await page.getByLabel("From a file").setInputFiles(file("one.pb", "\x08\x0d"));
    await sees(page, "which are sent as they are");
    await press(page, "Publish");
    await sees(page, "Published 1 event");
    assert.deepEqual((await admin.post("query", { since: "PT1H", sources: ["binary"] })).items[0].data, { deg: 13 });
  },
);

scenario("a document keeps its label through a patch and an edit", async ({ admin, enter }) => {
  const page = await enter();
  const dialog = page.getByRole("dialog");
  const stored = async () => (await admin.get("admin/knowledge")).items.map(({ label, triples }) => [label, triples]);
  await go(page, "Knowledge");
  await press(page, "Upload document");
  await type(dialog, { Id: "units", Document: ONTOLOGY });
  await dialog.getByLabel("Classification").selectOption("SECRET");
  await press(dialog, "Upload");
  await heading(page, "units");
  await press(page, "Patch");
  await type(dialog, { "SPARQL Update": "INSERT DATA { <urn:team7> a <http://example.org/Convoy> }" });
  await press(dialog, "Apply");
  await sees(page, "urn:team7");
  await press(page, "Edit");
  await press(dialog, "Save");
  await dialog.waitFor({ state: "detached" });
  assert.deepEqual(await stored(), [[{ classification: "SECRET" }, 3]]);
});

scenario("an explanation shows the record that a subscription joins", async ({ gateway, enter }) => {
  const ann = gateway.user("ann", "--role", "publisher", "subscriber", "consumer");
  await ann.put("data-sources/points", { key: "zone" });
  await ann.put("data-sources/readings", {});
  await ann.put("consumers/desk", {});
  await ann.post("data-sources/points/events", { zone: "attic", temp: 20 });
  const page = await enter(ann);
  await create(page, "Subscriptions", "subscription", {
    Id: "warm",
    Consumers: "desk",
    Filter: "temp > sp.temp",
    Join: '{"sp": {"source": "points", "key": "zone"}}',
  });
  await sees(page, "is the record of");
  const { ids } = await ann.post("data-sources/readings/events", { zone: "attic", temp: 25 });
  await type(page, { "A past event's id": ids[0] });
  await press(page, "Explain");
  await sees(page.getByRole("table", { name: "Joined records" }), "attic");
});

scenario("a record is released, traced and recalled", async ({ gateway, enter }) => {
  const officer = gateway.user("officer", "--role", "admin", "releaser", "--clearance", "SECRET");
  const partner = gateway.user("partner", "--role", "subscriber", "consumer");
  await officer.put("data-sources/tracks", { label: { classification: "SECRET" } });
  await partner.put("consumers/desk", {});
  await partner.put("subscriptions/all", { consumers: ["desk"] });
  const page = await enter(officer);
  const dialog = page.getByRole("dialog");
  await create(page, "Sources", "source", {
    Id: "coarse",
    "Release of": "tracks",
    "Released fields": "callsign\nround(lat, 1) AS lat",
  });
  const record = { callsign: "Fox", lat: 60.1234, task: "raid" };
  await type(page, { Event: JSON.stringify(record) });
  await press(page, "Preview");
  await sees(page, '"lat": 60.1');

  const [id] = (await officer.post("data-sources/tracks/events", record)).ids;
  await partner.post("consumers/desk/pull", {});
  await go(page, "Deliveries");
  await type(page, { "Event's id": id });
  await press(page, "Open");
  await sees(page.getByRole("row", { name: /Made from it.*partner/ }), "Sent, not acknowledged");
  await press(page, "Recall");
  await type(dialog, { Reason: "wrong unit" });
  await press(dialog, "Recall");
  await sees(page, "Told of the recall");
  await go(page, "Deliveries");
  await type(page, { Principal: "partner" });
  await press(page, "List");
  await sees(page.getByRole("table", { name: "Deliveries" }), "coarse");

  await officer.post("data-sources/tracks/events", [record, record]);
  await go(page, "Sources");
  await page.getByRole("link", { name: "tracks" }).click();
  await press(page, "Recall events");
  await type(dialog, { Since: "2020-01-01T00:00", Reason: "exercise" });
  await press(dialog, "Count them");
  await sees(dialog, "2 events would be recalled");
  await press(dialog, "Recall");
  await sees(page, "Recalled 2 events");
});

scenario("an alert is written in the form, shown, and kept by an edit", async ({ gateway, enter }) => {
  const user = gateway.user("user", "--role", "publisher", "subscriber", "consumer");
  await user.put("data-sources/sensors", {});
  await user.put("consumers/chat", {});
  const page = await enter(user);
  await create(page, "Subscriptions", "subscription", {
    Id: "warm",
    Consumers: "chat",
    Filter: "temp > 25",
    For: "PT0.1S",
    By: "zone",
    Changes: "added",
    Body: `["zone || ' is warm'"]`,
  });
  await sees(page, "PT0.1S");
  await press(page, "Edit");
  await type(page.getByRole("dialog"), { Throttle: "PT1H" });
  await press(page.getByRole("dialog"), "Save");
  await sees(page, "PT1H");
  await user.post("data-sources/sensors/events", { zone: "lab", temp: 30 });
  const { items } = await user.post("consumers/chat/pull", { wait: "PT30S" });
  assert.deepEqual(items[0].data, ["lab is warm"]);
});
