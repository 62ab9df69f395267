// Polls the station for what has changed, and decides which device and survey are on show.

import { isFlying, showWarnings, watch } from "./alarm.js";
import { pause, request } from "./api.js";
import { byId } from "./dom.js";
import { bindCommands, showDevice, showTabs } from "./overview.js";
import { Workspace } from "./workspace.js";

const POLL_MS = 300;

let state = { devices: [] };
let wanted = JSON.parse(sessionStorage.wanted ?? "{}"); // {device, survey} or {folder: true}; empty until the user chooses
let followed;
let polling = Promise.resolve();

const workspace = new Workspace(poll);

// Until the user chooses, the page stays with a device while it flies, and otherwise turns to one that does.
function selection() {
  const named = (name) => state.devices.find((each) => each.name === name);
  const likely = [named(followed), ...state.devices].filter(Boolean);
  const device = named(wanted.device) ?? (state.folder ? null : (likely.find((each) => isFlying(each) || (each.name === followed && each.was_linked && each.state !== "stopped")) ?? likely[0]));
  followed = device?.name;
  if (!device) return { heading: state.folder, query: state.folder ? "" : null };
  const find = (id) => device.surveys.find((each) => each.survey === id);
  const heading = find(wanted.survey) ?? find(device.current);
  return { device, heading, query: String(new URLSearchParams({ device: device.name, survey: heading?.survey ?? "" })) };
}

function want(choice) {
  sessionStorage.wanted = JSON.stringify((wanted = choice));
  return poll();
}

function poll() {
  return (polling = polling.then(fetchState).then(() => warn(), (error) => (console.warn(error), warn("The station does not answer. What you see is not current."))));
}

async function fetchState() {
  const { query } = selection();
  if (query !== workspace.survey.query) workspace.open(query);
  const { revision } = workspace.survey;
  const next = await request(`api/state?${query ?? ""}&since=${revision}&boot=${state.boot}`, null, revision ? 6 : 120);
  if (revision && next.boot !== state.boot) workspace.survey.forget();
  state = next;
  watch(state.devices, async (device, alert) => (await want({ device: device.name }), workspace.openAlert(alert)));
  const { device, heading, query: now } = selection();
  if (now !== query) return fetchState();
  showTabs(state, device, want);
  if (query === null) return;
  showDevice(state, device, heading, want);
  workspace.update(state, heading, device && isFlying(device) && heading?.survey === device.current ? device.element : null);
}

function warn(silence) {
  const { heading, outbox } = workspace;
  showWarnings(state.devices, [
    silence,
    outbox?.stalled && `${outbox.waiting.length} edits wait in this browser, and are saved when the station is back.`,
    state.broker_fault && `The broker ${state.broker_fault}.`,
    heading?.incomplete && "Some messages are missing, and are being asked for. If the device is off, use crackwatch publish.",
    heading?.may_count_twice && "Some stretches are not joined, so a crack may be counted twice.",
  ]);
}

bindCommands(() => selection().device);
byId("surveys").onchange = ({ target }) => want({ device: selection().device.name, survey: target.value });
addEventListener("keydown", (event) => {
  const typing = event.target.matches("input:not([type=checkbox]), select") || byId("dialog").open;
  const key = event.key.toLowerCase();
  const undoing = (event.ctrlKey || event.metaKey) && key === "z" && (event.shiftKey ? "y" : "u");
  const action = !typing && workspace.keys[undoing || (event.ctrlKey || event.metaKey || event.altKey ? "" : key)];
  if (action) (event.preventDefault(), action(event));
});

for (;;) {
  await poll();
  await pause(POLL_MS);
}
