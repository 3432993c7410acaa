// Everyone who has signed in, for admins.

import { call, read } from "../api.js";
import { ask } from "../dialogs.js";
import { html, update } from "../dom.js";
import { moment } from "../format.js";
import { badge, button, card, muted, table } from "../parts.js";

const SHOWN = 200;

/** @returns {View} */
export function people() {
  const list = html("div", { class: "stack" });
  const search = html("input", { type: "search", placeholder: "Name, team or id", "aria-label": "Find", input: show });
  /** @type {Person[]} */
  let everyone = [];

  async function refresh() {
    everyone = await read("people");
    show();
  }

  /** @param {Person} person */
  function remove({ id, name }) {
    const effect = muted("Their sessions end, and their keys are revoked. They can sign in again while the issuer lets them.");
    ask(`Remove ${name}`, "Remove", [effect], () => call("DELETE", `people/${id}`).then(refresh));
  }

  function show() {
    const wanted = search.value.trim().toLowerCase();
    const found = everyone.filter(({ name, id, teams }) => [name, id, ...teams].some((it) => it.toLowerCase().includes(wanted)));
    const rows = table(
      found.slice(0, SHOWN),
      [
        ["Name", (person) => html("span", {}, `${person.name} `, person.admin && badge("muted", "admin"))],
        ["Teams", (person) => person.teams.join(", ")],
        ["Standing", standing],
        ["Last confirmed", (person) => moment(person.confirmed_at)],
        ["Id", (person) => html("code", {}, person.id)],
        ["", (person) => !person.removed && button("Remove", () => remove(person), { "data-id": person.id })],
      ],
      wanted ? "Nobody matches." : "Nobody has signed in yet.",
    );
    update(list, rows, found.length > SHOWN && muted(`The first ${SHOWN} of ${found.length} are shown.`));
  }

  return { parts: [card("People", [search], list)], refresh };
}

/** @param {Person} person */
function standing({ removed, sign_in_by }) {
  if (removed) return badge("bad", "removed");
  if (sign_in_by === null) return badge("good", "active");
  return sign_in_by < Date.now() ? badge("bad", "lapsed") : badge("warn", `must sign in by ${moment(sign_in_by)}`);
}
