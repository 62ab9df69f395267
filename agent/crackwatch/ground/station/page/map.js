// One segment's mosaic with its cracks, defects and gaps. Drag to pan; wheel or pinch to zoom.

const LABELLED_UP_TO = 80;
const hue = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
const HUES = Object.fromEntries(["horizontal", "diagonal", "vertical", "warning"].map((name) => [name, hue(name)]));

function outline(lines, closed = false) {
  const path = new Path2D();
  for (const line of lines) {
    line.forEach(([x, y], index) => (index ? path.lineTo(x, y) : path.moveTo(x, y)));
    if (closed) path.closePath();
  }
  return path;
}

function bounds(points) {
  const box = [Infinity, Infinity, -Infinity, -Infinity];
  for (const [x, y] of points) box.splice(0, 4, Math.min(box[0], x), Math.min(box[1], y), Math.max(box[2], x), Math.max(box[3], y));
  return box;
}

function shapeOf(crack) {
  const trunk = crack.paths[0];
  return (crack.shape ??= { path: outline(crack.paths), box: bounds(crack.paths.flat()), middle: trunk[trunk.length >> 1] });
}

export class SurfaceMap {
  constructor(canvas, onPick) {
    Object.assign(this, { canvas, onPick, pointers: new Map(), view: { x: 0, y: 0, zoom: 1 }, following: true });
    this.scene = { cracks: [], defects: [] };
    new ResizeObserver(() => this.redraw()).observe(canvas);
    canvas.onwheel = (event) => {
      event.preventDefault();
      this.zoomBy(Math.exp(-event.deltaY / 400), event.offsetX, event.offsetY);
    };
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      this.pointers.set(event.pointerId, [event.offsetX, event.offsetY]);
      this.dragged = 0;
    };
    canvas.onpointermove = (event) => this.drag(event);
    canvas.onpointerup = canvas.onpointercancel = (event) => {
      if (this.pointers.delete(event.pointerId) && this.dragged < 6) this.pick(event.offsetX, event.offsetY);
    };
  }

  // `scene` has a key, a segment, its picture's URL, cracks, defects and the chosen crack's id.
  show(scene) {
    if (scene.key !== this.scene.key) Object.assign(this, { following: true, picture: null, loadedUrl: null });
    this.scene = scene;
    this.load();
    this.redraw();
  }

  // One picture at a time: a slow link then lowers the rate instead of building a queue.
  load() {
    const { key, url, segment } = this.scene;
    if (this.loading || !url || url === this.loadedUrl) return;
    const image = (this.loading = new Image());
    image.onload = image.onerror = ({ type }) => {
      if (key === this.scene.key) {
        this.loadedUrl = url;
        if (type === "load") this.picture = { image, box: segment.box };
      }
      this.redraw();
      setTimeout(() => ((this.loading = null), this.load()), 400);
    };
    image.src = url;
  }

  fit() {
    this.following = true;
    this.redraw();
  }

  reveal(crack) {
    const [left, top, right, bottom] = shapeOf(crack).box;
    const [x0, y0, x1, y1] = this.visible();
    if (!this.following && (left < x0 || top < y0 || right > x1 || bottom > y1)) this.frame([left, top, right, bottom], 0.5);
    this.redraw();
  }

  frame([left, top, right, bottom], share) {
    const { clientWidth: width, clientHeight: height } = this.canvas;
    const zoom = share * Math.min(width / Math.max(right - left, 100), height / Math.max(bottom - top, 100));
    this.view = { zoom, x: (width - zoom * (left + right)) / 2, y: (height - zoom * (top + bottom)) / 2 };
  }

  visible() {
    const { x, y, zoom } = this.view;
    return [-x / zoom, -y / zoom, (this.canvas.clientWidth - x) / zoom, (this.canvas.clientHeight - y) / zoom];
  }

  zoomBy(factor, x = this.canvas.clientWidth / 2, y = this.canvas.clientHeight / 2) {
    const view = this.view;
    factor = Math.min(Math.max(view.zoom * factor, 0.001), 8) / view.zoom;
    this.view = { zoom: view.zoom * factor, x: x + (view.x - x) * factor, y: y + (view.y - y) * factor };
    this.following = false;
    this.redraw();
  }

  drag({ pointerId, offsetX: x, offsetY: y }) {
    const before = this.pointers.get(pointerId);
    if (!before) return;
    const other = [...this.pointers].find(([id]) => id !== pointerId)?.[1];
    this.pointers.set(pointerId, [x, y]);
    this.dragged += Math.hypot(x - before[0], y - before[1]);
    if (this.dragged < 6) return;
    if (other) {
      const apart = ([px, py]) => Math.hypot(px - other[0], py - other[1]) + 1;
      return this.zoomBy(apart([x, y]) / apart(before), ...other);
    }
    this.view.x += x - before[0];
    this.view.y += y - before[1];
    this.zoomBy(1);
  }

  pick(x, y) {
    const context = this.canvas.getContext("2d");
    const { x: left, y: top, zoom } = this.view;
    context.resetTransform();
    context.lineWidth = 36 / zoom;
    const hit = this.scene.cracks.find((crack) => context.isPointInStroke(shapeOf(crack).path, (x - left) / zoom, (y - top) / zoom));
    if (hit) this.onPick(hit.id);
  }

  redraw() {
    this.pending ??= requestAnimationFrame(() => ((this.pending = null), this.draw()));
  }

  draw() {
    const { canvas, picture, scene } = this;
    const [context, ratio] = [canvas.getContext("2d"), devicePixelRatio];
    [canvas.width, canvas.height] = [canvas.clientWidth * ratio, canvas.clientHeight * ratio];
    if (this.following && (scene.segment || scene.cracks.length)) {
      this.frame(scene.segment?.box ?? bounds(scene.cracks.flatMap((crack) => crack.paths.flat())), 0.96);
    }
    const { x, y, zoom } = this.view;
    context.setTransform(ratio * zoom, 0, 0, ratio * zoom, ratio * x, ratio * y);
    context.lineJoin = context.lineCap = "round";
    const stroke = (path, colour, width, dashes = []) => {
      Object.assign(context, { strokeStyle: colour, lineWidth: width / zoom });
      context.setLineDash(dashes.map((dash) => dash / zoom));
      context.stroke(path);
    };
    if (picture) {
      const [left, top, right, bottom] = picture.box;
      context.drawImage(picture.image, left, top, right - left, bottom - top);
    }
    const labels = [];
    for (const gap of scene.segment?.gaps ?? []) {
      context.fillStyle = "#f0e44266";
      context.fill(outline([gap], true));
      stroke(outline([gap], true), HUES.warning, 3, [8, 6]);
      labels.push(["not seen", bounds(gap), HUES.warning, "black"]);
    }
    if (scene.segment?.camera && scene.flying) stroke(outline([scene.segment.camera], true), "white", 2, [4, 6]);
    for (const { kind, box: [left, top, right, bottom] } of scene.defects) {
      stroke(outline([[[left, top], [right, top], [right, bottom], [left, bottom]]], true), "#cc79a7", 3);
      labels.push([kind, [left, top], "#cc79a7", "black"]);
    }
    const [x0, y0, x1, y1] = this.visible();
    const seen = scene.cracks.filter((crack) => {
      const [left, top, right, bottom] = shapeOf(crack).box;
      return right > x0 && left < x1 && bottom > y0 && top < y1;
    });
    const few = seen.length <= LABELLED_UP_TO;
    for (const crack of seen) {
      const [{ path, middle }, chosen] = [shapeOf(crack), crack.id === scene.chosen];
      const rejected = crack.review?.verdict === "rejected";
      if (few || chosen) stroke(path, chosen ? HUES.warning : "white", chosen ? 12 : 6);
      stroke(path, rejected ? "#555" : HUES[crack.orientation], few ? 3.5 : 1, rejected ? [3, 7] : []);
      if (few || chosen) labels.push([String(crack.id), middle, rejected ? "#555" : HUES[crack.orientation], "white"]);
    }
    context.setTransform(ratio, 0, 0, ratio, 0, 0);
    context.font = "bold 16px system-ui, sans-serif";
    for (const [text, [left, top], ground, ink] of labels) {
      const [textX, textY] = [x + zoom * left + 14, y + zoom * top + 26];
      context.fillStyle = ground;
      context.fillRect(textX - 6, textY - 17, context.measureText(text).width + 12, 23);
      context.fillStyle = ink;
      context.fillText(text, textX, textY);
    }
  }
}
