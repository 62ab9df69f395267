// Draws findings, gaps and labels over the map, and tells which finding lies under a finger.

import { stands } from "./survey.js";

const LABELLED_UP_TO = 120;
const REACH_PX = 24;
const CELL_PX = 8;
const HUES = {
  state: { 1: "#00845f", 2: "#b87400", 3: "#d1001c", 4: "#7a00a8" },
  orientation: { horizontal: "#0072b2", diagonal: "#d55e00", vertical: "#00845f" },
};
const YELLOW = "#f0e442";
const SKY_BLUE = "#56b4e9";
const HATCH_PX = 14;

export function colourOf(finding, colour) {
  if (!stands(finding) || finding.what === "excluded") return "#666";
  return HUES[colour][finding[colour]] ?? (finding.kind === "crack" ? "#0072b2" : "#b0508a");
}

export function boundsOf(points) {
  let [left, top, right, bottom] = [Infinity, Infinity, -Infinity, -Infinity];
  for (const [x, y] of points) [left, top, right, bottom] = [Math.min(left, x), Math.min(top, y), Math.max(right, x), Math.max(bottom, y)];
  return [left, top, right, bottom];
}

function pathOf(lines) {
  const path = new Path2D();
  for (const line of lines) line.forEach(([x, y], index) => (index ? path.lineTo(x, y) : path.moveTo(x, y)));
  return path;
}

const shapes = new WeakMap();

function shapeOf(lines) {
  if (!shapes.has(lines)) shapes.set(lines, { path: pathOf(lines), box: boundsOf(lines.flat()) });
  return shapes.get(lines);
}

function* legs(lines) {
  for (const line of lines) for (let index = 0; index < line.length; index++) yield [line[Math.max(index - 1, 0)], line[index]];
}

function distance(lines, [x, y]) {
  let least = Infinity;
  for (const [[x0, y0], [x1, y1]] of legs(lines)) {
    const share = Math.min(Math.max(((x - x0) * (x1 - x0) + (y - y0) * (y1 - y0)) / ((x1 - x0) ** 2 + (y1 - y0) ** 2) || 0, 0), 1);
    least = Math.min(least, Math.hypot(x - x0 - share * (x1 - x0), y - y0 - share * (y1 - y0)));
  }
  return least;
}

export class Overlay {
  constructor(canvas) {
    Object.assign(this, { canvas, context: canvas.getContext("2d"), labels: [], seen: [] });
  }

  toScreen([x, y]) {
    return [this.view.x + this.view.zoom * x, this.view.y + this.view.zoom * y];
  }

  toSurface([x, y]) {
    return [(x - this.view.x) / this.view.zoom, (y - this.view.y) / this.view.zoom];
  }

  // A label wins over a line, and the nearest line over the area round it.
  findingAt([x, y], wanted = () => true) {
    const place = this.toSurface([x, y]);
    const label = this.labels.find(({ box: [left, top, right, bottom] }) => x >= left && x <= right && y >= top && y <= bottom);
    if (label && wanted(label.finding)) return label.finding;
    this.context.resetTransform();
    const apart = ({ finding, lines }) => {
      const inside = finding.kind === "area" && this.context.isPointInPath(shapeOf(lines).path, ...place);
      return Math.min(distance(lines, place) * this.view.zoom, inside ? REACH_PX - 1 / (1 + distance(lines, place)) : Infinity);
    };
    const near = this.seen.filter(({ finding }) => wanted(finding)).map((each) => [apart(each), each.finding]);
    return near.filter(([px]) => px < REACH_PX).sort(([a], [b]) => a - b)[0]?.[1];
  }

