// Reviewing the prompts that were flagged, or that the classifier was unsure of.

import { call, read } from "../api.js";
import { fill, html } from "../dom.js";
import { moment, percent } from "../format.js";
import { badge, card, complaint, empty, muted, options } from "../parts.js";

const GROUPS = [
  ["flagged", "Flagged by callers", "Nothing is flagged. Callers flag a wrong decision with POST /v1/feedback."],
  ["unsure", "Unsure", "The classifier has been sure of everything."],
  ["accepted", "Accepted as examples", "None yet."],
];

/** @returns {View} */
export function intents() {
  const [content, problem] = [html("div", { class: "stack" }), html("div", { hidden: true })];
  // New samples must not move the buttons under the pointer, so the list changes only when asked.
  let isShown = false;

  async function load() {
    /** @type {Samples[]} */
    const lists = await Promise.all(GROUPS.map(([status]) => read(`samples?status=${status}`)));
    const { intents, keep_samples } = lists[0];
    isShown = true;
    if (intents.length === 0) return fill(content, card("Intents", [], empty("The config has no [[intents]].")));
    const cards = GROUPS.map(([, title, whenEmpty], at) => {
      const rows = lists[at].samples.map((sample) => row(sample, intents));
      const again = at === 0 && html("button", { click: () => act(async () => {}) }, "Refresh");
      return card(title, [muted(`${rows.length}`), again], ...(rows.length > 0 ? rows : [empty(whenEmpty)]));
    });
    const advice = "Prompts are kept for review only with keep_samples = true under [intent].";
    fill(content, !keep_samples && html("p", { class: "notice warn" }, advice), ...cards);
  }

  /** @param {() => Promise<unknown>} change */
  async function act(change) {
    problem.hidden = true;
    try {
      await change();
      await load();
    } catch (error) {
      fill(problem, complaint(error));
      problem.hidden = false;
    }
  }

  /** @type {(sample: Sample, names: string[]) => HTMLElement} */
  function row({ id, time, text, status, intent, decided, confidence }, names) {
    const choice = html("select", { "aria-label": "Intent", required: true }, ...options(names));
    choice.value = intent ?? decided ?? "";
    const accept = () => choice.reportValidity() && act(() => call("POST", `samples/${id}/accept`, { intent: choice.value }));
    const remove = () => act(() => call("DELETE", `samples/${id}`));
    const isOpen = status !== "accepted";
    const controls = [
      isOpen ? choice : badge("good", intent ?? ""),
      isOpen && html("button", { class: "primary", click: accept }, "Accept"),
      html("button", { click: remove }, isOpen ? "Discard" : "Remove"),
      muted(`${moment(time * 1000)} · decided: ${decided ?? "none"}${confidence === null ? "" : ` (${percent(confidence)})`}`),
    ];
    return html("article", { class: "card" }, html("pre", {}, text), html("div", { class: "row" }, ...controls));
  }

  return { parts: [problem, content], refresh: () => (isShown ? undefined : load()) };
}
