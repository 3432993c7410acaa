// A card that lists keys or teams, with the buttons that change them.

import { call, read } from "./api.js";
import { ask, tell } from "./dialogs.js";
import { html, update } from "./dom.js";
import { entryForm } from "./entry-form.js";
import { cost, count, dollars } from "./format.js";
import { badge, button, card, meter, muted, table } from "./parts.js";

/** @typedef {import("./entry-form.js").Entry} Entry */
/** @typedef {import("./parts.js").Column<Entry>} Column */

const PAGE = 25;
const NEARLY_SPENT = 0.8;
/** @type {Record<string, string>} */
const FAULTS = { no_team: "its team is gone", shadowed: "hidden by the config" };

/**
 * @param {object} given
 * @param {"key" | "team"} given.kind
 * @param {string} given.title
 * @param {() => string[]} given.teams The teams that a key may be in.
 * @param {boolean} given.isPerson
 * @param {(secret?: string) => unknown} given.onChange
 */
export function entryList({ kind, title, teams, isPerson, onChange }) {
  const [content, total, isKey] = [html("div", { class: "stack entries" }), muted(""), kind === "key"];
  const search = html("input", { type: "search", placeholder: "Search", "aria-label": `Search ${kind}s`, hidden: true, input: draw });
  /** @type {Entry[]} */
  let entries = [];
  let [shown, reads] = [PAGE, 0];

  async function refresh() {
    const turn = ++reads;
    const fresh = await read(`${kind}s`);
    if (turn !== reads) return;
    entries = fresh;
    draw();
  }

  /** @type {(method: string, path: string, body?: unknown) => Promise<void>} */
  async function change(method, path, body) {
    const outcome = await (await call(method, `${kind}s${path}`, body)).json();
    tell(`The ${kind} “${outcome.name}”`, outcome);
    // The view's own refresh reports a read that fails.
    Promise.all([refresh(), onChange(outcome.key)]).catch(() => {});
  }

  /** @param {Entry} [entry] */
  function edit(entry) {
    const form = entryForm({ teams: isKey ? teams() : undefined, isPerson, entry });
    if (entry) ask(`Change “${entry.name}”`, "Save", [form.element], () => change("PATCH", pathOf(entry), form.read()));
    else ask(`New ${kind}`, `Make ${kind}`, [form.element], () => change("POST", "", form.read()));
  }

  /** @param {Entry} entry */
  function actions(entry) {
    if (entry.source === "config") return muted("in the config");
    const [name, path, verb] = [entry.name, pathOf(entry), isKey ? "Revoke" : "Remove"];
    // A button outlives the refreshes, so it looks for the entry as it is now.
    const current = () => entries.find((it) => idOf(it) === idOf(entry));
    const rotation = html("p", {}, "The old secret stops working at once. The key keeps its limits, spending and sessions.");
    const removal = html("p", {}, isKey ? "It stops working at once. This cannot be undone." : "Only a team with no keys can be removed.");
    const rotate = () => ask(`Rotate “${name}”?`, "Rotate", [rotation], () => change("POST", `${path}/rotate`));
    const remove = () => ask(`${verb} “${name}”?`, verb, [removal], () => change("DELETE", path));
    const buttons = [!isPerson && button("Edit", () => edit(current())), isKey && button("Rotate", rotate), button(verb, remove)];
    return html("span", { class: "actions" }, ...buttons);
  }

  function draw() {
    const wanted = search.value.trim().toLowerCase();
    const found = entries.filter((it) => [it.name, it.team, it.owner_name].some((text) => text?.toLowerCase().includes(wanted)));
    /** @type {(Column | false)[]} */
    const all = [
      ["Name", (entry) => html("span", { title: entry.name }, entry.name)],
      entries.some((it) => it.state !== "active") && ["State", state],
      isKey && ["Team", (entry) => entry.team],
      !isPerson && entries.some((it) => it.owner_name) && ["Owner", (entry) => entry.owner_name],
      ["Spent", spent],
      ["Models", ({ models }) => (models ? html("span", { title: models.join(", ") }, models.join(", ") || "none") : undefined)],
      !isPerson && ["Limits", limits],
      isKey && ["Last day", (entry) => entry.expires],
      ["", actions, "number"],
    ];
    const columns = all.filter((column) => column !== false);
    const whenEmpty = wanted ? "Nothing matches." : `There are no ${kind}s yet.`;
    const rows = table(found.slice(0, shown), columns, whenEmpty, (line, entry) => (line.dataset.id = idOf(entry)));
    const showMore = () => {
      shown *= 4;
      draw();
    };
    const more = found.length > shown && button(`Show more (${count(found.length - shown)} left)`, showMore, { "data-id": "more" });
    update(content, rows, more);
    update(total, entries.length > 0 && count(entries.length));
    search.hidden = entries.length <= 10 && !wanted;
  }

  const add = button(`New ${kind}`, () => edit(), { class: "primary", disabled: isPerson && teams().length === 0 });
  return { element: card(title, [total, search, add], content), refresh, names: () => entries.map((entry) => entry.name) };
}

/** @param {Entry} entry */
const idOf = (entry) => `${entry.source}:${entry.name}`;

/** @param {Entry} entry */
const pathOf = (entry) => `/${encodeURIComponent(entry.name)}`;

/** @param {Entry} entry */
const state = ({ state }) => (state === "active" ? muted(state) : badge("bad", FAULTS[state] ?? state));

/** @param {Entry} entry */
function spent({ cost_usd, unpriced = false, budget, period }) {
  if (cost_usd === undefined) return muted("unknown");
  const when = period === "day" ? "today" : "this month";
  if (!budget) return html("span", {}, cost(cost_usd, unpriced), muted(` ${when}`));
  const share = budget.usd > 0 ? (cost_usd ?? 0) / budget.usd : 1;
  const tone = share >= 1 ? "bad" : share >= NEARLY_SPENT ? "warn" : "good";
  return html("span", {}, meter(share, `var(--${tone})`), cost(cost_usd, unpriced), muted(` of ${dollars(budget.usd)} ${when}`));
}

/** @param {Entry} entry */
function limits({ requests_per_minute, tokens_per_minute, max_concurrent }) {
  const parts = [
    requests_per_minute && `${count(requests_per_minute)}/min`,
    tokens_per_minute && `${count(tokens_per_minute)} tokens/min`,
    max_concurrent && `${count(max_concurrent)} at once`,
  ];
  const given = parts.flatMap((part) => (part ? [html("span", {}, part)] : []));
  return given.length > 0 && html("span", { class: "limits" }, ...given);
}
