// The tabs of the devices, and the state, counts and commands of the one on show.

import { isFlying, stateOf } from "./alarm.js";
import { Refusal, request } from "./api.js";
import { ask, byId, element, fillOptions, joined, localTime, notify, setText, showText } from "./dom.js";
import { stands } from "./survey.js";

const ORIENTATIONS = ["horizontal", "diagonal", "vertical"];
const totalOf = (heading) => ORIENTATIONS.reduce((sum, name) => sum + (heading?.counts[name] ?? 0), 0);

function surveyName({ survey, elements, began }) {
  return joined([elements.join(", "), localTime(began, { dateStyle: "medium", timeStyle: "short" })]) || survey;
}

function linkText({ health, linked, element: subject, face }) {
  const parts = [joined([subject, face], ", ")];
  if (linked && health) {
    parts.push(`${Math.round(health.fps)} frames/s`, `${(health.disk_free_mb / 1000).toFixed(1)} GB free`);
    parts.push(health.dropped_frames && `${health.dropped_frames} dropped`, health.outbox > 20 && `${health.outbox} waiting`);
    parts.push(health.temperature_c && `${Math.round(health.temperature_c)} °C`, !health.commands && "commands are off");
  }
  return joined([...parts, linked ? "link is up" : "not on the link"]);
}

export function showTabs(state, shown, want) {
  const tabs = state.devices.map((each) => {
    const total = totalOf(each.surveys.find(({ survey }) => survey === each.current));
    return [`${each.name} · ${stateOf(each)} · ${total}`, { device: each.name }, each === shown, stateOf(each)];
  });
  if (state.folder) tabs.unshift([`Review: ${state.folder.name}`, { folder: true }, !shown, ""]);
  const nav = byId("devices");
  while (nav.children.length > tabs.length) nav.lastChild.remove();
  tabs.forEach(([text, choice, pressed, condition], index) => {
    const tab = nav.children[index] ?? nav.appendChild(element("button"));
    if (tab.textContent !== text) tab.textContent = text;
    tab.setAttribute("aria-pressed", pressed);
    tab.dataset.state = condition;
    tab.onclick = () => want(choice);
  });
  byId("survey").hidden = !tabs.length;
  byId("waiting").hidden = tabs.length > 0;
  byId("sound").hidden = !state.devices.length && Boolean(state.folder);
}

export function showDevice(state, device, heading, want) {
  const earlier = device && heading && heading.survey !== device.current;
  setText("name", (device ?? heading).name);
  setText("state", (byId("state").dataset.state = !device ? "review" : earlier ? "earlier survey" : stateOf(device)));
  if (device) setText("link", earlier ? surveyName(heading) : linkText(device));
  const surveys = (device?.surveys ?? []).map((each) => [each.survey === device.current ? "" : each.survey, surveyName(each)]);
  fillOptions(byId("surveys"), surveys.reverse(), earlier ? heading.survey : "");
  const unwatched = device && isFlying(device) && !earlier ? null : state.devices.find(isFlying);
  showText("offer", unwatched && `${unwatched.name} is flying now. Show it.`);
  byId("offer").onclick = () => want({ device: unwatched.name });
  const obeys = device && !earlier && isFlying(device) && device.health?.commands;
  byId("pause").disabled = !obeys || device.state === "paused";
  byId("resume").disabled = !obeys || device.state !== "paused";
  byId("next").disabled = !obeys;
}

// While messages are missing, only the device's own summary is whole.
export function showCounts(survey, heading) {
  const standing = survey.scope.filter((each) => stands(each) && each.what !== "excluded");
  const whole = heading?.incomplete && survey.scope.length === survey.findings.size;
  const counts = Object.fromEntries(
    ORIENTATIONS.map((name) => [name, whole ? (heading.counts[name] ?? 0) : standing.filter((each) => each.orientation === name).length]),
  );
  setText("total", totalOf({ counts }));
  for (const name of ORIENTATIONS) setText(name, counts[name]);
  setText("areas", standing.filter((each) => each.kind === "area").length);
  setText("poor", standing.filter((each) => each.state >= 3).length);
  if (survey.reviewing) setText("link", `${survey.scope.filter((each) => !each.review.verdict).length} not yet reviewed`);
}

export function bindCommands(shown) {
  async function command(name, details = {}) {
    const device = shown();
    notify("Sending…");
    try {
      await request(`api/command?${new URLSearchParams({ device: device.name })}`, { command: name, ...details });
      notify(`${device.name} has confirmed it.`);
    } catch (error) {
      notify(error instanceof Refusal ? error.message : "The station does not answer, so the command may not have been sent.", { failed: true });
    }
  }
  byId("pause").onclick = () => command("pause");
  byId("resume").onclick = () => command("resume");
  byId("next").onclick = async () => {
    const named = await ask("Next element", {
      element: ["Its name", { placeholder: "Leave empty to count up" }],
      face: ["Its face", { value: shown().face ?? "" }],
    });
    if (named) command("next_element", { element: named.element || null, face: named.face });
  };
}
