// The request log. The list stands still while a request is open, or once it reaches past its first page.

import { call, read } from "../api.js";
import { conversation } from "../conversation.js";
import { fill, html, update } from "../dom.js";
import { clock, costOf, count, duration, moment, tokens } from "../format.js";
import { badge, button, card, complaint, muted, named, requestLogNotice, table, warning } from "../parts.js";
import { requestFilter } from "../request-filter.js";
import { timeline } from "../timeline.js";

const PAGE_SIZE = 100;
/** @type {import("../parts.js").Column<PastRequest>[]} */
const COLUMNS = [
  ["Ended", (request) => muted(dayAndClock(request.time + request.duration_ms))],
  ["Status", ({ status, error }) => badge(status >= 400 && status < 500 ? "warn" : error ? "bad" : "good", `${status}`)],
  ["Key", (request) => request.key],
  ["Rule", (request) => request.rule],
  ["Model", ({ model, target }) => (model ? named(model) : target)],
  ["Notes", notes],
  ["Duration", (request) => duration(request.duration_ms), "number"],
  ["Tokens", (request) => tokens(request.usage), "number"],
  ["Cost", (request) => costOf(request.usage), "number"],
];

/** @param {number} time */
const dayAndClock = (time) => (new Date(time).toDateString() === new Date().toDateString() ? clock(time) : moment(time));

/** @param {PastRequest} request */
function notes({ error, fallback, cache, intent, timeline, captured }) {
  const failed = timeline.filter((span) => span.kind === "attempt" && span.error).length;
  const steps = new Set(timeline.filter((span) => span.kind === "step").map((span) => span.name)).size;
  const badges = [
    error && badge("bad", error.code ?? error.kind),
    !error && fallback && badge("warn", `fallback: ${fallback}`),
    !error && !fallback && failed > 0 && badge("warn", `${failed} failed first`),
    cache === "hit" && badge("good", "cached"),
    intent && badge("muted", `intent: ${intent}`),
    steps > 0 && badge("muted", `${steps} steps`),
    captured && badge("muted", "captured"),
  ];
  return html("span", {}, ...badges);
}

/** @param {HTMLElement} element */
function hasSelection(element) {
  const selection = getSelection();
  return selection?.isCollapsed === false && element.contains(selection.anchorNode);
}

/** @type {(request: PastRequest, mayUsePlayground: boolean) => HTMLElement} */
function opened(request, mayUsePlayground) {
  const view = timeline(request);
  if (!request.captured) return view;
  const waiting = view.appendChild(muted("Reading the conversation…"));
  /** @param {{ capture: Capture | null }} found */
  function show({ capture }) {
    const maySend = mayUsePlayground && capture?.body && request.method === "POST";
    const again = maySend && html("a", { href: `#playground?request=${request.id}` }, "Open in the Playground");
    waiting.replaceWith(capture ? conversation(capture, again) : warning("Its text is not in the log."));
  }
  read(`requests/${request.id}`)
    .then(show)
    .catch((error) => waiting.replaceWith(complaint(error)));
  return view;
}

/** @type {(query: URLSearchParams) => View} */
export function requests(query) {
  const [list, notices] = [html("div", { class: "request-list" }), html("div", { class: "stack", hidden: true })];
  const paused = html("span", { class: "muted", hidden: true }, "Paused while a request is open");
  const complain = (/** @type {unknown} */ error) => fill(list, complaint(error));
  const filter = requestFilter(query, () => load("search").catch(complain));
  const extent = muted("");
  const more = button("Show more", () => load("more").catch(complain), { hidden: true });
  /** @type {PastRequest[]} */
  let shown = [];
  /** A person who is no admin gets no status, and has no Playground. @type {Status | undefined} */
  let status;
  /** The request that was opened for being the one sought. Once closed, it stays closed. */
  let sought = "";
  /** Gives up the last read, so that the gateway stops searching for it. */
  let reading = new AbortController();
  let isReading = false;
  const isOpen = () => list.querySelector("[aria-expanded=true]") !== null;

  /** @type {(line: HTMLElement, request: PastRequest) => void} */
  function makeOpenable(line, request) {
    const toggle = () => {
      const opens = line.ariaExpanded !== "true";
      if (opens) line.after(html("tr", {}, html("td", { colspan: COLUMNS.length }, opened(request, Boolean(status)))));
      else line.nextElementSibling?.remove();
      line.ariaExpanded = `${opens}`;
      paused.hidden = !isOpen();
    };
    Object.assign(line, { tabIndex: 0, ariaExpanded: "false" }).dataset.id = request.id;
    // Dragging over a row's text ends in a click too.
    line.addEventListener("click", () => hasSelection(line) || toggle());
    line.addEventListener("keydown", (event) => event.key === "Enter" && toggle());
  }

  /**
   * Resolves to null if a later read has taken its place. Asking for one more than a page tells whether the list goes on.
   * @param {string} before
   */
  async function readPage(before) {
    reading.abort();
    const { signal } = (reading = new AbortController());
    const path = `requests?${new URLSearchParams([...filter.query(), ["limit", `${PAGE_SIZE + 1}`], ["before", before]])}`;
    isReading = true;
    try {
      const reply = await call("GET", path, undefined, AbortSignal.any([signal, AbortSignal.timeout(60_000)]));
      return { found: /** @type {PastRequest[]} */ (await reply.json()), isIncomplete: reply.headers.has("x-agentrouter-incomplete") };
    } catch (error) {
      if (signal.aborted) return null;
      throw error;
    } finally {
      if (!signal.aborted) isReading = false;
    }
  }

  /** @param {"search" | "more" | "refresh"} cause */
  async function load(cause) {
    const kept = cause === "more" ? shown : [];
    const page = await readPage(kept.at(-1)?.id ?? "");
    if (!page || (cause === "refresh" && isOpen())) return;
    shown = [...kept, ...page.found.slice(0, PAGE_SIZE)];
    const whenEmpty = filter.query().size > 0 ? "No recent request fits." : "No requests yet.";
    (cause === "refresh" ? update : fill)(list, table(shown, COLUMNS, whenEmpty, makeOpenable));
    const incomplete = page.isIncomplete && warning("The database cannot be read, so only the requests in memory are shown.");
    update(notices, incomplete, status && requestLogNotice(status.request_log));
    notices.hidden = !notices.firstChild;
    paused.hidden = true;
    more.hidden = page.found.length <= PAGE_SIZE;
    update(extent, more.hidden ? "There are no older requests." : `These are the newest ${count(shown.length)}.`);
    extent.hidden = shown.length < PAGE_SIZE;
    const id = filter.query().get("find");
    if (shown[0]?.id !== id || (sought === id && cause === "refresh")) return;
    sought = id;
    /** @type {HTMLElement} */ (list.querySelector("[data-id]")).click();
  }

  /** @param {Status} [now] */
  async function refresh(now) {
    status = now;
    if (!isReading && !isOpen() && shown.length <= PAGE_SIZE) await load("refresh");
  }

  const content = [filter.fields, notices, list, html("div", { class: "row" }, extent, more)];
  return { parts: [card("Recent requests", [paused, ...filter.tools], ...content)], refresh };
}
