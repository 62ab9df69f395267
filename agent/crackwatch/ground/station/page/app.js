// Polls the station for what has changed, and keeps the page in step.

import { stateOf, watch } from "./alarm.js";
import { byId, element, fill, fillOptions, post, setText, showText } from "./dom.js";
import { CrackList } from "./list.js";
import { SurfaceMap } from "./map.js";
import { ReviewForm } from "./review.js";

const POLL_MS = 300;
const ORIENTATIONS = ["horizontal", "diagonal", "vertical"];

let state = { devices: [] };
let wanted = JSON.parse(sessionStorage.wanted ?? "{}"); // {device, survey} or {folder: true}
let shown = blank(null);
let notice = "";
let polling = Promise.resolve();

const map = new SurfaceMap(byId("map"), choose);
const list = new CrackList(byId("cracks"), choose);
const form = new ReviewForm({ step, saved: () => (report(""), poll()), failed: report });

function blank(query) {
  return { query, revision: 0, byId: new Map(), cracks: [], segments: [], defects: [], alerts: [], chosen: null, segment: null };
}

function report(text) {
  notice = text;
  showText("fault", notice || (state.broker_fault && `The broker ${state.broker_fault}.`));
}

// The device and survey on show, and the query that names them.
function selection() {
  const device = state.devices.find((each) => each.name === wanted.device) ?? (state.folder ? null : state.devices[0]);
  if (!device) return { heading: state.folder, query: state.folder ? "" : null };
  const find = (id) => device.surveys.find((each) => each.survey === id);
  const heading = find(wanted.survey) ?? find(device.current);
  return { device, heading, query: String(new URLSearchParams({ device: device.name, survey: heading?.survey ?? "" })) };
}

function want(choice) {
  sessionStorage.wanted = JSON.stringify((wanted = choice));
  poll();
}

function poll() {
  return (polling = polling.then(fetchState).catch(() => showText("fault", "The station does not answer. What you see is not current.")));
}

async function fetchState() {
  const { query } = selection();
  if (query !== shown.query) shown = blank(query);
  const response = await fetch(`api/state?${query ?? ""}&since=${shown.revision}&boot=${state.boot}`, { signal: AbortSignal.timeout(15000) });
  const next = await response.json();
  if (next.boot !== state.boot) shown = blank(query);
  state = next;
  if (state.devices.length && !state.folder) wanted.device ??= state.devices[0].name;
  report(notice);
  watch(state.devices);
  if (selection().query !== query) return fetchState();
  showOverview();
  if (state.changes?.cracks) absorb(state.changes);
  else if (!shown.revision) showSurvey();
}

function absorb({ cracks, gone, ...rest }) {
  Object.assign(shown, rest);
  for (const id of gone) shown.byId.delete(id);
  for (const crack of cracks) shown.byId.set(crack.id, { ...crack, stamp: `${state.boot}-${crack.thumbnail}` });
  const reviewing = shown.query === "";
  shown.cracks = [...shown.byId.values()].sort((a, b) => (reviewing ? a.id - b.id : b.id - a.id));
  if (reviewing && !shown.byId.has(shown.chosen)) shown.chosen = shown.cracks[0]?.id;
  showSurvey();
}

function choose(id) {
  shown.chosen = id;
  shown.segment = shown.byId.get(id).segment;
  showSurvey();
  list.reveal(id);
  map.reveal(shown.byId.get(id));
}

function step(by) {
  const next = shown.cracks[shown.cracks.findIndex((crack) => crack.id === shown.chosen) + by];
  if (next) choose(next.id);
}

const totalOf = (heading) => ORIENTATIONS.reduce((sum, name) => sum + (heading?.counts[name] ?? 0), 0);

function linkText({ health, linked, element: subject }) {
  const parts = [subject];
  if (linked && health) {
    parts.push(`${Math.round(health.fps)} frames/s`, `${(health.disk_free_mb / 1000).toFixed(1)} GB free`);
    parts.push(health.dropped_frames && `${health.dropped_frames} dropped`, health.outbox > 20 && `${health.outbox} waiting`);
    parts.push(health.temperature_c && `${Math.round(health.temperature_c)} °C`, !health.commands && "commands are off");
  }
  return [...parts, linked ? "link is up" : "not on the link"].filter(Boolean).join(" · ");
}

