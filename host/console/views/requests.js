// Recent requests. The list stands still while one is open or has the keyboard's focus.

import { read } from "../api.js";
import { fill, html, update } from "../dom.js";
import { clock, dollars, duration, tokens } from "../format.js";
import { badge, card, complaint, muted, named, table } from "../parts.js";
import { timeline } from "../timeline.js";

/** @type {import("../parts.js").Column<PastRequest>[]} */
const COLUMNS = [
  ["Ended", (request) => muted(clock(request.time + request.duration_ms))],
  ["Status", ({ status, error }) => badge(status >= 400 && status < 500 ? "warn" : error ? "bad" : "good", `${status}`)],
  ["Key", (request) => request.key],
  ["Rule", (request) => request.rule],
  ["Model", ({ model, target }) => (model ? named(model) : target)],
  ["Notes", notes],
  ["Duration", (request) => duration(request.duration_ms), "number"],
  ["Tokens", (request) => tokens(request.usage), "number"],
  ["Cost", ({ usage }) => usage && dollars(usage.cost_usd), "number"],
];

/** @param {PastRequest} request */
function notes({ error, fallback, cache, intent, timeline }) {
  const failed = timeline.filter((leg) => leg.kind === "attempt" && leg.error).length;
  const steps = new Set(timeline.filter((leg) => leg.kind === "step").map((leg) => leg.name)).size;
  const badges = [
    error && badge("bad", error.code ?? error.kind),
    !error && fallback && badge("warn", `fallback: ${fallback}`),
    !error && !fallback && failed > 0 && badge("warn", `${failed} failed first`),
    cache === "hit" && badge("good", "cached"),
    intent && badge("muted", `intent: ${intent}`),
    steps > 0 && badge("muted", `${steps} steps`),
  ];
  return html("span", {}, ...badges.flatMap((one) => (one ? [one, " "] : [])));
}

/** @type {(query: URLSearchParams) => View} */
export function requests(query) {
  const list = html("div");
  const paused = html("span", { class: "muted", hidden: true }, "Paused while a request is open");
  const search = () => load(true).catch((error) => fill(list, complaint(error)));
  const hint = "Request id, key, rule or model";
  const find = html("input", { type: "search", placeholder: hint, "aria-label": hint, input: search });
  const troubled = html("input", { type: "checkbox", change: search });
  find.value = query.get("find") ?? "";
  const filter = () => `${new URLSearchParams({ find: find.value, troubled: `${troubled.checked}` })}`;

  /** @type {(line: HTMLElement, request: PastRequest) => void} */
  function makeOpenable(line, request) {
    const toggle = () => {
      const opens = line.ariaExpanded !== "true";
      if (opens) line.after(html("tr", {}, html("td", { colspan: COLUMNS.length }, timeline(request))));
      else line.nextElementSibling?.remove();
      line.ariaExpanded = `${opens}`;
      paused.hidden = !list.querySelector("[aria-expanded=true]");
    };
    Object.assign(line, { tabIndex: 0, ariaExpanded: "false" }).dataset.id = request.id;
    line.addEventListener("click", toggle);
    line.addEventListener("keydown", (event) => event.key === "Enter" && toggle());
  }

  /** The request that was opened for being the one sought. Once closed, it stays closed. */
  let opened = "";

  /** @param {boolean} isAsked */
  async function load(isAsked) {
    const asked = filter();
    /** @type {PastRequest[]} */
    const found = await read(`requests?${asked}`);
    if (asked !== filter() || (!isAsked && list.querySelector("[aria-expanded=true], :focus-visible"))) return;
    const whenEmpty = find.value || troubled.checked ? "No recent request fits." : "No requests yet.";
    (isAsked ? fill : update)(list, table(found, COLUMNS, whenEmpty, makeOpenable));
    paused.hidden = true;
    const sought = find.value.trim();
    if (found[0]?.id !== sought || (opened === sought && !isAsked)) return;
    opened = sought;
    /** @type {HTMLElement} */ (list.querySelector("[data-id]")).click();
  }

  const tools = [paused, html("label", {}, troubled, " Only trouble"), find];
  return { parts: [card("Recent requests", tools, list)], refresh: () => load(false) };
}
