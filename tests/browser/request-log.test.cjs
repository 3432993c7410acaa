// Searching the request log, reading a captured request, and sending it again.

const assert = require("node:assert/strict");
const { test } = require("node:test");
const { openConsole, startGateway, startMock } = require("./rig.cjs");

const MARKUP = "<img src=x onerror=alert(1)><script>alert(1)</script>";

test("a captured request reads as a conversation, and goes to the model again unchanged", async (t) => {
  const mock = await startMock(t);
  const gateway = await startGateway(t, `request_log.capture = true\n${mock.model}`);
  await mock.always({ answer: { text: `Done ${MARKUP}`, calls: [{ id: "c2", name: "write_file", arguments: { path: "b.txt" } }] } });
  const chat = Array.from({ length: 6 }, (_, turn) => ({ role: turn % 2 ? "assistant" : "user", content: `Turn ${turn}` }));
  const image = { type: "image", source: { type: "url", url: "http://127.0.0.1:9/picture.png" } };
  const messages = [
    ...chat,
    { role: "user", content: [{ type: "text", text: `Read ${MARKUP}` }, image] },
    { role: "assistant", content: [{ type: "tool_use", id: "c1", name: "read_file", input: { path: "a.txt" } }] },
    { role: "user", content: [{ type: "tool_result", tool_use_id: "c1", content: `Holds ${MARKUP}` }] },
  ];
  const tools = ["read_file", "write_file"].map((name) => ({ name, input_schema: { type: "object" } }));
  const body = JSON.stringify({ model: "m", max_tokens: 50, stream: true, system: "Be brief.", tools, messages });
  const headers = { "x-session-id": `s&1 ${MARKUP}`, "user-agent": MARKUP };
  const reply = await fetch(`${gateway.url}/v1/messages`, { method: "POST", headers, body });
  await reply.text();
  await gateway.chat("unknown", "Hi");
  const address = `${gateway.admin}/#requests?find=${reply.headers.get("x-request-id")}`;
  const { page, problems, card, shows, press } = await openConsole(t, address);

  const conversation = card("Conversation");
  await shows(conversation, `Read ${MARKUP}`, `Holds ${MARKUP}`, `Done ${MARKUP}`, "a.txt", "write_file", "b.txt");
  await press("Show 4 earlier messages");
  const roles = (await conversation.locator("h3").allTextContents()).join();
  assert.equal(roles, `system,${"user,assistant,".repeat(4)}tool result,reply`);
  assert.equal(await page.locator("main img, main script").count(), 0);

  await page.getByRole("link", { name: "s&1" }).click();
  await conversation.waitFor({ state: "detached" });
  await page.locator("[data-id]").click();
  await page.getByRole("link", { name: "Open in the Playground" }).click();
  await shows(card("Request"), "The body is yours now");
  await press("Send");
  await shows(card("Result"), "message_stop");
  const [first, second] = await mock.requests();
  assert.deepEqual(second.body, first.body);
  assert.deepEqual(problems, []);
});

test("the log is searched by time, model and status", { timeout: 120_000 }, async (t) => {
  const gateway = await startGateway(t, "[[model_list]]\nname = 'echo'\nmodel_type = 'echo'\n");
  const [served, refused] = [await gateway.chat("echo", "Hi"), await gateway.chat("unknown", "Hi")];
  const { page, problems, shows } = await openConsole(t, `${gateway.admin}/#requests`);
  const enter = (label, value) => page.getByLabel(label, { exact: true }).fill(value);
  const listed = "[...document.querySelectorAll('[data-id]')].map((row) => row.dataset.id).join()";
  async function lists(...ids) {
    while ((await page.evaluate(listed)) !== ids.join()) await page.waitForTimeout(20);
  }

  await lists(refused, served);
  await enter("Status", "404");
  await lists(refused);
  await enter("Status", "");
  await enter("Model", "echo");
  await lists(served);
  await enter("To", "2020-01-01T12:00");
  await shows(page, "No recent request fits.");
  await enter("To", "2099-01-01T12:00");
  await lists(served);
  await enter("From", "2098-01-01T12:00");
  await lists();
  assert.deepEqual(problems, []);
});
