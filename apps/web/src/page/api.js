// Talks to the device that served the page.

// A worker's first snapshot takes over a second; a device silent for this long is lost.
const ANSWER_WITHIN_MS = 6000;

const token = new URLSearchParams(location.search).get("token");

/** The device answered, but with an error. */
export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.needsToken = status === 401;
  }
}

export const hasToken = token !== null;

/** GETs `path`, or POSTs `body` to it. */
export async function ask(path, body) {
  const headers = { "Content-Type": "application/json" };
  if (hasToken) headers.Authorization = `Bearer ${encodeURIComponent(token)}`;
  const response = await fetch(`api/${path}`, {
    method: body ? "POST" : "GET",
    body: JSON.stringify(body),
    headers,
    signal: AbortSignal.timeout(ANSWER_WITHIN_MS),
  });
  if (!response.ok) throw new Refusal(response.status, await response.text());
  return response.status === 204 ? null : response.json();
}

/** Waits for `ms`, and then until the page is on screen: a hidden tab costs the swarm nothing. */
export async function pause(ms) {
  await new Promise((resume) => setTimeout(resume, ms));
  await new Promise(requestAnimationFrame);
}
