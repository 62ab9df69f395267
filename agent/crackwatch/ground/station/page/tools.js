// Corrections that are made by tapping the map. Each ends in one operation for the station.

import { ask, byId, element, notify, setText } from "./dom.js";

const isCrack = (finding) => finding.kind === "crack";

// A tool ends by itself after `most` taps. `onCrack` ones take only taps on a crack.
const TOOLS = {
  draw: {
    label: "Draw", key: "c", least: 2, hint: "Tap the crack's ends and its bends.",
    finish: (points, segment) => ({ op: "draw", segment, points }),
  },
  split: {
    label: "Split", key: "s", least: 1, most: 1, onCrack: true, hint: "Tap the crack where it is to be split.",
    finish: ([point], segment, [finding]) => ({ op: "split", segment, point, finding }),
  },
  trim: {
    label: "Trim", key: "t", least: 1, most: 1, onCrack: true, hint: "Tap the crack where it ends. The shorter side goes.",
    finish: ([point], segment, [finding]) => ({ op: "trim", segment, point, finding }),
  },
  join: {
    label: "Join", key: "j", least: 2, most: 2, onCrack: true, hint: "Tap the two cracks.",
    finish: (_points, _segment, findings) => ({ op: "join", findings }),
  },
  outline: {
    label: "Area", key: "e", least: 3, hint: "Tap round the defect.",
    async finish(points, segment) {
      const said = await ask("What is it?", { kind: ["Kind", { placeholder: "spalling", maxLength: 60 }] });
      return said && { op: "outline", segment, points, kind: said.kind || "spalling" };
    },
  },
  exclude: {
    label: "Exclude", key: "x", least: 3, hint: "Tap round what is not to be assessed.",
    finish: (points, segment) => ({ op: "outline", segment, points, kind: "excluded" }),
  },
  "take-in": {
    label: "Take in", key: "i", least: 3, hint: "Tap round concrete that is hatched as not concrete.",
    finish: (points, segment) => ({ op: "take_in", segment, points }),
  },
  scale: {
    label: "Scale", key: "l", least: 2, most: 2, hint: "Tap both ends of a known length.",
    async finish(points, segment) {
      const length = ["In millimetres", { required: true, inputMode: "decimal", pattern: "\\d*[.,]?\\d+\\s*(mm)?" }];
      const said = await ask("How long is that?", { length });
      return said && { op: "describe", segments: [segment], points, length_mm: parseFloat(said.length.replace(",", ".")) };
    },
  },
};

export class Tools {
  constructor(map, { edit, changed }) {
    Object.assign(this, { map, edit, changed, active: null });
    for (const [name, tool] of Object.entries(TOOLS)) {
      const button = element("button", `${tool.label} `, { id: `tool-${name}`, onclick: () => this.start(tool) });
      button.append(element("kbd", tool.key.toUpperCase()));
      byId("tools").append(button);
    }
    byId("done").onclick = () => this.finish();
    byId("cancel").onclick = () => this.start(null);
    byId("back").onclick = () => this.back();
  }

  get keys() {
    if (!this.active) return Object.fromEntries(Object.values(TOOLS).map((tool) => [tool.key, () => this.start(tool)]));
    const pan = (x, y) => (event) => this.map.panBy([x, y].map((way) => way * (event.shiftKey ? 5 : 40)));
    return {
      arrowleft: pan(-1, 0), arrowright: pan(1, 0), arrowup: pan(0, -1), arrowdown: pan(0, 1),
      " ": () => (this.map.draw(), this.tap(this.map.middle)),
      backspace: () => this.back(),
      enter: () => this.finish(),
      escape: () => this.start(null),
    };
  }

  start(tool) {
    Object.assign(this, { active: tool, points: [], findings: [], segment: this.map.scene.segment?.id });
    this.show();
  }

  tap(screen) {
    if (this.map.scene.segment?.id !== this.segment) this.start(this.active);
    const finding = this.active.onCrack && this.map.overlay.findingAt(screen, isCrack);
    if (this.active.onCrack && !finding) return notify("Tap on a crack's line.");
    this.points.push(this.map.overlay.toSurface(screen));
    this.findings.push(finding?.key);
    if (this.points.length === this.active.most) this.finish();
    else this.show();
  }

  back() {
    [this.points, this.findings].forEach((list) => list.pop());
    this.show();
  }

  async finish() {
    if (this.points.length < this.active.least) return;
    const operation = await this.active.finish(this.points, this.segment, this.findings);
    this.start(null);
    if (operation) this.edit(operation);
  }

  show() {
    byId("sketch").hidden = !this.active;
    byId("tools").hidden = Boolean(this.active);
    setText("hint", this.active?.hint ?? "");
    byId("done").hidden = Boolean(this.active?.most);
    byId("done").disabled = this.points.length < this.active?.least;
    this.changed();
  }
}