  // `view` places the surface on the screen. With `close`, a photo shows, and no line may hide the crack under it.
  draw(view, scene, close) {
    const { canvas, context } = this;
    const [width, height, ratio] = [canvas.clientWidth, canvas.clientHeight, devicePixelRatio];
    [this.view, canvas.width, canvas.height] = [view, width * ratio, height * ratio];
    context.setTransform(ratio * view.zoom, 0, 0, ratio * view.zoom, ratio * view.x, ratio * view.y);
    context.lineJoin = context.lineCap = "round";
    const [[x0, y0], [x1, y1]] = [this.toSurface([0, 0]), this.toSurface([width, height])];
    this.seen = (scene.plain ? [] : scene.findings)
      .map((finding) => ({ finding, lines: finding.lines[scene.segment.id] }))
      .filter(({ lines }) => (([left, top, right, bottom]) => right > x0 && left < x1 && bottom > y0 && top < y1)(shapeOf(lines).box));
    const few = this.seen.length <= LABELLED_UP_TO;
    const chosen = this.seen.filter(({ finding }) => finding.key === scene.chosen);
    const leftOut = scene.plain ? [] : (scene.segment.left_out ?? []);
    if (leftOut.length) this.hatch(leftOut, [x0, y0, x1, y1]);
    if (close && few) this.drawHollow(scene);
    else this.drawSolid(scene, chosen, few);
    for (const gap of scene.segment.gaps ?? []) {
      context.fillStyle = `${YELLOW}66`;
      context.fill(pathOf([gap]));
      this.stroke(pathOf([[...gap, gap[0]]]), YELLOW, 3, [8, 6]);
    }
    if (scene.camera) this.stroke(pathOf([[...scene.camera, scene.camera[0]]]), "white", 2, [4, 6]);
    if (scene.sketch) this.stroke(pathOf([scene.sketch]), YELLOW, 2, [6, 5]);
    context.setTransform(ratio, 0, 0, ratio, 0, 0);
    context.font = "bold 15px system-ui, sans-serif";
    for (const gap of scene.segment.gaps ?? []) this.tag("not seen", this.toScreen(gap[0]), YELLOW, "black");
    if (leftOut.length) this.tag("hatched: not concrete", [8, 8], SKY_BLUE, "black");
    this.drawLabels(few ? [...chosen, ...this.seen.filter((each) => !chosen.includes(each))] : chosen, scene, width, height);
    for (const point of scene.sketch ?? []) this.ring(this.toScreen(point), 4);
    if (scene.sketch) this.ring([width / 2, height / 2], 1.5); // where the keyboard puts a point
    if (scene.mark) this.ring(this.toScreen(scene.mark), 22);
    if (scene.segment.photos) this.drawScaleBar(scene.segment.mm_per_px);
  }

  stroke(path, colour, width, dashes = []) {
    Object.assign(this.context, { strokeStyle: colour, lineWidth: width / this.view.zoom });
    this.context.setLineDash(dashes.map((dash) => dash / this.view.zoom));
    this.context.stroke(path);
  }

  // Thin lines, so that what lies under them can still be judged. A ring within a ring is a hole.
  hatch(rings, [left, top, right, bottom]) {
    const outline = pathOf(rings.map((ring) => [...ring, ring[0]]));
    const [height, lines] = [bottom - top, []];
    for (let x = left - height; x < right; x += HATCH_PX / this.view.zoom) lines.push([[x, top], [x + height, bottom]]);
    this.context.save();
    this.context.clip(outline, "evenodd");
    this.stroke(pathOf(lines), SKY_BLUE, 1);
    this.context.restore();
    this.stroke(outline, SKY_BLUE, 2);
  }

  drawSolid(scene, chosen, few) {
    for (const { lines } of few ? this.seen : []) this.stroke(shapeOf(lines).path, "white", 5.5);
    for (const { lines } of chosen) this.stroke(shapeOf(lines).path, YELLOW, 12);
    for (const { finding, lines } of this.seen) {
      this.stroke(shapeOf(lines).path, colourOf(finding, scene.colour), few ? 3 : 1, stands(finding) ? [] : [3, 7]);
    }
  }

