// Text reaches the page only through textContent, so names and notes stay text.

export const byId = (id) => document.getElementById(id);

export function element(tag, text = "") {
  const made = document.createElement(tag);
  made.textContent = text;
  return made;
}

export function setText(id, text) {
  const target = byId(id);
  if (target.textContent !== String(text)) target.textContent = text;
}

export function showText(id, text) {
  setText(id, text || "");
  byId(id).hidden = !text;
}

// Rebuilding children under a finger or an open menu would lose the tap.
export function fill(parent, items, make) {
  const signature = JSON.stringify(items);
  if (parent.signature !== signature) parent.replaceChildren(...items.map(make));
  parent.signature = signature;
}

export function fillOptions(select, options, chosen) {
  fill(select, options, ([value, text]) => new Option(text, value));
  select.value = chosen;
  select.hidden = options.length < 2;
}

export async function post(url, body) {
  const response = await fetch(url, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });
  if (!response.ok) throw new Error((await response.json().catch(() => ({}))).error ?? response.statusText);
}
