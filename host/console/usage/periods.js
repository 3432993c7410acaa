// Ranges of days. The ledger's days are UTC's, and are written as `2027-01-31`.

/**
 * Both days are included. An empty one leaves that end open.
 * @typedef {{ from: string, to: string }} Period
 */

const DAY_MS = 86_400_000;

/** @param {number} time */
const dayAt = (time) => new Date(time).toISOString().slice(0, 10);

export const today = () => dayAt(Date.now());

/** @type {(day: string, days: number) => string} */
const plusDays = (day, days) => dayAt(Date.parse(day) + days * DAY_MS);

/** @type {(day: string, months: number) => string} */
const monthStart = (day, months) => dayAt(new Date(`${day.slice(0, 8)}01`).setUTCMonth(Number(day.slice(5, 7)) - 1 + months));

/** @param {string} text */
export const isDay = (text) => /^[1-9]\d{3}-\d\d-\d\d$/.test(text) && !Number.isNaN(Date.parse(text));

/** @param {Period} period */
export const daysIn = ({ from, to }) => (Date.parse(to) - Date.parse(from)) / DAY_MS + 1;

/** @type {Map<string, () => Period>} */
export const PRESETS = new Map([
  ["All time", () => ({ from: "", to: "" })],
  ["Today", () => ({ from: today(), to: today() })],
  ["Last 7 days", () => ({ from: plusDays(today(), -6), to: today() })],
  ["Last 30 days", () => ({ from: plusDays(today(), -29), to: today() })],
  ["This month", () => ({ from: monthStart(today(), 0), to: today() })],
  ["Last month", () => ({ from: monthStart(today(), -1), to: plusDays(monthStart(today(), 0), -1) })],
]);

/**
 * The period to compare with: the same days of the months before if it starts a month, and
 * otherwise as many days just before it.
 * @type {(period: Period) => Period}
 */
export function before(period) {
  const { from, to } = period;
  const last = plusDays(from, -1);
  const isWholeMonths = plusDays(to, 1).endsWith("-01");
  if (!from.endsWith("-01") || !(isWholeMonths || from.slice(0, 7) === to.slice(0, 7))) {
    return { from: plusDays(from, -daysIn(period)), to: last };
  }
  const [first, end] = [from, to].map((day) => Number(day.slice(0, 4)) * 12 + Number(day.slice(5, 7)));
  const start = monthStart(from, first - end - 1);
  const sameDay = plusDays(start, daysIn(period) - 1);
  return { from: start, to: isWholeMonths || sameDay > last ? last : sameDay };
}

/** @param {Period} period */
export function describe({ from, to }) {
  if (from && to) return from === to ? from : `${from} to ${to}`;
  return from ? `Since ${from}` : to ? `Until ${to}` : "All time";
}
