// Keys, teams, and the trail of their changes.

import { NeedsToken, read } from "../api.js";
import { html, update } from "../dom.js";
import { entryList } from "../entry-list.js";
import { moment } from "../format.js";
import { button, card, complaint, table } from "../parts.js";

/** @typedef {{ number: number, time: number, actor: string, action: string, kind: string, name: string, settings: object }} Change */

const AUDIT_PAGE = 20;
/** Listing thousands of keys is too much work for every refresh. */
const LIST_REFRESH_MS = 5000;
/** @type {Record<string, string>} */
const DEEDS = { add: "added", change: "changed", rotate: "rotated", revoke: "revoked", remove: "removed" };

/** @returns {View} */
export function keys() {
  const [notice, trail] = [html("div", { hidden: true }), auditTrail()];
  const common = { teams: () => teams.names(), isPerson: false, onChange: () => trail.refresh() };
  /** @type {ReturnType<typeof entryList>} */
  const teams = entryList({ kind: "team", title: "Teams", ...common });
  const all = entryList({ kind: "key", title: "Keys", ...common });
  let readAt = -Infinity;

  /** @param {Status} status */
  async function refresh({ keys_error }) {
    notice.hidden = !keys_error;
    update(notice, complaint(`The database cannot be read. Known keys keep working, and none can be changed. ${keys_error}`));
    if (performance.now() - readAt < LIST_REFRESH_MS) return;
    await Promise.all([all.refresh(), teams.refresh(), !keys_error && trail.refresh()]);
    readAt = performance.now();
  }

  return { parts: [notice, all.element, teams.element, trail.element], refresh };
}

/**
 * A person's own keys.
 * @param {{ teams: string[], onSecret?: (secret: string) => void }} given
 */
export function ownKeys({ teams, onSecret }) {
  const onChange = (/** @type {string | undefined} */ secret) => secret && onSecret?.(secret);
  return entryList({ kind: "key", title: "Your keys", teams: () => teams, isPerson: true, onChange });
}

function auditTrail() {
  const content = html("div", { class: "stack entries" });
  /**
   * Where each page that the reader has turned to begins. The newest page has no entry.
   * @type {number[]}
   */
  const starts = [];
  /** @type {Change[]} */
  let changes = [];

  async function refresh() {
    const start = starts.at(-1);
    try {
      const fresh = await read(`audit?limit=${AUDIT_PAGE + 1}${start ? `&before=${start}` : ""}`);
      if (start !== starts.at(-1)) return;
      changes = fresh;
    } catch (error) {
      if (error instanceof NeedsToken) throw error;
      return update(content, complaint(error));
    }
    const rows = table(
      changes.slice(0, AUDIT_PAGE),
      [
        ["When", (change) => moment(change.time)],
        ["Who", (change) => change.actor],
        ["What", ({ action, kind }) => `${DEEDS[action] ?? action} the ${kind}`],
        ["Name", (change) => change.name],
        ["Settings", (change) => (["add", "change"].includes(change.action) ? describe(change.settings) : ""), "prose"],
      ],
      "No key or team has been made here yet.",
    );
    const newer = starts.length > 0 && button("Newer", () => turn(() => starts.pop()), { "data-id": "newer" });
    const older =
      changes.length > AUDIT_PAGE && button("Older", () => turn(() => starts.push(changes[AUDIT_PAGE - 1].number)), { "data-id": "older" });
    update(content, rows, (newer || older) && html("div", { class: "row buttons" }, newer, older));
  }

  /** @param {() => unknown} move */
  function turn(move) {
    move();
    return refresh();
  }

  return { element: card("Audit trail", [], content), refresh };
}

/** @type {(settings: object, prefix?: string) => string} */
function describe(settings, prefix = "") {
  const given = Object.entries(settings ?? {}).filter(([name]) => name !== "name");
  const isTable = (/** @type {unknown} */ value) => typeof value === "object" && !Array.isArray(value);
  return given.map(([name, value]) => (isTable(value) ? describe(value, `${name}.`) : `${prefix}${name} = ${[value].flat().join(", ")}`)).join(" · ");
}
