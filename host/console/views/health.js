// The config, the ledger, models and plugins.

import { call, read } from "../api.js";
import { fill, html, update } from "../dom.js";
import { count, duration, moment } from "../format.js";
import { modelTable, priceTable } from "../model-table.js";
import { badge, button, card, complaint, ledgerNotice, muted, requestLogNotice, table, warning } from "../parts.js";

/** @type {import("../parts.js").Column<Status["plugins"][number]>[]} */
const PLUGIN_COLUMNS = [
  ["Plugin", (plugin) => plugin.name],
  ["Source", (plugin) => muted(plugin.built_in ? "built in" : "file")],
  ["SHA-256", ({ digest }) => html("code", { title: digest }, digest.slice(0, 16))],
  ["Calls", (plugin) => count(plugin.calls), "number"],
  ["Time", (plugin) => duration(plugin.seconds * 1000), "number"],
  ["Per call", ({ calls, seconds }) => calls > 0 && duration((seconds * 1000) / calls), "number"],
  ["Faults", ({ faults }) => (faults > 0 ? badge("bad", count(faults)) : "0"), "number"],
];

/** @returns {View} */
export function health() {
  const [models, prices, plugins, config] = [html("div"), html("div"), html("div"), html("div", { class: "stack" })];
  const reload = button("Reload now", reloadNow, { hidden: true });

  /** @param {Status} status */
  function refresh(status) {
    reload.hidden = !status.can_reload;
    update(config, ledgerNotice(status.ledger), requestLogNotice(status.request_log), ...lastReload(status), ...notices(status));
    update(models, modelTable(status.models));
    update(prices, priceTable(status.models));
    update(plugins, table(status.plugins, PLUGIN_COLUMNS, "No plugin is loaded."));
  }

  async function reloadNow() {
    // The status tells how it went, either way.
    await call("POST", "reload").catch(() => null);
    await read("status").then(refresh, (error) => fill(config, complaint(error)));
  }

  const lists = [card("Models", [], models), card("Prices and windows", [], prices), card("Plugins", [], plugins)];
  return { parts: [card("Config", [reload], config), ...lists], refresh };
}

/** @param {Status} status */
function lastReload({ reload, can_reload, warnings, needs_restart }) {
  if (!reload) return [muted(can_reload ? "Not reloaded since the gateway started." : "This gateway has no config file.")];
  const when = ` ${moment(reload.time)}`;
  if (reload.ok) return [html("p", {}, badge(warnings || needs_restart.length > 0 ? "warn" : "good", "reloaded"), when)];
  const outcome = html("p", {}, badge("bad", "reload failed"), `${when}. The previous config is still serving.`);
  return [outcome, html("pre", {}, reload.error)];
}

/** @param {Status} status */
const notices = ({ warnings, needs_restart }) => [
  needs_restart.length > 0 && warning(`These changes take effect only after a restart: ${needs_restart.join(", ")}.`),
  warnings && html("pre", { class: "warn" }, warnings),
];
