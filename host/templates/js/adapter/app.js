// Speaks OpenAI's chat API upstream, and adds a header.

/** @import { Call, Target } from "agentrouter:plugin/adapting@0.1.0" */
import { readError, unsupported } from "./failures.js";
import { FAILING_REASONS, Reader } from "./reply.js";
import { relayEdits, Writer } from "./upstream.js";

const NAME = "{{name}}";

/**
 * The endpoint may be an origin, a base URL or the operation's own URL.
 * @param {Target} target
 */
function chatPath(target) {
  const base = target.path();
  if (base.endsWith("/chat/completions")) return base;
  return `${base}${/\/v\d/.test(base) ? "" : "/v1"}/chat/completions`;
}

/** @type {(target: Target, dropped: string[]) => Call} */
const call = (target, dropped) => ({
  path: chatPath(target),
  headers: [["x-adapter", NAME]],
  credential: { tag: "bearer" },
  dropped,
});

/** @type {Reader} */
let stream;

// A function whose WIT returns a `result` throws the error's value: a string, or a failure.
/** @type {typeof import("agentrouter:plugin/adapting@0.1.0")} */
export const adapting = {
  describe(target) {
    if (Object.keys(JSON.parse(target.options())).length > 0) throw "this adapter takes no options";
    const { path, credential } = call(target, []);
    return { defaultApis: ["chat"], optionalApis: [], probePath: path, credential };
  },

  relay(target, request) {
    const edits = relayEdits(target, request);
    return { call: call(target, []), edits, failingReasons: FAILING_REASONS };
  },

  translate(target, request, operation, pivot) {
    if (operation !== "chat") throw unsupported("anything but conversations");
    const writer = new Writer();
    let body;
    try {
      body = writer.body(target, JSON.parse(pivot));
    } catch (thrown) {
      const malformed = { kind: "invalid-request", message: "the request is malformed" };
      throw thrown instanceof Error ? malformed : thrown;
    }
    return {
      tag: "send",
      val: {
        call: call(target, [...writer.dropped]),
        body: JSON.stringify(body),
        framing: body.stream ? "sse" : "whole",
        state: JSON.stringify([...writer.toolNames]),
      },
    };
  },

  decodeReply: (state, body) => new Reader(JSON.parse(state)).read(body, "message"),

  beginStream(state) {
    stream = new Reader(JSON.parse(state));
  },

  decodeFrames: (frames) => frames.flatMap((frame) => stream.frame(frame.data.trim())),

  decodeError: readError,
};
