// The Playground's body, and the controls that write it. None of them discards a body typed by hand.

import { html } from "./dom.js";
import { button, muted, options } from "./parts.js";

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

export function composer() {
  const path = html("select", { change: compose }, ...options(Object.keys(BODIES)));
  const model = html("input", { list: "targets", placeholder: "left to the rules", input: compose });
  const prompt = html("textarea", { rows: 3, input: compose }, "Say hello.");
  const stream = html("input", { type: "checkbox", change: compose });
  const body = html("textarea", { rows: 11, spellcheck: "false", input: () => setTyped(true) });
  const advice = muted("");
  const note = html("div", { class: "row", hidden: true }, advice, button("Start over", () => setTyped(false)));
  /** The path of an earlier request, if it is not one of those on offer. */
  const other = html("option");
  let isTyped = false;

  function compose() {
    const members = isTyped ? parseObject(body.value) : { model: undefined, ...(BODIES[path.value] ?? conversation)(prompt.value) };
    const settings = { model: model.value || undefined, stream: stream.checked || undefined };
    if (members) body.value = JSON.stringify({ ...members, ...settings }, null, 2);
  }

  /** @param {boolean} typed */
  function setTyped(typed) {
    isTyped = prompt.disabled = typed;
    note.hidden = !typed;
    if (!typed) {
      if (path.value === other.value) path.selectedIndex = 0;
      other.remove();
      compose();
    }
    const members = parseObject(body.value);
    model.disabled = stream.disabled = !members;
    advice.textContent = members ? "The body is yours now, so Prompt is off." : "The body is not a JSON object, and goes as it is.";
    if (!members) return;
    model.value = typeof members.model === "string" ? members.model : "";
    stream.checked = members.stream === true;
  }

  /** Takes over an earlier request, as if it had been typed. @type {(itsPath: string, text: string) => void} */
  function adopt(itsPath, text) {
    other.remove();
    if (!Object.hasOwn(BODIES, itsPath)) path.append(Object.assign(other, { value: itsPath, text: itsPath }));
    [path.value, body.value] = [itsPath, text];
    setTyped(true);
  }

  compose();
  return { path, model, prompt, stream, body, note, adopt };
}

/**
 * Numbers keep their digits where the browser allows, since a seed can be too long for a double.
 * @param {string} text
 * @returns {Record<string, unknown> | null}
 */
function parseObject(text) {
  const { rawJSON } = /** @type {any} */ (JSON);
  /** @type {(name: string, value: unknown, context?: { source?: string }) => unknown} */
  const keepDigits = (_, value, context) => (typeof value === "number" && rawJSON ? rawJSON(context?.source) : value);
  try {
    return text.trimStart().startsWith("{") ? JSON.parse(text, keepDigits) : null;
  } catch {
    return null;
  }
}
