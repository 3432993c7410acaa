// People sign in through a real OpenID provider, and each has only what is theirs.

const assert = require("node:assert/strict");
const { test } = require("node:test");
const { signIn, startIssuer } = require("./issuer.cjs");
const { openConsole, startGateway, startMock } = require("./rig.cjs");

const TEAM = "[[teams]]\nname = 'platform'\nbudget = { usd = 50 }\n";
const PRICE = "price = { input = 1000, output = 2000 }\n";

test("a person makes a key and sees its cost, another sees none of it, and an admin sees all", async (t) => {
  const people = { ann: ["platform"], bob: ["platform"], root: ["gateway-admins", "<b>staff</b>"] };
  const [issuer, mock] = await Promise.all([startIssuer(t, people), startMock(t)]);
  const gateway = await startGateway(t, `${mock.model}${PRICE}${TEAM}${issuer.config}recheck_ms = 500\n`);
  issuer.register(gateway.admin);
  const { page, card, open, press, problems, shows } = await openConsole(t, gateway.admin);
  const main = page.getByRole("main");
  const api = (method, path) => page.evaluate(async (it) => {
    const reply = await fetch(`api/${it.path}`, { method: it.method });
    return [reply.status, await reply.text()];
  }, { method, path });
  const switchTo = async (name) => {
    await press("Sign out");
    await card("Sign in").waitFor();
    assert.equal((await api("GET", "me"))[0], 401);
    await page.context().clearCookies();
    await signIn(page, name);
  };

  await signIn(page, "ann");
  await press("New key");
  await page.getByRole("dialog").getByLabel("Name").fill("laptop");
  await press("Make key");
  const headers = { authorization: `Bearer ${await page.locator("dialog code").innerText()}` };
  await press("Done");
  const keyStatus = async () => (await fetch(`${gateway.url}/v1/models`, { headers })).status;
  await mock.always({ answer: { text: "Hello.", usage: { input: 100, output: 50 } } });
  const id = await gateway.chat("m", "Hi", headers);
  await shows(card("This month"), "$0.20", "1 request");
  await shows(card("Spending by key"), "laptop", "$0.20");
  await shows(card("Left for platform"), "$49.80");
  await card("Client settings").getByLabel("Client").selectOption("codex");
  await shows(card("Client settings"), `base_url = "${gateway.url}/v1"`);
  assert.deepEqual(await page.getByRole("navigation").getByRole("link").allInnerTexts(), ["Me", "Requests", "Usage"]);
  await open("Usage");
  await shows(card("Usage by key"), "laptop");
  await open("Requests");
  await shows(main, "laptop");
  assert.equal(await page.evaluate("document.cookie"), "");

  await switchTo("bob");
  await shows(card("Spending by key"), "You have spent nothing this month.");
  assert.doesNotMatch(await main.innerText(), /laptop/);
  await open("Usage");
  await shows(card("Usage by key"), "No usage is recorded yet.");
  await page.goto(`${gateway.admin}/#keys`);
  await shows(card("This month"), "0 requests");
  for (const path of ["keys", "usage?by=key", "requests"]) assert.deepEqual(await api("GET", path), [200, "[]"]);
  const closed = [["GET", `requests/${id}`, 404], ["POST", "keys/laptop/rotate", 404], ["DELETE", "keys/laptop", 404], ["PATCH", "keys/laptop", 403], ["GET", "status", 403]];
  for (const [method, path, status] of closed) assert.equal((await api(method, path))[0], status, path);
  assert.equal(await keyStatus(), 200);

  await switchTo("root");
  for (const view of ["Requests", "Keys"]) {
    await open(view);
    await shows(main, "laptop");
  }
  await open("Me");
  await shows(main, "Your groups are <b>staff</b>, gateway-admins.", "You have spent nothing this month.");
  await open("People");
  const row = (name) => card("People").getByRole("row", { name: `${name}@example.com` });
  await shows(row("ann"), "platform", "active");
  delete people.ann;
  await shows(row("ann"), "removed");
  while ((await keyStatus()) !== 401) await page.waitForTimeout(50);
  await row("bob").getByRole("button", { name: "Remove" }).click();
  await page.getByRole("dialog").getByRole("button", { name: "Remove" }).click();
  await shows(row("bob"), "removed");

  delete people.root;
  await card("Sign in").waitFor();
  assert.deepEqual(problems.filter((problem) => !problem.startsWith(`${issuer.url}/`)), []);
});
