// Composing a request, to explain it or to send it.

import { call } from "../api.js";
import { fill, html, update } from "../dom.js";
import { explanation } from "../explanation.js";
import { badge, card, complaint, empty, facts, field, muted, options } from "../parts.js";

/** @type {(content: string) => object} */
const conversation = (content) => ({ messages: [{ role: "user", content }] });
/** @type {Record<string, (text: string) => object>} */
const BODIES = {
  "/v1/chat/completions": conversation,
  "/v1/messages": (text) => ({ max_tokens: 1024, ...conversation(text) }),
  "/v1/responses": (input) => ({ input }),
  "/v1/completions": (prompt) => ({ prompt }),
  "/v1/embeddings": (input) => ({ input }),
};

/** @type {View | undefined} */
let kept;

/** What was typed is still there after a look at another view. */
export const playground = () => (kept ??= build());

/** @returns {View} */
function build() {
  const path = html("select", { change: compose }, ...options(Object.keys(BODIES)));
  const model = html("input", { list: "targets", placeholder: "left to the rules", input: compose });
  const [key, targets] = [html("select"), html("datalist", { id: "targets" })];
  const prompt = html("textarea", { rows: 3, input: compose }, "Say hello.");
  const stream = html("input", { type: "checkbox", change: compose });
  const headers = html("textarea", { rows: 2, placeholder: "X-Language: python", spellcheck: "false" });
  const body = html("textarea", { rows: 11, spellcheck: "false" });
  const result = html("div", { class: "stack" }, empty("Explain sends nothing. Send calls the model, and is charged."));
  let running = new AbortController();

  function compose() {
    const composed = { model: model.value || undefined, ...BODIES[path.value](prompt.value), stream: stream.checked || undefined };
    body.value = JSON.stringify(composed, null, 2);
  }

  /** @type {(action: string, show: (reply: Response) => Promise<void>) => Promise<void>} */
  async function run(action, show) {
    running.abort();
    const { signal } = (running = new AbortController());
    fill(result, empty("Waiting…"));
    try {
      const draft = { path: path.value, key: key.value || null, headers: parseHeaders(headers.value), body: body.value };
      await show(await call("POST", action, draft, signal));
    } catch (error) {
      if (!signal.aborted) fill(result, complaint(error));
    }
  }

  const explain = () => run("explain", async (reply) => fill(result, ...explanation(await reply.json())));
  const send = () => run("send", (reply) => showReply(result, reply));
  const actions = [
    html("label", {}, stream, " Stream"),
    html("button", { click: explain }, "Explain"),
    html("button", { class: "primary", click: send }, "Send"),
  ];
  const form = [
    html("div", { class: "row" }, field("API", path), field("Model", model), field("As key", key), targets),
    field("Prompt", prompt),
    field("Headers", headers),
    field("Body", body),
  ];
  compose();
  return {
    parts: [html("div", { class: "columns" }, card("Request", actions, ...form), card("Result", [], result))],
    refresh({ models, keys }) {
      update(targets, ...options([...new Set(models.flatMap(({ name, group }) => [group, name]))]));
      const [chosen, names] = [key.value, keys.map(({ name }) => name)];
      update(key, ...(names.length > 0 ? options(names) : [html("option", { value: "" }, "none needed")]));
      key.selectedIndex = Math.max(0, names.indexOf(chosen));
    },
  };
}

/** @param {string} text */
function parseHeaders(text) {
  const pairs = text
    .split("\n")
    .filter((line) => line.trim())
    .map((line) => {
      const colon = line.indexOf(":");
      if (colon < 1) throw new Error("Write each header on a line of its own, as Name: value.");
      return [line.slice(0, colon), line.slice(colon + 1)];
    });
  return Object.fromEntries(pairs);
}

/** @type {(result: HTMLElement, reply: Response) => Promise<void>} */
async function showReply(result, reply) {
  const header = (/** @type {string} */ name) => decodeURIComponent(reply.headers.get(`x-agentrouter-${name}`) ?? "");
  const routing = facts(["rule", "intent", "model", "fallback", "cache", "dropped"].map((name) => [name, header(name)]));
  const link = html("a", { href: `#requests?find=${reply.headers.get("x-request-id")}` }, "Open its timeline");
  const status = badge(Number(header("status")) < 400 ? "good" : "bad", header("status"));
  const [output, ending] = [html("pre"), html("span", {}, muted("Receiving…"))];
  fill(result, html("div", { class: "row" }, status, ending), routing, output);
  const reader = reply.body?.pipeThrough(new TextDecoderStream()).getReader();
  for (let piece = await reader?.read(); piece?.value; piece = await reader?.read()) output.append(piece.value);
  fill(ending, link);
  try {
    output.textContent = JSON.stringify(JSON.parse(output.textContent ?? ""), null, 2);
  } catch {
    // A stream's events stay as they came.
  }
}