  drawHollow(scene) {
    const bands = this.seen.filter(({ finding }) => finding.kind !== "area");
    const inner = Math.max(22, 26 * this.view.zoom);
    const edge = ({ key }) => (key === scene.chosen ? 6 : 2.5);
    for (const { lines } of bands.filter(({ finding }) => finding.key === scene.chosen)) this.stroke(shapeOf(lines).path, YELLOW, inner + 10);
    for (const { finding, lines } of bands) this.stroke(shapeOf(lines).path, colourOf(finding, scene.colour), inner + edge(finding));
    this.context.globalCompositeOperation = "destination-out";
    for (const { lines } of bands) this.stroke(shapeOf(lines).path, "black", inner);
    this.context.globalCompositeOperation = "source-over";
    for (const { finding, lines } of this.seen.filter((each) => !bands.includes(each))) {
      this.stroke(shapeOf(lines).path, colourOf(finding, scene.colour), edge(finding) / 2 + 1, stands(finding) ? [] : [3, 7]);
    }
  }

  // Each goes beside its own line, where it covers no other line and no label.
  drawLabels(shown, scene, width, height) {
    const [taken, cell] = [new Set(), (x, y) => Math.floor(x / CELL_PX) * 4096 + Math.floor(y / CELL_PX)];
    const spots = shown.map(({ lines }) => {
      const visible = [];
      for (const leg of legs(lines)) {
        const [[x0, y0], [x1, y1]] = leg.map((point) => this.toScreen(point));
        const steps = Math.min(Math.ceil(Math.hypot(x1 - x0, y1 - y0) / CELL_PX), 200) || 1;
        for (let step = 0; step < steps; step++) {
          const [x, y] = [x0 + ((x1 - x0) * step) / steps, y0 + ((y1 - y0) * step) / steps];
          if (x > 0 && y > 0 && x < width && y < height) (visible.push([x, y]), taken.add(cell(x, y)));
        }
      }
      return [0.5, 0.3, 0.7, 0.1, 0.9, 0, 0.999].map((share) => visible[Math.floor(share * visible.length)]).filter(Boolean);
    });
    const cells = ([left, top, right, bottom]) => {
      const found = [];
      for (let x = left; x < right + CELL_PX; x += CELL_PX) for (let y = top; y < bottom + CELL_PX; y += CELL_PX) found.push(cell(Math.min(x, right), Math.min(y, bottom)));
      return found;
    };
    this.labels = shown.flatMap(({ finding }, index) => {
      const [wide, gap] = [this.context.measureText(finding.name).width + 12, 10];
      const boxes = spots[index].flatMap(([x, y]) =>
        [[gap, gap], [gap, -gap - 22], [-gap - wide, gap], [-gap - wide, -gap - 22]].map(([dx, dy]) => [x + dx, y + dy, x + dx + wide, y + dy + 22]),
      );
      const box = boxes.find((each) => each[0] > 0 && each[1] > 0 && each[2] < width && each[3] < height && !cells(each).some((key) => taken.has(key)));
      if (!box) return [];
      for (const key of cells(box)) taken.add(key);
      this.tag(finding.name, box, colourOf(finding, scene.colour), "white");
      return [{ finding, box }];
    });
  }

  tag(text, [left, top], ground, ink) {
    this.context.fillStyle = ground;
    this.context.fillRect(left, top, this.context.measureText(text).width + 12, 22);
    this.context.fillStyle = ink;
    this.context.fillText(text, left + 6, top + 16);
  }

  ring([x, y], radius) {
    const path = new Path2D();
    path.arc(x, y, radius, 0, 7);
    this.context.setLineDash([]);
    for (const [strokeStyle, lineWidth] of [["black", 4], [YELLOW, 2]]) Object.assign(this.context, { strokeStyle, lineWidth }).stroke(path);
  }

  drawScaleBar(mmPerUnit) {
    const most = (120 / this.view.zoom) * (mmPerUnit ?? 1);
    const length = [5, 2, 1].map((digit) => digit * 10 ** Math.floor(Math.log10(most))).find((each) => each <= most);
    const text = !mmPerUnit ? `${length} px` : length < 1000 ? `${+length.toPrecision(1)} mm` : `${length / 1000} m`;
    const [px, top] = [(120 * length) / most, this.canvas.clientHeight - 30];
    this.context.fillStyle = "white";
    this.context.fillRect(8, top, px + 8, 22);
    this.tag(text, [px + 14, top], "white", "black");
    this.context.fillRect(14, top + 9, px, 5);
  }
}
