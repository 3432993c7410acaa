// Composing a request, to explain it or to send it.

import { call, read } from "../api.js";
import { composer } from "../composer.js";
import { fill, html, update } from "../dom.js";
import { explanation } from "../explanation.js";
import { button, card, complaint, empty, field, options } from "../parts.js";
import { showReply } from "../reply.js";

/** @type {ReturnType<typeof build> | undefined} */
let kept;

/**
 * What was typed is still there after a look at another view. The address may name a captured request to start from.
 * @type {(query: URLSearchParams) => View}
 */
export function playground(query) {
  kept ??= build();
  kept.startFrom(query.get("request"));
  return kept;
}

function build() {
  const { path, model, prompt, stream, body, note, adopt } = composer();
  const [key, targets] = [html("select"), html("datalist", { id: "targets" })];
  const headers = html("textarea", { rows: 2, placeholder: "X-Language: python", spellcheck: "false" });
  const result = html("div", { class: "stack" }, empty("Explain sends nothing. Send calls the model, and is charged."));
  /** The id of a captured request that is yet to be read. @type {string | null} */
  let wanted = null;
  let running = new AbortController();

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
  function send() {
    if (key.checkValidity()) return run("send", (reply) => showReply(result, reply));
    fill(result, complaint("Choose the key that pays for this request."));
    key.focus();
  }

  /** @param {Status} status */
  async function refresh({ targets: known, keys, needs_key }) {
    update(targets, ...options(known));
    const names = keys.map(({ name }) => name);
    // The first key is only the opening choice. It never takes over from one that has gone.
    const chosen = key.length === 0 ? names[0] : key.value;
    update(key, html("option", { value: "" }, needs_key ? "Choose a key" : "none needed"), ...options(names));
    key.value = names.includes(chosen) ? chosen : "";
    key.required = needs_key;
    if (wanted) await takeOver(wanted, names).catch((error) => fill(result, complaint(error)));
  }

  /** @type {(id: string, keyNames: string[]) => Promise<void>} */
  async function takeOver(id, keyNames) {
    wanted = null;
    /** @type {PastRequest & { capture: Capture | null }} */
    const { capture, key: itsKey } = await read(`requests/${encodeURIComponent(id)}`);
    if (!capture?.body) throw new Error("The log does not hold the text of that request.");
    running.abort();
    adopt(capture.path, capture.body);
    [headers.value, key.value] = ["", itsKey && keyNames.includes(itsKey) ? itsKey : ""];
    fill(result, empty("This is the captured request, without its headers. Send calls the model, and is charged."));
  }

  const startFrom = (/** @type {string | null} */ id) => (wanted = id);
  const actions = [html("label", {}, stream, " Stream"), button("Explain", explain), button("Send", send, { class: "primary" })];
  const form = [
    html("div", { class: "row" }, field("API", path), field("Model", model), field("As key", key), targets),
    field("Prompt", prompt),
    field("Headers", headers),
    field("Body", body),
    note,
  ];
  return { parts: [html("div", { class: "columns" }, card("Request", actions, ...form), card("Result", [], result))], refresh, startFrom };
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
