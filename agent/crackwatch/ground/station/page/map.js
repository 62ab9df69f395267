// One face: its mosaic, the original photo from close by, and the findings. Leaflet pans and zooms.

import { element, joined, setText } from "./dom.js";
import * as L from "./leaflet/leaflet-src.esm.js";
import { boundsOf, Overlay } from "./overlay.js";
import { Photos } from "./photos.js";

const SURFACE = { ...L.CRS.Simple, transformation: new L.Transformation(1, 0, 1, 0) }; // y runs down
const CLOSEST = 4; // sixteen screen pixels to a unit
const MOSAIC_PAUSE_MS = 400;
const latLng = ([x, y]) => L.latLng(y, x);

export class SurfaceMap {
  // `tap` is called with the point on the screen.
  constructor(container, { tap }) {
    const [photoHolder, canvas] = [element("div", "", { className: "sheet" }), element("canvas", "", { className: "sheet" })];
    Object.assign(this, { container, overlay: new Overlay(canvas), photos: new Photos(photoHolder, () => this.redraw()) });
    Object.assign(this, { scene: {}, following: true });
    this.map = L.map(container, {
      crs: SURFACE, center: [0, 0], zoom: 0, minZoom: -10, maxZoom: CLOSEST, zoomSnap: 0, wheelPxPerZoomLevel: 40,
      zoomControl: false, attributionControl: false, keyboard: false, doubleClickZoom: false, zoomAnimation: false,
    });
    container.append(photoHolder, canvas);
    container.surfaceMap = this;
    this.map.on("move zoom", () => this.redraw());
    this.map.on("movestart zoomstart", () => this.steering || Object.assign(this, { following: false, pinned: undefined, framed: null }));
    this.map.on("click", ({ containerPoint: { x, y } }) => tap([x, y]));
    new ResizeObserver(() => this.steer(() => (this.map.invalidateSize(), this.framed && this.frame(...this.framed)))).observe(container);
  }

  // `scene` has a key, a segment, its mosaic's URL, the findings on it, the chosen key and the colouring.
  show(scene) {
    if (scene.key !== this.scene.key) {
      this.mosaic?.remove();
      Object.assign(this, { following: true, mosaic: null, loadedUrl: null, pinned: undefined });
    }
    this.scene = scene;
    this.loadMosaic();
    if (this.following) this.fit();
    this.redraw();
  }

  // One at a time: a slow link then lowers the rate instead of building a queue.
  loadMosaic() {
    const { key, url, segment } = this.scene;
    if (this.loading || !url || url === this.loadedUrl) return;
    const image = (this.loading = element("img", "", { id: "mosaic", alt: "" }));
    image.onload = image.onerror = ({ type }) => {
      if (key === this.scene.key && type === "load") {
        this.mosaic?.remove();
        this.mosaic = L.imageOverlay(image, [latLng(segment.box), latLng(segment.box.slice(2))]).addTo(this.map);
        this.loadedUrl = url;
      }
      setTimeout(() => ((this.loading = null), this.loadMosaic()), type === "load" ? MOSAIC_PAUSE_MS : 3 * MOSAIC_PAUSE_MS);
    };
    image.src = url;
  }

  // A move that is not the user's own.
  steer(move) {
    const was = this.steering;
    this.steering = true;
    move();
    this.steering = was;
    this.redraw();
  }

  frame([left, top, right, bottom], share, most = 2 ** CLOSEST) {
    this.framed = [[left, top, right, bottom], share, most];
    const { clientWidth: width, clientHeight: height } = this.container;
    const zoom = Math.min(share * Math.min(width / (right - left + 1), height / (bottom - top + 1)), most);
    if (zoom > 0) this.steer(() => this.map.setView(latLng([(left + right) / 2, (top + bottom) / 2]), Math.log2(zoom), { animate: false }));
  }

  fit() {
    const { segment, findings } = this.scene;
    Object.assign(this, { following: true, pinned: undefined });
    const points = segment && !segment.box ? findings.flatMap((each) => each.lines[segment.id].flat()) : [];
    if (segment?.box || points.length) this.frame(segment.box ?? boundsOf(points), 0.96);
  }

  // `keyframe` is the photo to show it in; null takes the best one.
  zoomTo(box, keyframe) {
    Object.assign(this, { following: false, pinned: keyframe });
    this.photos.shownAt = null;
    this.frame(box, 0.72, 2);
    this.draw(); // at once, so that no earlier photo stands under the new title
  }

  isInView([left, top, right, bottom]) {
    return this.map.getBounds().contains([latLng([left, top]), latLng([right, bottom])]);
  }

  get middle() {
    return [this.container.clientWidth / 2, this.container.clientHeight / 2];
  }

  // From the map itself: after a quick key, the overlay still has the view before.
  placeInMiddle() {
    const { lng, lat } = this.map.containerPointToLatLng(this.middle);
    return [lng, lat];
  }

  // At the camera's own resolution, or nearer if the view already is.
  lookAt(place = this.placeInMiddle(), { keepNearer = false } = {}) {
    const native = -Math.log2(this.photos.current?.pixel ?? 1);
    this.map.setView(latLng(place), keepNearer ? Math.max(native, this.map.getZoom()) : native, { animate: false });
  }

  zoomBy(steps) {
    this.map.setZoom(this.map.getZoom() + steps, { animate: false });
  }

  panBy(offset) {
    this.map.panBy(offset, { animate: false });
  }

  // For how long the chosen finding's photo has been on the screen.
  seenMs() {
    if (!this.photos.current) return Infinity; // there is none, or the user looks from afar
    return this.photos.shownAt === null ? 0 : performance.now() - this.photos.shownAt;
  }

  redraw() {
    this.pending ??= requestAnimationFrame(() => this.draw());
  }

  draw() {
    cancelAnimationFrame(this.pending);
    this.pending = null;
    const { scene, photos, map } = this;
    if (!scene.segment) return (this.overlay.canvas.width = 0);
    const [zoom, origin, [x, y]] = [2 ** map.getZoom(), map.latLngToContainerPoint([0, 0]), this.middle];
    const view = { zoom, x: origin.x, y: origin.y };
    const photo = photos.choose(scene.segment.photos ?? [], [(x - view.x) / zoom, (y - view.y) / zoom], zoom, 2 * Math.max(x, y), this.pinned);
    photos.show(photo, view);
    this.overlay.draw(view, scene, Boolean(photo));
    setText("caption", joined([photo?.name, photo && (photos.shownAt === null ? "loading…" : `${Math.round(100 * zoom * photo.pixel)}%`)]));
  }
}
