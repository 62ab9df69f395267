// Requests to the station. It answers what it will not do with a Refusal; any other error means that it was not reached.

export class Refusal extends Error {}

export async function request(url, body, seconds = 10) {
  const sending = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(url, { ...sending, signal: AbortSignal.timeout(1000 * seconds) });
  if (response.ok) return response.json();
  const { error } = await response.json().catch(() => ({}));
  throw error || response.status === 500 ? new Refusal(error ?? "The station failed; its console says why.") : new Error(response.statusText);
}

export const pause = (ms) => new Promise((resume) => setTimeout(resume, ms));
