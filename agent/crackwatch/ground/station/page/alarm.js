// Makes each new alert seen and heard, whichever device is on show.

import { byId, setText, showText } from "./dom.js";

const heard = new Map();
const audio = new AudioContext();
let muted = false;

const showSound = () => setText("sound", audio.state === "running" && !muted ? "Sound is on" : "Turn sound on");
audio.onstatechange = showSound;
// A browser plays nothing until the page has been touched.
addEventListener("click", ({ target }) => {
  if (target.id === "sound") muted = audio.state === "running" && !muted;
  audio.resume().then(showSound);
});
byId("alarm").onclick = () => showText("alarm", "");

function raise(text) {
  showText("alarm", text);
  if (muted || audio.state !== "running") return;
  for (const [pitch, delay] of [[880, 0], [1320, 0.18], [880, 0.36]]) {
    const tone = new OscillatorNode(audio, { frequency: pitch, type: "triangle" });
    tone.connect(audio.destination);
    tone.start(audio.currentTime + delay);
    tone.stop(audio.currentTime + delay + 0.15);
  }
}

export function stateOf(device) {
  return !device.linked && ["running", "paused", "blind", "starting"].includes(device.state) ? "no link" : (device.state ?? "heard");
}

export function watch(devices) {
  for (const device of devices) {
    const survey = device.surveys.find((each) => each.survey === device.current);
    const now = { survey: device.current, alerts: survey?.alerts ?? 0, state: stateOf(device) };
    const before = heard.get(device.name) ?? (watch.started ? { state: now.state } : now);
    if (now.alerts > (before.survey === now.survey ? before.alerts : 0)) raise(`${device.name}: ${survey.last_alert}`);
    else if (now.state !== before.state && ["lost", "no link"].includes(now.state)) raise(`${device.name}: the link is lost.`);
    heard.set(device.name, now);
  }
  watch.started = true;
}
