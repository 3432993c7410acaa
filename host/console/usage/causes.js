// Splitting the change in a bill between its causes. The parts add up to the change exactly.

/** @typedef {UsageRow & Record<"key" | "team" | "model", string>} Line */
/** @typedef {ReturnType<typeof sum>} Sum */
/** @typedef {Record<"requests" | "size" | "cache" | "price" | "unpriced", number>} Causes */
/** @typedef {{ name: string, was: Sum, now: Sum, change: number, causes: Causes }} Change */

/** @param {Line[]} lines */
function sum(lines) {
  const total = (/** @type {(line: Line) => number | null} */ part) => lines.reduce((all, line) => all + (part(line) ?? 0), 0);
  const [cost, saved] = [total((line) => line.cost_usd), total((line) => line.saved_usd)];
  const renewals = total((line) => line.keep_warm_requests);
  return {
    cost,
    renewals,
    saved,
    /** What the requests would have cost with no prompt cache. */
    uncached: cost + saved,
    // Nobody asked for a renewal, so it counts as a cost of the cache.
    requests: total((line) => line.requests) - renewals,
    unpriced: total((line) => line.unpriced_requests),
    input: total((line) => line.input_tokens),
    cached: total((line) => line.cached_input_tokens),
    output: total((line) => line.output_tokens),
  };
}

/** @type {(was: Line[], now: Line[], nameOf: (line: Line) => string) => [string, Line[], Line[]][]} */
function paired(was, now, nameOf) {
  const [earlier, later] = [was, now].map((lines) => Map.groupBy(lines, nameOf));
  return [...new Set([...earlier.keys(), ...later.keys()])].map((name) => [name, earlier.get(name) ?? [], later.get(name) ?? []]);
}

/**
 * What the size of one model's requests, and their use of the cache, did to its cost.
 * @type {(was: Sum, now: Sum) => { size: number, cache: number }}
 */
function perRequest(was, now) {
  if (was.requests <= 0 || now.requests <= 0 || was.uncached <= 0 || now.uncached <= 0) return { size: 0, cache: 0 };
  const growth = (/** @type {"uncached" | "input" | "output"} */ part) => now[part] / now.requests / (was[part] / was.requests);
  // At the same prices a request's cost grows no more than its input or its output does, and no
  // less. Any more is a change of price. The tokens of renewals would blur those bounds.
  const bounds = [growth("input"), growth("output")].filter((it) => !Number.isNaN(it));
  const isBounded = bounds.length > 0 && was.renewals + now.renewals === 0;
  const bySize = isBounded ? Math.min(Math.max(growth("uncached"), Math.min(...bounds)), Math.max(...bounds)) : growth("uncached");
  const toEarlierPrices = bySize / growth("uncached");
  const ownInput = (/** @type {Sum} */ it) => (it.input * it.requests) / (it.requests + it.renewals);
  const expectedSaving = was.input > 0 ? (was.saved / ownInput(was)) * ownInput(now) : 0;
  const cache = expectedSaving - now.saved * toEarlierPrices;
  return { size: now.cost * toEarlierPrices - (was.cost / was.requests) * now.requests - cache, cache };
}

/** @type {(earlier: Line[], later: Line[]) => Causes} */
function causesForKey(earlier, later) {
  // A model with unpriced calls in either period cannot be compared with itself.
  const models = paired(earlier, later, (line) => line.model).filter(([, ...both]) => sum(both.flat()).unpriced === 0);
  const [was, now] = [sum(models.flatMap((it) => it[1])), sum(models.flatMap((it) => it[2]))];
  const effects = models.map(([, one, other]) => perRequest(sum(one), sum(other)));
  const size = effects.reduce((all, it) => all + it.size, 0);
  const cache = effects.reduce((all, it) => all + it.cache, 0);
  const change = now.cost - was.cost;
  const requests = was.requests > 0 ? (now.requests - was.requests) * (was.cost / was.requests) : change;
  return { requests, size, cache, price: change - requests - size - cache, unpriced: sum(later).cost - sum(earlier).cost - change };
}

/**
 * Each key is compared with itself. Over a mix of keys, one that sends more small requests would
 * make everyone's seem to have shrunk.
 * @type {(name: string, earlier: Line[], later: Line[]) => Change}
 */
export function changeOf(name, earlier, later) {
  const [was, now] = [sum(earlier), sum(later)];
  const keys = paired(earlier, later, (line) => line.key).map(([, one, other]) => causesForKey(one, other));
  const of = (/** @type {keyof Causes} */ cause) => keys.reduce((all, it) => all + it[cause], 0);
  const causes = { requests: of("requests"), size: of("size"), cache: of("cache"), price: of("price"), unpriced: of("unpriced") };
  return { name, was, now, change: now.cost - was.cost, causes };
}

/**
 * The largest rise comes first.
 * @type {(by: "key" | "team" | "model", earlier: Line[], later: Line[]) => Change[]}
 */
export const changesBy = (by, earlier, later) =>
  paired(earlier, later, (line) => line[by])
    .map((group) => changeOf(...group))
    .sort((one, other) => other.change - one.change);
