// The real gateway in a folder of its own, and a real browser on its console.

const assert = require("node:assert/strict");
const { execFileSync, spawn } = require("node:child_process");
const { once } = require("node:events");
const { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } = require("node:fs");
const { tmpdir } = require("node:os");
const { dirname, join, resolve } = require("node:path");
const { createInterface } = require("node:readline");
const { URL } = require("node:url");
const { chromium } = require("playwright-core");

const BINARY = resolve(process.env.AGENTROUTER_BIN ?? "target/debug/agentrouter");
const QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"];

/** `prepare` is given the gateway's `data_dir` before the start. */
async function startGateway(test, config, prepare = () => {}) {
  const folder = mkdtempSync(join(tmpdir(), "agentrouter-browser-"));
  const dataDir = join(folder, "data");
  const listeners = "server.port = 0\nadmin.port = 0\nserver.data_dir = 'data'\nlog.level = 'error'\n";
  const configure = (text) => writeFileSync(join(folder, "config.toml"), listeners + text);
  // Sharing compiled plugins between tests saves most of each start.
  const compiled = join(dirname(BINARY), "compiled-for-tests");
  for (const needed of [dataDir, compiled]) mkdirSync(needed, { recursive: true });
  symlinkSync(compiled, join(dataDir, "compiled"));
  configure(config);
  prepare(dataDir);
  // These keep the gateway from looking for credentials at a cloud's metadata address.
  const offline = { AWS_EC2_METADATA_DISABLED: "true", NO_GCE_CHECK: "true", AZURE_TOKEN_CREDENTIALS: "EnvironmentCredential" };
  const daemon = spawn(BINARY, [], { cwd: folder, env: { HOME: folder, ...offline }, stdio: ["ignore", "pipe", "inherit"] });
  const exited = once(daemon, "exit");
  const stop = async () => {
    daemon.kill("SIGKILL");
    await exited;
  };
  test.after(() => stop().then(() => rmSync(folder, { recursive: true })));
  const lines = linesOf(daemon);
  const nextUrl = async () => (await lines.next()).value?.split(" ").at(-1) ?? assert.fail("the gateway has ended");
  const [url, admin] = [await nextUrl(), await nextUrl()];
  const chat = async (model, content, headers = {}) => {
    const body = JSON.stringify({ model, messages: [{ role: "user", content }] });
    const reply = await fetch(`${url}/v1/chat/completions`, { method: "POST", headers, body });
    await reply.text();
    return reply.headers.get("x-request-id");
  };
  return { url, admin, configure, stop, exited, chat, signInLink: nextUrl, signal: (name) => daemon.kill(name) };
}

const linesOf = (child) => createInterface({ input: child.stdout })[Symbol.asyncIterator]();

/** The mock providers, which are built beside the gateway. `model` is a config entry that uses them. */
async function startMock(test) {
  const mock = spawn(join(dirname(BINARY), "mock"), [], { env: {}, stdio: ["pipe", "pipe", "inherit"] });
  test.after(() => mock.kill());
  const { url, key, control } = JSON.parse((await linesOf(mock).next()).value);
  return {
    model: `[[model_list]]\nname = 'm'\nmodel_type = 'openai'\nendpoint = '${url}'\napi_key = '${key}'\n`,
    always: async (turn) => assert.ok((await fetch(`${control}/always`, { method: "POST", body: JSON.stringify(turn) })).ok),
    requests: async () => (await fetch(`${control}/requests`)).json(),
  };
}

/** `problems` collects script errors, breaches of the page's policy, and requests to other origins. */
async function openConsole(test, address) {
  const executablePath =
    process.env.CHROMIUM ?? execFileSync("sh", ["-c", "command -v chromium || command -v chromium-browser"]).toString().trim();
  const home = mkdtempSync(join(tmpdir(), "agentrouter-chromium-"));
  const browser = await chromium.launch({ executablePath, args: QUIET, env: { HOME: home, PATH: "/usr/bin:/bin" } });
  test.after(() => browser.close().then(() => rmSync(home, { recursive: true, force: true })));
  const [page, problems] = [await browser.newPage(), []];
  page.setDefaultTimeout(60_000);
  page.on("pageerror", (error) => problems.push(error.message));
  page.on("console", (message) => /Security Policy|Trusted/.test(message.text()) && problems.push(message.text()));
  page.on("request", (request) => request.url().startsWith(`${new URL(address).origin}/`) || problems.push(request.url()));
  await page.goto(address);
  return {
    page,
    problems,
    card: (title) => page.getByRole("region", { name: title, exact: true }),
    shows: (place, ...texts) => Promise.all(texts.map((text) => place.getByText(text).first().waitFor())),
    press: (name) => page.getByRole("button", { name, exact: true }).click(),
    async open(view) {
      const link = page.getByRole("navigation").getByText(view);
      await link.click();
      await link.and(page.locator("[aria-current]")).waitFor();
    },
  };
}

module.exports = { openConsole, startGateway, startMock };
