// A chart over time, of stacked bars or of lines.

import { fill, html, svg } from "./dom.js";
import { clock } from "./format.js";
import { empty, muted, named } from "./parts.js";

/** @typedef {{ name: string, color: string, values: (number | null)[] }} Series */
/** @typedef {{ times: number[], spanMs: number, stepMs: number, series: Series[] }} Data */
/** @typedef {{ stacked: boolean, height: number, format: (value: number) => string, whenEmpty: string }} Style */

const LEFT = 52;
const TOP = 8;
const BOTTOM = 22;
const LABEL_WIDTH = 130;

/**
 * The lowest round number that is no less, and has a round half.
 * @param {number} value
 */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 1.6, 2, 3, 4, 6, 8].find((step) => step * power >= value) ?? 10);
}

export class Chart {
  #plot = html("div");
  #tip = html("div", { class: "tip card", hidden: true });
  /** @type {Data} */
  #data = { times: [], spanMs: 1, stepMs: 1, series: [] };
  #style;
  element = html("div", { class: "chart" }, this.#plot, this.#tip);

  /** @param {Style} style */
  constructor(style) {
    this.#style = style;
    this.element.addEventListener("pointermove", (event) => this.#point(event));
    this.element.addEventListener("pointerleave", () => (this.#tip.hidden = true));
  }

  /** @param {Data} data */
  show(data) {
    const series = data.series.filter(({ values }) => values.some(Boolean));
    this.#data = { ...data, series };
    const { stacked, height, whenEmpty } = this.#style;
    const peaks = data.times.map((_, at) => {
      const values = series.map(({ values }) => values[at] ?? 0);
      return stacked ? values.reduce((sum, value) => sum + value, 0) : Math.max(0, ...values);
    });
    const top = roundUp(Math.max(0, ...peaks) || 1);
    const y = (/** @type {number} */ value) => TOP + (height - TOP - BOTTOM) * (1 - value / top);
    const marks = series.length > 0 ? [...this.#axes(top, y), ...(stacked ? this.#bars(y) : this.#lines(y))] : [];
    const picture = svg("svg", { height, role: "img", "aria-label": series.map(({ name }) => name).join(", ") }, ...marks);
    fill(this.#plot, picture, series.length === 0 && empty(whenEmpty));
  }

  /** @param {number} time */
  #x(time) {
    const { times, spanMs } = this.#data;
    return LEFT + (this.element.clientWidth - LEFT) * (1 - (times[times.length - 1] - time) / spanMs);
  }

  /** @type {(top: number, y: (value: number) => number) => SVGElement[]} */
  #axes = (top, y) => {
    const { times, spanMs } = this.#data;
    const levels = [0, top / 2, top].flatMap((value) => [
      svg("line", { x1: LEFT, x2: "100%", y1: y(value), y2: y(value) }),
      svg("text", { x: LEFT - 8, y: y(value) + 4, "text-anchor": "end" }, this.#style.format(value)),
    ]);
    const gaps = Math.max(1, Math.min(5, Math.floor(this.element.clientWidth / LABEL_WIDTH) - 1));
    const moments = Array.from({ length: gaps + 1 }, (_, at) => {
      const time = times[times.length - 1] - spanMs * (1 - at / gaps);
      const anchor = at === 0 ? "start" : at === gaps ? "end" : "middle";
      return svg("text", { x: this.#x(time), y: this.#style.height - 4, "text-anchor": anchor }, clock(time));
    });
    return [...levels, ...moments];
  };

  /** @param {(value: number) => number} y */
  #bars(y) {
    const { times, stepMs, series } = this.#data;
    return times.flatMap((time, at) => {
      const x = Math.max(LEFT, this.#x(time - stepMs));
      const width = Math.max(0, this.#x(time) - x) * 0.82;
      let below = 0;
      return series.flatMap(({ color, values }) => {
        const value = values[at];
        if (!value) return [];
        below += value;
        return [svg("rect", { x, width, y: y(below), height: y(0) - y(value), "--color": color })];
      });
    });
  }

  /** @param {(value: number) => number} y */
  #lines(y) {
    return this.#data.series.map(({ color, values }) => {
      // A gap lifts the pen, and `h0` leaves a dot where a value stands alone.
      const steps = values.map((value, at) => {
        const pen = (values[at - 1] ?? null) === null ? "M" : "L";
        return value === null ? "" : `${pen}${this.#x(this.#data.times[at])} ${y(value)}h0`;
      });
      return svg("path", { d: steps.join(""), "--color": color });
    });
  }

  /** @param {PointerEvent} event */
  #point(event) {
    const { times, series } = this.#data;
    const x = event.clientX - this.element.getBoundingClientRect().left;
    const at = times.findIndex((time) => this.#x(time) >= x);
    const lines = series.flatMap(({ name, color, values }) => {
      const value = values[at];
      return value ? [html("div", {}, named(name, color), " ", muted(this.#style.format(value)))] : [];
    });
    this.#tip.hidden = lines.length === 0;
    if (this.#tip.hidden) return;
    fill(this.#tip, muted(clock(times[at])), ...lines);
    this.#tip.style.left = `${x > this.element.clientWidth / 2 ? x - this.#tip.offsetWidth - 12 : x + 12}px`;
  }
}
