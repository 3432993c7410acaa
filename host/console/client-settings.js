// The settings that point a client at the gateway, ready to copy.

import { read } from "./api.js";
import { fill, html } from "./dom.js";
import { button, card, complaint, field, muted, options } from "./parts.js";

const CLIENTS = {
  claude: "Claude Code",
  codex: "Codex CLI",
  gemini: "Gemini CLI",
  opencode: "opencode",
  aider: "aider",
  qwen: "Qwen Code",
  openai: "OpenAI SDKs",
};

/** @param {string[]} teams */
export function clientSettings(teams) {
  const clients = Object.entries(CLIENTS).map(([value, name]) => html("option", { value }, name));
  const client = html("select", { change: () => load(model.value) }, ...clients);
  const team = html("select", { change: () => load() }, ...options(teams));
  /** @type {HTMLSelectElement} */
  const model = html("select", { change: () => load(model.value) });
  const [text, outcome] = [html("pre"), html("span", { role: "status" })];
  const output = html("div", {}, text);
  let loads = 0;

  async function load(wanted = "") {
    const turn = ++loads;
    const query = new URLSearchParams({ client: client.value, team: team.value, ...(wanted && { model: wanted }) });
    /** @type {{ targets: string[], model: string, text: string } | Error} */
    const settings = await read(`connect?${query}`).catch((error) => error);
    if (turn !== loads) return;
    fill(outcome);
    if (settings instanceof Error) return fill(output, complaint(settings));
    fill(model, ...options(settings.targets));
    model.value = settings.model;
    fill(text, settings.text);
    fill(output, text);
  }

  async function copy() {
    try {
      await navigator.clipboard.writeText(text.textContent ?? "");
      fill(outcome, muted("Copied."));
    } catch {
      // A page without TLS has no clipboard.
      getSelection()?.selectAllChildren(text);
      fill(outcome, muted("Selected: copy it with the keyboard."));
    }
  }

  load();
  const choices = [field("Client", client), teams.length > 1 && field("For team", team), field("Model", model)];
  const advice = muted("First put one of your keys in the variable AGENTROUTER_API_KEY.");
  return card("Client settings", [outcome, button("Copy settings", copy)], html("div", { class: "row" }, ...choices), advice, output);
}
