// Reviewing the prompts that were flagged, or that the classifier was unsure of.

import { call, read } from "../api.js";
import { fill, html } from "../dom.js";
import { moment, percent } from "../format.js";
import { badge, button, card, complaint, empty, muted, options, warning } from "../parts.js";

/** The position of the group that a review has flagged. */
const DISPUTED = 1;
const GROUPS = [
  ["flagged", "Flagged by callers", "Nothing is flagged. Callers flag a wrong decision with POST /v1/feedback."],
  ["flagged", "Disputed by intent.llm", "Nothing is disputed. With intent.review, it checks a share of the confident decisions."],
  ["unsure", "Unsure", "The classifier has been sure of everything."],
  ["accepted", "Accepted as examples", "None yet."],
];

/** @returns {View} */
export function intents() {
  const [content, problem] = [html("div", { class: "stack" }), html("div", { hidden: true })];
  /**
   * The intents that the reviewer has chosen but not yet accepted, by sample.
   * @type {Map<number, string>}
   */
  const choices = new Map();
  /**
   * New samples must not move the buttons under the pointer, so the list changes only when asked,
   * or when a reload may have changed the intents. This is the time of the reload that it knows.
   * @type {number | undefined}
   */
  let knownReload;

  async function load() {
    /** @type {Samples[]} */
    const lists = await Promise.all(GROUPS.map(([status]) => read(`samples?status=${status}`)));
    const { intents, keep_samples } = lists[0];
    for (const at of [0, DISPUTED]) lists[at].samples = lists[at].samples.filter(({ stage }) => (stage === "review") === (at === DISPUTED));
    const cards = GROUPS.map(([, title, whenEmpty], at) => {
      const rows = lists[at].samples.map((sample) => row(sample, intents));
      const again = at === 0 && button("Refresh", () => act(async () => {}));
      return card(title, [muted(`${rows.length}`), again], ...(rows.length > 0 ? rows : [empty(whenEmpty)]));
    });
    const advice = "Prompts are kept for review only with keep_samples = true under [intent].";
    if (intents.length > 0) return fill(content, !keep_samples && warning(advice), ...cards);
    const withSamples = cards.filter((_, at) => lists[at].samples.length > 0);
    fill(content, card("Intents", [], empty("The config has no [[intents]].")), ...withSamples);
  }

  /** @param {() => Promise<unknown>} change */
  async function act(change) {
    const complain = (/** @type {unknown} */ error) => {
      fill(problem, complaint(error));
      problem.hidden = false;
      problem.scrollIntoView({ block: "nearest" });
    };
    problem.hidden = true;
    await change().catch(complain);
    await load().catch(complain);
  }

  /** @type {(sample: Sample, names: string[]) => HTMLElement} */
  function row({ id, time, text, status, intent, decided, confidence, stage }, names) {
    const change = () => choices.set(id, choice.value);
    /** @type {HTMLSelectElement} */
    const choice = html("select", { "aria-label": "Intent", required: true, change }, ...options(names));
    // A review that names no intent disputes the decision, so that is not offered in its place.
    choice.value = choices.get(id) ?? intent ?? (stage === "review" ? "" : (decided ?? ""));
    // The gateway refuses the change if the sample is no longer as this page shows it.
    const asShown = `?status=${status}`;
    const accept = () =>
      choice.reportValidity() && act(() => call("POST", `samples/${id}/accept${asShown}`, { intent: choice.value }));
    const remove = () => act(() => call("DELETE", `samples/${id}${asShown}`));
    const isAccepted = status === "accepted";
    const isLearned = isAccepted && names.includes(intent ?? "");
    const controls = [
      stage === "review" && !isAccepted && html("span", { class: "warn" }, `intent.llm says: ${intent ?? "none"}`),
      isAccepted && !isLearned && html("span", { class: "warn" }, `Not learned: the intent “${intent}” is gone.`),
      isLearned ? badge("good", intent ?? "") : choice,
      !isLearned && button("Accept", accept, { class: "primary" }),
      button(isAccepted ? "Remove" : "Discard", remove),
      muted(`${moment(time * 1000)} · decided: ${decided ?? "none"}${confidence === null ? "" : ` (${percent(confidence)})`}`),
    ];
    return html("article", { class: "card" }, html("pre", {}, text), html("div", { class: "row" }, ...controls));
  }

  /** @param {Status} status */
  async function refresh({ reload }) {
    if (knownReload === (reload?.time ?? 0)) return;
    await load();
    knownReload = reload?.time ?? 0;
  }

  return { parts: [problem, content], refresh };
}
