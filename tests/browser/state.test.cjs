// The console shows the gateway's state as it is, and says so when it does not know.

const assert = require("node:assert/strict");
const { mkdirSync } = require("node:fs");
const { join } = require("node:path");
const { test } = require("node:test");
const { openConsole, startGateway, startMock } = require("./rig.cjs");

const ECHO = "[[model_list]]\nname = 'echo'\nmodel_type = 'echo'\n";

test("the printed link signs in, and its token leaves the address bar", async (t) => {
  const gateway = await startGateway(t, `${ECHO}[[keys]]\nname = 'ann'\nkey = 'secret-of-ann'`);
  const { page, card, shows } = await openConsole(t, await gateway.signInLink());
  await shows(card("Models"), "ready");
  assert.equal(page.url(), `${gateway.admin}/#overview`);
});

test("a hung gateway is marked stale within seconds, wherever the page is scrolled", async (t) => {
  const gateway = await startGateway(t, ECHO);
  const { page, card, shows } = await openConsole(t, gateway.admin);
  await page.setViewportSize({ width: 1000, height: 400 });
  // The page says "ready" once its first refresh has ended, and only then has a time to be stale since.
  await shows(page, "ready", "healthy");
  await card("Models").scrollIntoViewIfNeeded();

  gateway.signal("SIGSTOP");
  const notice = page.getByText("has not been updated since");
  await notice.waitFor({ timeout: 15_000 });
  const [box, title] = [await notice.boundingBox(), await card("Requests by model").boundingBox()];
  assert.ok(title.y < 0 && box.y >= 0 && box.y + box.height <= 400);
  assert.equal(await page.getByText("healthy").count(), 0);

  gateway.signal("SIGCONT");
  await shows(page, "healthy");
  await notice.waitFor({ state: "hidden" });
});

test("a dead model is down until it has answered", async (t) => {
  const mock = await startMock(t);
  await mock.always({ faults: [["head", "cut"]] });
  const breaker = "retry.attempts = 0\ncircuit_breaker = { failure_threshold = 1, recovery_timeout_ms = 100 }\n";
  const gateway = await startGateway(t, mock.model + breaker);
  await gateway.chat("m", "Hi");
  const { page, card, shows } = await openConsole(t, gateway.admin);
  await shows(card("Models"), "down");
  await shows(page.getByRole("status"), "1 of 1 models out");

  await mock.always({ answer: { text: "Back." } });
  await gateway.chat("m", "Hi");
  await shows(page, "ready", "healthy");
});

test("a ledger that cannot be written is shown", async (t) => {
  const gateway = await startGateway(t, ECHO, (dataDir) => mkdirSync(join(dataDir, "ledger.sqlite")));
  await gateway.chat("echo", "Hi");
  const { page, shows, open } = await openConsole(t, gateway.admin);
  await shows(page.getByRole("status"), "ledger failing");
  for (const view of ["Health", "Usage"]) {
    await open(view);
    await shows(page.getByRole("main"), "ledger.sqlite");
  }
});

test("a reload's warnings, and the need for a restart, are shown until they are mended", async (t) => {
  const gateway = await startGateway(t, ECHO);
  const { page, card, shows } = await openConsole(t, `${gateway.admin}/#health`);
  gateway.configure(`server.workers = 3\n${ECHO}[[intents]]\nname = 'bare'\n`);
  await shows(page.getByRole("status"), "restart needed", "config warnings");
  await shows(card("Config"), "only after a restart: server.workers", "`bare` has no examples");
  assert.equal(await card("Config").locator(".good").count(), 0);

  gateway.configure(ECHO);
  await shows(page.getByRole("status"), "healthy");
});

test("figures go on, and the selection stays, while text in a table is selected", async (t) => {
  const gateway = await startGateway(t, ECHO);
  await gateway.chat("echo", "Hi");
  const { page, problems, card, open } = await openConsole(t, `${gateway.admin}/#requests`);
  const selected = () => page.evaluate("String(getSelection())");
  const drag = async (text) => {
    const { x, y, width, height } = await text.boundingBox();
    await page.mouse.move(x + width - 1, y + height / 2);
    await page.mouse.down();
    await page.mouse.move(x + 1, y + height / 2);
    await page.mouse.up();
    assert.equal(await selected(), "echo");
  };

  await drag(card("Recent requests").getByText("echo"));
  await gateway.chat("echo", "Again");
  await card("Recent requests").locator("[data-id]").nth(1).waitFor();
  assert.equal(await selected(), "echo");

  await open("Health");
  const row = card("Plugins").getByRole("row", { name: "echo" });
  await row.getByText("echo").selectText();
  const calls = row.getByRole("cell").nth(3);
  const before = await calls.textContent();
  await gateway.chat("echo", "Once more");
  await calls.filter({ hasNotText: new RegExp(`^${before}$`) }).waitFor();
  assert.equal(await selected(), "echo");
  assert.deepEqual(problems, []);
});

test("a request shows why it was refused, its cached tokens and its exact cost", async (t) => {
  const mock = await startMock(t);
  const unpriced = mock.model.replace("'m'", "'unpriced'");
  const gateway = await startGateway(t, `${mock.model}price = { input = 3, cached_input = 0.3, output = 15 }\n${unpriced}`);
  await mock.always({ answer: { text: "Hi", usage: { input: 51_234, cached: 40_001, output: 7777 } } });
  const [paid, unknown] = [await gateway.chat("m", "Hi"), await gateway.chat("unpriced", "Hi")];
  await mock.always({ status: 400, answer: { text: "Too many stop words in 'a private thought'" } });
  const refused = await gateway.chat("m", "a private thought");
  const { page, card, shows } = await openConsole(t, gateway.admin);
  const details = async (id, ...texts) => {
    await page.goto(`${gateway.admin}/#requests?find=${id}`);
    await shows(card("Recent requests"), id, ...texts);
    return card("Recent requests").textContent();
  };

  await details(paid, "40,001", "$0.1623543");
  assert.doesNotMatch(await details(unknown, /^unpriced$/), /\$0/);
  assert.doesNotMatch(await details(refused, "Too many stop words"), /private/);
  const malformed = await fetch(`${gateway.url}/v1/chat/completions`, { method: "POST", body: "a private thought" });
  assert.doesNotMatch(await details(malformed.headers.get("x-request-id"), "JSON"), /private/);

  await page.goto(`${gateway.admin}/#usage`);
  await shows(card("Usage by day"), "$0.16 + unpriced");
  assert.doesNotMatch(await card("Usage by model").getByRole("row", { name: "unpriced" }).textContent(), /\$0/);
});

test("the list of requests says where it stops, and can go on", async (t) => {
  const gateway = await startGateway(t, ECHO);
  for (let sent = 0; sent < 105; sent++) await gateway.chat("echo", "Hi");
  const { page, shows, press } = await openConsole(t, `${gateway.admin}/#requests`);
  await shows(page, "These are the newest 100.");
  assert.equal(await page.locator("[data-id]").count(), 100);
  await press("Show more");
  await shows(page, "There are no older requests.");
  assert.equal(await page.locator("[data-id]").count(), 105);
});
