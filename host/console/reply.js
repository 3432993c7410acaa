// The reply to a request from the Playground, as it arrives.

import { read } from "./api.js";
import { fill, html } from "./dom.js";
import { reason } from "./format.js";
import { badge, complaint, facts, muted, warning } from "./parts.js";

/** A request enters the log a moment after its reply ends. */
const RECORD_WAITS_MS = [0, 100, 400, 1500];

/** @type {(result: HTMLElement, reply: Response) => Promise<void>} */
export async function showReply(result, reply) {
  const header = (/** @type {string} */ name) => decodeURIComponent(reply.headers.get(`x-agentrouter-${name}`) ?? "");
  const [id, status] = [reply.headers.get("x-request-id") ?? "", header("status")];
  const routing = facts(["rule", "intent", "model", "fallback", "cache", "dropped"].map((name) => [name, header(name)]));
  const [heading, output] = [html("div", { class: "row" }, badge("muted", status), muted("Receiving…")), html("pre")];
  fill(result, heading, routing, output);

  const isWhole = await receive(reply, output);
  const link = html("a", { href: `#requests?find=${id}` }, "Open its timeline");
  if (Number(status) >= 400) return fill(heading, badge("bad", status), link);
  // The status goes out before a stream does, so only the gateway's record tells how it ended.
  const record = await recordOf(id);
  if (record?.error || !isWhole) {
    fill(heading, badge("bad", "failed"), link);
    heading.after(complaint(`The reply broke off (${record?.error ? reason(record.error) : "the connection was lost"}).`));
  } else {
    fill(heading, badge(record ? "good" : "warn", status), link);
    if (!record) heading.after(warning("The gateway has not confirmed that this reply is whole."));
  }
}

/**
 * Resolves to whether the connection lasted to the reply's end.
 * @type {(reply: Response, output: HTMLElement) => Promise<boolean>}
 */
async function receive(reply, output) {
  const reader = reply.body?.pipeThrough(new TextDecoderStream()).getReader();
  try {
    for (let piece = await reader?.read(); piece?.value; piece = await reader?.read()) output.append(piece.value);
  } catch {
    return false;
  }
  try {
    output.textContent = JSON.stringify(JSON.parse(output.textContent ?? ""), null, 2);
  } catch {
    // A stream's events stay as they came.
  }
  return true;
}

/** @type {(id: string) => Promise<PastRequest | undefined>} */
async function recordOf(id) {
  for (const wait of RECORD_WAITS_MS) {
    await new Promise((resolve) => setTimeout(resolve, wait));
    const found = await read(`requests?find=${id}&limit=1`).catch(() => null);
    if (found?.length !== 0) return found?.[0];
  }
}
