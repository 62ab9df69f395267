// Text reaches the page only through textContent, so names and notes stay text.

export const byId = (id) => document.getElementById(id);

export function element(tag, text = "", properties = {}) {
  return Object.assign(document.createElement(tag), { textContent: text }, properties);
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
  if (select.value !== String(chosen)) select.value = chosen;
  select.hidden = options.length < 2;
}

let noticeTimer;

// A failure stays until it is tapped.
export function notify(text, { failed = false } = {}) {
  showText("notice", text);
  byId("notice").classList.toggle("failed", failed);
  clearTimeout(noticeTimer);
  if (!failed) noticeTimer = setTimeout(() => showText("notice", ""), 4000);
}

// `fields` gives each input's label and properties by name. Resolves to their values, or null if it is cancelled.
export function ask(question, fields, ...extras) {
  const dialog = byId("dialog");
  const inputs = Object.entries(fields).map(([name, [, properties]]) => element("input", "", { name, maxLength: 200, ...properties }));
  const labels = Object.values(fields).map(([label], index) => {
    const made = element("label", label);
    if (inputs[index].name === "kind") inputs[index].setAttribute("list", "kinds");
    made.append(inputs[index]);
    return made;
  });
  setText("question", question);
  byId("answers").replaceChildren(...labels, ...extras);
  dialog.returnValue = "";
  dialog.showModal();
  const answers = () => Object.fromEntries(inputs.map((each) => [each.name, each.type === "checkbox" ? each.checked : each.value.trim()]));
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue ? answers() : null)));
}

export const joined = (parts, separator = " · ") => parts.filter(Boolean).join(separator);

export function localTime(text, options = { timeStyle: "medium" }) {
  const time = new Date(text);
  return isNaN(time) ? "" : time.toLocaleString([], options);
}
