// An admin makes, changes, rotates and revokes keys and teams in the console.

const assert = require("node:assert/strict");
const { test } = require("node:test");
const { openConsole, startGateway } = require("./rig.cjs");

const CONFIG = "[[model_list]]\nname = 'm'\nmodel_type = 'echo'\nprice = { input = 1000, output = 1000 }\n";
const NAME = "<img src=x> a/b?";

test("the first key is shown through the sign-in that it brings, and can be changed, rotated and revoked", async (t) => {
  const gateway = await startGateway(t, CONFIG);
  const { page, card, open, press, problems, shows } = await openConsole(t, gateway.admin);
  const dialog = page.getByRole("dialog");
  const confirm = (name) => dialog.getByRole("button", { name, exact: true }).click();
  const statusWith = async (key) => (await fetch(`${gateway.url}/v1/usage`, { headers: { "x-api-key": key } })).status;
  await open("Keys");
  await shows(card("Keys"), "There are no keys yet.");

  await press("New team");
  await dialog.getByLabel("Name").fill("platform");
  await dialog.getByLabel("Models").fill("n");
  await confirm("Make team");
  await shows(dialog, "there is no group or model named `n`");
  await dialog.getByLabel("Models").fill("m");
  await confirm("Make team");
  await shows(card("Teams"), "platform");

  await press("New key");
  await dialog.getByLabel("Name").fill(NAME);
  await dialog.getByLabel("Team").selectOption("platform");
  await dialog.getByLabel("Budget in US dollars").fill("20");
  await dialog.getByLabel("Alert URL").fill("http://127.0.0.1:9/private-path");
  await confirm("Make key");
  await card("Sign in").waitFor({ state: "attached" });
  const first = await dialog.locator("code").innerText();
  await confirm("Done");
  assert.equal(await statusWith(first), 200);

  await page.goto(await gateway.signInLink());
  await open("Keys");
  const act = (name) => card("Keys").getByRole("button", { name }).click();
  await shows(card("Keys"), NAME, "of $20.00 this month");
  await act("Edit");
  await dialog.getByLabel("Budget in US dollars").fill("30");
  await confirm("Save");
  await shows(card("Keys"), "of $30.00 this month");
  await shows(card("Audit trail"), "budget.alert_url = [hidden] · budget.period = month · budget.usd = 30");

  await act("Rotate");
  await confirm("Rotate");
  const second = await dialog.locator("code").innerText();
  await confirm("Done");
  assert.deepEqual([await statusWith(first), await statusWith(second)], [401, 200]);

  await act("Revoke");
  await confirm("Revoke");
  await shows(card("Audit trail"), "revoked the key");
  assert.equal(await statusWith(second), 401);
  assert.doesNotMatch(await page.content(), /private-path|sk-ar-/);
  assert.deepEqual(problems, []);
});
