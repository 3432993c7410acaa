// The real gateway in a folder of its own, and a real browser on its console.

const assert = require("node:assert/strict");
const { execFileSync, spawn } = require("node:child_process");
const { once } = require("node:events");
const { mkdtempSync, rmSync, writeFileSync } = require("node:fs");
const { tmpdir } = require("node:os");
const { join, resolve } = require("node:path");
const { createInterface } = require("node:readline");
const { chromium } = require("playwright-core");

const BINARY = resolve(process.env.AGENTROUTER_BIN ?? "target/debug/agentrouter");
const QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"];

async function startGateway(test, config) {
  const folder = mkdtempSync(join(tmpdir(), "agentrouter-browser-"));
  const configure = (text) => writeFileSync(join(folder, "config.toml"), `server.port = 0\nadmin.port = 0\n${text}`);
  configure(config);
  const daemon = spawn(BINARY, [], { cwd: folder, env: { HOME: folder }, stdio: ["ignore", "pipe", "inherit"] });
  const exited = once(daemon, "exit");
  const stop = async () => {
    daemon.kill();
    await exited;
  };
  test.after(() => stop().then(() => rmSync(folder, { recursive: true })));
  const urls = [];
  for await (const line of createInterface({ input: daemon.stdout })) {
    if (urls.push(line.split(" ").at(-1)) === 2) return { url: urls[0], admin: urls[1], configure, stop };
  }
  assert.fail("the gateway did not start");
}

/** `problems` collects script errors, breaches of the page's policy, and requests to other origins. */
async function openConsole(test, admin) {
  const executablePath =
    process.env.CHROMIUM ?? execFileSync("sh", ["-c", "command -v chromium || command -v chromium-browser"]).toString().trim();
  const home = mkdtempSync(join(tmpdir(), "agentrouter-chromium-"));
  const browser = await chromium.launch({ executablePath, args: QUIET, env: { HOME: home, PATH: "/usr/bin:/bin" } });
  test.after(() => browser.close().then(() => rmSync(home, { recursive: true, force: true })));
  const [page, problems] = [await browser.newPage(), []];
  page.setDefaultTimeout(60_000);
  page.on("pageerror", (error) => problems.push(error.message));
  page.on("console", (message) => /Security Policy|Trusted/.test(message.text()) && problems.push(message.text()));
  page.on("request", (request) => request.url().startsWith(`${admin}/`) || problems.push(request.url()));
  await page.goto(admin);
  return { page, problems };
}

module.exports = { openConsole, startGateway };
