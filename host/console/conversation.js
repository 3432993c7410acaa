// A captured request, as a conversation. No image or link in it is ever loaded.

import { html } from "./dom.js";
import { count } from "./format.js";
import { badge, button, muted, warning } from "./parts.js";

/** @typedef {import("./dom.js").Child} Child */

/** An agent resends its whole history, so only this many of the last messages are shown at first. */
const SHOWN_MESSAGES = 6;
const OMISSIONS = {
  too_large: "The request was too large to keep.",
  binary: "The request was not text, and is not kept.",
  erased: "A part of the request has been erased, to keep the log within its size.",
  filtered: "The reply is not kept, because it may hold what a filter took out.",
};

/** A client may send any JSON in any place, so nothing here relies on a type. @param {unknown} value */
const asText = (value) => (typeof value === "string" ? value : (JSON.stringify(value, null, 2) ?? ""));

/** @type {(value: unknown) => any[]} */
const asList = (value) => (Array.isArray(value) ? value : value ? [value] : []);

/** @param {unknown} value */
const text = (value) => asText(value) && html("div", { class: "text" }, asText(value));

/** @type {(title: string, content: () => Child[]) => HTMLElement} */
function folded(title, content) {
  const toggle = () => element.childElementCount === 1 && element.append(html("div", { class: "stack" }, ...content()));
  const element = html("details", { toggle }, html("summary", { class: "muted" }, title));
  return element;
}

/**
 * @param {Capture} capture
 * @param {Child} action
 */
export function conversation({ body, pivot, reply, body_omitted, reply_omitted }, action) {
  const prompts = asList(pivot?.prompt ?? pivot?.input).map((content) => ({ role: "user", content }));
  const messages = pivot?.messages ? asList(pivot.messages) : prompts;
  const calls = messages.flatMap((it) => asList(it?.tool_calls));
  const toolNames = new Map(calls.map((call) => [call?.id, toolOf(call).name]));
  const show = (/** @type {any[]} */ some) => some.map((it) => message(it ?? {}, toolNames.get(it?.tool_call_id)));

  const hidden = messages.length > SHOWN_MESSAGES + 1 ? messages.length - SHOWN_MESSAGES : 0;
  const earlier = button(`Show ${count(hidden)} earlier messages`, () => earlier.replaceWith(...show(messages.slice(0, hidden))));
  const tools = asList(pivot?.tools).map((tool) => toolOf(tool).name);
  const answer = reply && { role: "assistant", content: reply.text, tool_calls: reply.tool_calls.map((it) => ({ function: it })) };
  return html(
    "section",
    { class: "conversation", "aria-label": "Conversation" },
    html("div", { class: "row" }, html("h2", {}, "Conversation"), action),
    body_omitted && warning(OMISSIONS[body_omitted]),
    tools.length > 0 && folded(`Tools offered: ${count(tools.length)}`, () => [text(tools.map(asText).join(", "))]),
    hidden > 0 && earlier,
    ...show(messages.slice(hidden)),
    messages.length === 0 && body && html("pre", {}, body),
    answer && message(answer, null, "reply"),
    reply?.truncated && warning("The rest of the reply was too long to keep."),
    reply_omitted && warning(OMISSIONS[reply_omitted]),
    messages.length > 0 && body && folded("The request's body", () => [html("pre", {}, body)]),
  );
}

/** @param {any} tool A tool's definition, or a call of it. */
const toolOf = (tool) => tool?.function ?? tool?.custom ?? { name: tool?.type };

/** @type {(message: any, toolName: unknown, title?: string) => HTMLElement} */
function message({ role, content, tool_calls, reasoning_blocks, reasoning_content, is_error }, toolName, title = asText(role)) {
  const parts = () => asList(content).map(part);
  const reasoning = asList(reasoning_blocks ?? reasoning_content).flatMap((block) => asList(block?.text ?? block));
  const isInstruction = role === "system" || role === "developer";
  const isLong = isInstruction && asText(content).length > 600;
  const heading = [
    html("h3", {}, role === "tool" ? "tool result" : title),
    toolName ? html("code", {}, asText(toolName)) : null,
    is_error === true && badge("bad", "failed"),
  ];
  const kind = isInstruction ? "system" : ["user", "assistant", "tool"].find((known) => known === role);
  return html(
    "article",
    { class: `message from-${kind ?? "system"}` },
    html("div", { class: "row" }, ...heading),
    reasoning.length > 0 && folded("Reasoning", () => reasoning.map(text)),
    ...(isLong ? [folded("Instructions", parts)] : parts()),
    ...asList(tool_calls).map(call),
  );
}

/** @param {any} content */
function part(content) {
  const attachment = ["image_url", "file", "input_audio", "video_url"].find((kind) => content?.[kind]);
  return attachment ? html("div", {}, badge("muted", attachment.replace(/_url|input_/, ""))) : text(content?.text ?? content);
}

/** @param {any} made */
function call(made) {
  const { name, arguments: given, input } = toolOf(made);
  return html("div", { class: "call" }, html("div", {}, muted("calls "), html("code", {}, asText(name))), text(given ?? input));
}
