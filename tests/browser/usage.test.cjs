// The Usage page: ranges, groupings, the CSV file, and why the bill changed.

const assert = require("node:assert/strict");
const { execFileSync } = require("node:child_process");
const { readFileSync } = require("node:fs");
const { join } = require("node:path");
const { test } = require("node:test");
const { openConsole, startGateway, startMock } = require("./rig.cjs");

const HOSTILE = "=1+1 <img src=x>,é";
// A thousand tokens of input cost $1, or $0.10 from the cache.
const PRICE = "price = { input = 1000, cached_input = 100, output = 0 }\n";
const KEYS = ["more", "larger", "colder", "dearer", "unknown", HOSTILE];
const DAY_MS = 86_400_000;

/** The ledger has no other way into the past. */
function moveToYesterday(dataDir) {
  const script = "import sqlite3, sys\nwith sqlite3.connect(sys.argv[1]) as it: it.execute(\"UPDATE usage SET day = date(day, '-1 day')\")";
  execFileSync("python3", ["-c", script, join(dataDir, "ledger.sqlite")]);
}

test("usage can be narrowed, grouped, downloaded and compared", async (t) => {
  const mock = await startMock(t);
  const named = (name) => mock.model.replace("'m'", `'${name}'`);
  const keys = KEYS.map((name, at) => `[[keys]]\nname = '${name}'\nkey = 'client-key-${at}'\nteam = '${at < 2 ? "red" : "blue"}'\n`);
  const models = `${mock.model}${PRICE}${named("dear")}price = { input = 5000, output = 0 }\n${named("unpriced")}`;
  const config = `${models}[[teams]]\nname = 'red'\n[[teams]]\nname = 'blue'\n${keys.join("")}`;
  const spend = async (gateway, calls) => {
    for (const [key, model, input, cached = 0] of calls) {
      await mock.always({ answer: { text: "Yes.", usage: { input, cached, output: 1 } } });
      await gateway.chat(model, "Hi", { "x-api-key": `client-key-${KEYS.indexOf(key)}` });
    }
  };
  let earlierDir;
  const earlier = await startGateway(t, config, (dataDir) => (earlierDir = dataDir));
  await spend(earlier, [["more", "m", 1000], ["larger", "m", 1000], ["colder", "m", 10_000, 10_000], ["dearer", "m", 1000]]);
  earlier.signal("SIGTERM");
  await earlier.exited;
  moveToYesterday(earlierDir);
  const gateway = await startGateway(t, config, (dataDir) => execFileSync("cp", [join(earlierDir, "ledger.sqlite"), dataDir]));
  await spend(gateway, [...Array(3).fill(["more", "m", 1000]), ["larger", "m", 4000], ["colder", "m", 10_000], ["dearer", "dear", 1000]]);
  await spend(gateway, [["unknown", "unpriced", 1000], [HOSTILE, "m", 1000]]);
  const [yesterday, today] = [DAY_MS, 0].map((ago) => new Date(Date.now() - ago).toISOString().slice(0, 10));

  const { page, card, shows, open, problems } = await openConsole(t, await gateway.signInLink());
  const cells = (title, name) => card(title).getByRole("row", { name }).first().getByRole("cell").allInnerTexts();
  const control = (label) => card("Report").getByLabel(label, { exact: true });
  await open("Usage");
  await shows(card("Usage by day"), yesterday, "$4.00", today, "$23.00 + unpriced");

  await control("Period").selectOption("Today");
  await control("Compare with").selectOption("The period before");
  await control("Compared from").fill(yesterday);
  await control("Compared to").fill(yesterday);
  await shows(card("What changed"), `against ${yesterday}`, "$4.00 → $23.00 + unpriced", "+$19.00", "no known price");
  const causes = (await card("What changed").getByRole("listitem").allInnerTexts()).map((line) => line.replace(/\s+/g, " "));
  assert.deepEqual(causes, [
    "More requests +$3.00 Top key: more (+$2.00)",
    "Larger requests +$3.00 Top key: larger (+$3.00)",
    "Lost cache hits +$9.00 Top key: colder (+$9.00)",
    "Dearer models or prices +$4.00 Top key: dearer (+$4.00)",
  ]);
  for (const [key, ...expected] of [
    ["colder", "+$9.00", "$1.00 → $10.00", "–", "–", "+$9.00", "–"],
    ["dearer", "+$4.00", "$1.00 → $5.00", "–", "–", "–", "+$4.00"],
    ["larger", "+$3.00", "$1.00 → $4.00", "–", "+$3.00", "–", "–"],
    ["more", "+$2.00", "$1.00 → $3.00", "+$2.00", "–", "–", "–"],
    ["unknown", "unknown", "$0.00 → unpriced", "–", "–", "–", "–"],
  ]) {
    assert.deepEqual((await cells("Change by key", key)).slice(1, 7), expected, key);
  }
  assert.match(await card("Change by key").getByRole("row").nth(1).innerText(), /^colder/);
  assert.deepEqual((await cells("Change by team", "red")).slice(1, 3), ["+$5.00", "$2.00 → $7.00"]);
  assert.deepEqual((await cells("Change by model", "dear")).slice(1, 3), ["+$5.00", "$0.00 → $5.00"]);

  await control("Compare with").selectOption("Nothing");
  await control("Team").fill("blue");
  for (const label of ["model", "day", "month", "in one table"]) await control(label).click();
  await page.reload();
  const report = card("Usage by key, month");
  await shows(report, HOSTILE, "colder", today.slice(0, 7));
  assert.equal(await report.getByRole("row").count(), 5);
  const [download] = await Promise.all([page.waitForEvent("download"), report.getByRole("button", { name: "Download CSV" }).click()]);
  const lines = readFileSync(await download.path(), "utf8").trimEnd().split("\n");
  assert.equal(download.suggestedFilename(), `usage-by-key-month-${today}-${today}.csv`);
  assert.ok(lines[0].startsWith("\ufeffkey,month,requests") && lines[1].startsWith(`"'${HOSTILE}",`) && lines.length === 5, lines.join("\n"));

  await control("To").fill(yesterday);
  await shows(card("Report"), "ends before it begins");

  const previous = await page.evaluate(async () => {
    const { before, describe } = await import("/console/usage/periods.js");
    const periods = ["03-01 03-31", "03-01 03-30", "01-01 01-04", "01-01 03-31", "03-05 03-11"].map((it) => it.split(" "));
    return periods.map(([from, to]) => describe(before({ from: `2027-${from}`, to: `2027-${to}` })));
  });
  const february = "2027-02-01 to 2027-02-28";
  assert.deepEqual(previous, [february, february, "2026-12-01 to 2026-12-04", "2026-10-01 to 2026-12-31", "2027-02-26 to 2027-03-04"]);
  assert.deepEqual(problems, []);
});

test("a decision that intent.llm disputes waits for review", async (t) => {
  const mock = await startMock(t);
  await mock.always({ answer: { text: "poetry" } });
  const intents = ["translation", "poetry"].map((name) => `[[intents]]\nname = '${name}'\nexamples = ['${name} please', 'I need ${name}']\n`);
  const rule = "[[routing_rules]]\nname = 'r'\ncondition = \"intent == 'translation'\"\ntarget_model = 'm'\n";
  const gateway = await startGateway(t, `intent = { llm = 'm', review = 1, keep_samples = true }\n${mock.model}${intents.join("")}${rule}`);
  const { card, shows, open, press, problems } = await openConsole(t, gateway.admin);
  await gateway.chat("m", "I need translation please");
  while ((await (await fetch(`${gateway.admin}/api/samples`)).json()).samples.length === 0) await open("Overview");
  await open("Intents");
  await shows(card("Disputed by intent.llm"), "I need translation please", "intent.llm says: poetry", "decided: translation");
  await shows(card("Flagged by callers"), "Nothing is flagged");
  await press("Accept");
  await shows(card("Accepted as examples"), "I need translation please", "poetry");
  assert.deepEqual(problems, []);
});
