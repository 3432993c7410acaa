// A real OpenID provider, with its own pages for signing in. Any password will do.

const { generateKeyPairSync } = require("node:crypto");
const { once } = require("node:events");
const { createServer } = require("node:http");

const SECRET = "made-up-client-secret";

/** `people` maps each name to its groups. `register` must be called once the console's address is known. */
async function startIssuer(test, people) {
  const { default: Provider } = await import(require.resolve("oidc-provider"));
  let handle = (_, response) => response.writeHead(503).end();
  const server = createServer((request, response) => handle(request, response)).listen(0, "127.0.0.1");
  await once(server, "listening");
  test.after(() => server.close().closeAllConnections());
  // The name makes it another site than the console, as a real issuer is.
  const url = `http://localhost:${server.address().port}`;
  const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });
  const lifetimes = ["AccessToken", "Grant", "IdToken", "Interaction", "RefreshToken", "Session"].map((kind) => [kind, 3600]);

  function register(consoleUrl) {
    const client = { client_id: "agentrouter", client_secret: SECRET, redirect_uris: [`${consoleUrl}/auth/callback`] };
    const provider = new Provider(url, {
      clients: [{ ...client, grant_types: ["authorization_code", "refresh_token"] }],
      claims: { email: ["email"], groups: ["groups"] },
      cookies: { keys: ["made-up-cookie-key"] },
      jwks: { keys: [key] },
      rotateRefreshToken: true,
      ttl: Object.fromEntries(lifetimes),
      findAccount: (_, sub) => people[sub] && { accountId: sub, claims: () => ({ sub, email: `${sub}@example.com`, groups: people[sub] }) },
    });
    // Its pages would load a font from the internet.
    provider.use(async (context, next) => {
      await next();
      if (typeof context.body === "string") context.body = context.body.replaceAll(/@import url\(.*?\);/g, "");
    });
    handle = provider.callback();
  }

  const config = `[oidc]\nissuer = '${url}'\nclient_id = 'agentrouter'\nclient_secret = '${SECRET}'\nteams_claim = 'groups'\nadmins = ['gateway-admins']\n`;
  return { url, config, register };
}

/** Goes from the console's gate through the provider's pages, and back. */
async function signIn(page, name) {
  await page.getByRole("link", { name: "Sign in with your organisation" }).click();
  await page.getByPlaceholder("Enter any login").fill(name);
  await page.getByPlaceholder("and password").fill("anything");
  await page.getByRole("button", { name: "Sign-in" }).click();
  await page.getByRole("button", { name: "Continue" }).click();
  await page.getByRole("button", { name: "Sign out" }).waitFor();
}

module.exports = { signIn, startIssuer };
