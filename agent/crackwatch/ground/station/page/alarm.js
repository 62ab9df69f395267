// Makes alerts seen and heard, whichever device is on show. What is still wrong stays on the page until it is mended.

import { byId, element, fill, joined, setText } from "./dom.js";

const FLYING = ["running", "paused", "blind", "starting"];
const heard = new Map();
const audio = new AudioContext();
let [muted, started] = [false, false];

const showSound = () => setText("sound", audio.state === "running" && !muted ? "Sound on" : "Sound off");
audio.onstatechange = showSound;
// A browser plays nothing until the page has been touched.
addEventListener("click", ({ target }) => {
  if (target.id === "sound") muted = audio.state === "running" && !muted;
  audio.resume().then(showSound);
});
byId("dismiss").onclick = () => (byId("alarm").hidden = true);

function sound() {
  if (muted || audio.state !== "running") return;
  for (const [pitch, delay] of [[880, 0], [1320, 0.18], [880, 0.36]]) {
    const tone = new OscillatorNode(audio, { frequency: pitch, type: "triangle" });
    tone.connect(audio.destination);
    tone.start(audio.currentTime + delay);
    tone.stop(audio.currentTime + delay + 0.15);
  }
}

export const isFlying = (device) => device.linked && FLYING.includes(device.state);
export const stateOf = (device) => (!device.linked && FLYING.includes(device.state) ? "no link" : (device.state ?? "heard"));
const isLost = (device) => ["lost", "no link"].includes(stateOf(device));

// `open` is called with the device and the alert that the user taps.
export function watch(devices, open) {
  for (const device of devices) {
    const alert = device.surveys.find((each) => each.survey === device.current)?.last_alert;
    const now = { survey: device.current, seq: alert?.seq ?? 0, lost: isLost(device) };
    const before = heard.get(device.name) ?? (started ? { lost: now.lost } : now);
    if (now.seq > (before.survey === now.survey ? before.seq : 0)) {
      setText("alarm-text", `${joined([device.name, alert.element], ", ")}: ${alert.text}`);
      byId("alarm-text").onclick = () => ((byId("alarm").hidden = true), open(device, alert));
      byId("alarm").hidden = false;
      sound();
    }
    if (now.lost && !before.lost) sound();
    heard.set(device.name, now);
  }
  started = true;
}

export function showWarnings(devices, others) {
  // One that was lost before the station started is a flight of another day.
  const lost = devices.filter((each) => isLost(each) && each.was_linked).map(({ name }) => `${name}: the link is lost.`);
  const twins = devices.filter((each) => each.twins).map(({ name }) => `Two drones are called ${name}. Give each its own device name.`);
  fill(byId("warnings"), [...others, ...lost, ...twins].filter(Boolean), (text) => element("li", text));
}
