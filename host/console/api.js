// Calls to the admin API. The token lasts as long as the tab.

const TOKEN = "agentrouter-token";
/** A read on a dead connection is given up, so that the next one can try a new connection. */
const READ_TIMEOUT_MS = 30_000;

export class NeedsToken extends Error {
  /** Where a sign-in at the issuer begins, if there is one. @type {string | undefined} */
  signInUrl;
}

/** @type {Record<string, string>} */
let role = {};

/**
 * On their own page, an admin sees and makes only their own things.
 * @param {boolean} isOwnPage
 */
export function actAsPerson(isOwnPage) {
  role = isOwnPage ? { "x-agentrouter-role": "person" } : {};
}

export const forgetToken = () => sessionStorage.removeItem(TOKEN);

export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;

/** @param {string} token */
export const keepToken = (token) => sessionStorage.setItem(TOKEN, token.trim());

/**
 * @param {string} method
 * @param {string} path
 * @param {unknown} [body]
 * @param {AbortSignal} [signal]
 */
export async function call(method, path, body, signal) {
  // A header holds bytes, so a token in any script goes as its UTF-8.
  const token = String.fromCharCode(...new TextEncoder().encode(sessionStorage.getItem(TOKEN) ?? ""));
  const headers = { "content-type": "application/json", ...role, ...(token && { authorization: `Bearer ${token}` }) };
  const reply = await fetch(`api/${path}`, { method, headers, signal, body: JSON.stringify(body) }).catch(() => {
    throw new Error("The gateway does not answer.");
  });
  if (reply.ok) return reply;
  const refusal = await reply.json().catch(() => null);
  const message = refusal?.error?.message ?? `The gateway answered ${reply.status}.`;
  throw reply.status === 401 ? Object.assign(new NeedsToken(message), { signInUrl: refusal?.error?.sign_in }) : new Error(message);
}

/** @param {string} path */
export const read = async (path) => (await call("GET", path, undefined, AbortSignal.timeout(READ_TIMEOUT_MS))).json();