function showOverview() {
  const { device, heading } = selection();
  const tabs = state.devices.map((each) => {
    const total = totalOf(each.surveys.find(({ survey }) => survey === each.current));
    return [`${each.name} · ${stateOf(each)} · ${total}`, { device: each.name }, each === device];
  });
  if (state.folder) tabs.unshift([`Review: ${state.folder.name}`, { folder: true }, !device]);
  const nav = byId("devices");
  while (nav.children.length > tabs.length) nav.lastChild.remove();
  tabs.forEach(([text, choice, pressed], index) => {
    const tab = nav.children[index] ?? nav.appendChild(element("button"));
    if (tab.textContent !== text) tab.textContent = text;
    tab.setAttribute("aria-pressed", pressed);
    tab.onclick = () => want(choice);
  });
  byId("survey").hidden = !tabs.length;
  byId("waiting").hidden = tabs.length > 0;
  byId("sound").hidden = !state.devices.length && Boolean(state.folder);
  if (!tabs.length) return;

  setText("name", (device ?? heading).name);
  setText("state", (byId("state").dataset.state = device ? stateOf(device) : "review"));
  setText("link", device ? linkText(device) : `${heading.unreviewed} not yet reviewed`);
  setText("total", totalOf(heading));
  for (const name of ORIENTATIONS) setText(name, heading?.counts[name] ?? 0);
  const surveys = (device?.surveys ?? []).map(({ survey }) => (survey === device.current ? ["", `Latest: ${survey}`] : [survey, survey]));
  fillOptions(byId("surveys"), surveys, heading?.survey === device?.current ? "" : heading?.survey);
  showText("caveat", [
    heading?.incomplete && "Some messages have not arrived; the station is asking for them. If the device is off, use crackwatch publish.",
    heading?.may_count_twice && "Some stretches are not joined, so a crack may be counted twice.",
  ].filter(Boolean).join(" "));
  byId("commands").hidden = !device;
  const obeys = device?.linked && device.health?.commands && !["stopped", "lost"].includes(device.state);
  byId("pause").disabled = !obeys || device.state === "paused";
  byId("resume").disabled = !obeys || device.state !== "paused";
  byId("next").disabled = !obeys;
}

// A crack that runs round an edge has a part on each face.
function onSegment(crack, id) {
  if (!crack.parts?.length) return crack.segment === id ? [crack] : [];
  return crack.parts.filter((part) => part.segment === id).map((part) => ({ ...crack, ...part }));
}

function showSurvey() {
  const { query, segments, cracks, defects, chosen } = shown;
  const names = new Map([...cracks, ...defects].map(({ segment }) => [segment, null]));
  for (const { id, element: name } of segments) names.set(id, name);
  const newest = [...segments].sort((a, b) => b.last_keyframe - a.last_keyframe)[0];
  const latest = query === "" ? shown.byId.get(chosen)?.segment : newest?.id;
  const id = [shown.segment, latest, ...names.keys()].find((each) => names.has(each));
  const segment = segments.find((each) => each.id === id);
  const options = [...names].map(([key, name]) => [key, `Segment ${key}${name ? `: ${name}` : ""}`]);
  fillOptions(byId("segments"), options.length > 1 && query ? [["", "Follow the camera"], ...options] : options, query && shown.segment === null ? "" : id);
  const within = (each) => each.segment === id;
  const url = segment && `api/mosaic/${id}?${query}&v=${state.boot}-${segment.version}`;
  map.show({ key: `${query} ${id}`, segment, url, chosen, cracks: cracks.flatMap((crack) => onSegment(crack, id)), defects: defects.filter(within), flying: segment === newest });
  list.show(cracks, chosen, (crack) => `api/thumbnail/${crack.id}?${query}&v=${crack.stamp}`);
  form.show(query === "" ? shown.byId.get(chosen) : null);
  const kinds = new Map();
  for (const { kind } of defects) kinds.set(kind, (kinds.get(kind) ?? 0) + 1);
  fill(byId("defects"), [...kinds], ([kind, count]) => element("li", `${kind}: ${count}`));
  fill(byId("alerts"), shown.alerts.map(({ time, text }) => [time, text]).reverse(), ([time, text]) => element("li", `${time.slice(11, 19)}  ${text}`));
}

function command(name, details = {}) {
  post(`api/command?${shown.query}`, { command: name, ...details }).then(() => report(""), (error) => report(error.message));
}

byId("pause").onclick = () => command("pause");
byId("resume").onclick = () => command("resume");
byId("next").onclick = () => ((byId("element").value = byId("naming").returnValue = ""), byId("naming").showModal());
byId("naming").onclose = ({ target }) => target.returnValue && command("next_element", { element: byId("element").value.trim() || null });
byId("surveys").onchange = ({ target }) => want({ device: selection().device.name, survey: target.value });
byId("segments").onchange = ({ target }) => ((shown.segment = target.value ? Number(target.value) : null), showSurvey());
byId("zoom-in").onclick = () => map.zoomBy(1.6);
byId("zoom-out").onclick = () => map.zoomBy(1 / 1.6);
byId("fit").onclick = () => map.fit();
byId("fault").onclick = () => report("");

for (;;) {
  await poll();
  await new Promise((resume) => setTimeout(resume, POLL_MS));
}
