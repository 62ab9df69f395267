// Lays the original photo that best shows the middle of the view over the mosaic, and changes it as the view moves on.

const KEPT_PHOTOS = 8;
const RETRY_MS = 1000;

const matrixOf = ({ pose: [[a, b, c], [d, e, f], [g, h, i]] }) => new DOMMatrix([a, d, 0, g, b, e, 0, h, 0, 0, 1, 0, c, f, 0, i]);

// 1 in the middle of the photo, 0 at its edge, negative beyond.
function centrality(photo, [x, y]) {
  const seen = (photo.inverse ??= matrixOf(photo).inverse()).transformPoint({ x, y });
  return seen.w > 0 ? 1 - 2 * Math.max(Math.abs(seen.x / seen.w / photo.size[0] - 0.5), Math.abs(seen.y / seen.w / photo.size[1] - 0.5)) : -1;
}

export class Photos {
  constructor(holder, changed) {
    Object.assign(this, { holder, changed, images: new Map(), current: null, shownAt: null });
  }

  // It stays loaded for a while, so a review can go on for a few findings when the link drops.
  load(photo) {
    const url = `api/photo/${photo.keyframe}?survey=${encodeURIComponent(this.survey)}`;
    const image = this.images.get(url) ?? new Image();
    if (!image.src) {
      image.onload = () => this.changed();
      image.onerror = () => setTimeout(() => (this.images.delete(url), this.changed()), RETRY_MS);
      image.src = url;
    }
    this.images.delete(url);
    this.images.set(url, image);
    if (this.images.size > KEPT_PHOTOS) this.images.delete(this.images.keys().next().value);
    return image;
  }

  // `pinned` is the keyframe of a finding that has just been chosen.
  choose(photos, middle, zoom, screenPx, pinned) {
    const own = photos.find(({ keyframe }) => keyframe === pinned);
    if (own) return own;
    const near = photos.filter((photo) => pinned !== undefined || Math.max(...photo.size) * photo.pixel * zoom > 0.6 * screenPx);
    if (near.includes(this.current) && centrality(this.current, middle) > 0.3) return this.current;
    const merit = (photo) => Math.min(centrality(photo, middle), 0.7) / photo.pixel + centrality(photo, middle) / 100;
    return near.filter((photo) => centrality(photo, middle) > 0).sort((a, b) => merit(b) - merit(a))[0];
  }

  show(photo, view) {
    const image = photo && this.load(photo);
    const ready = Boolean(image?.complete && image.naturalWidth);
    if (photo !== this.current || !ready) this.shownAt = null;
    this.current = photo;
    if (!ready) return this.holder.replaceChildren();
    const [width, height] = photo.size;
    const rings = photo.outlines?.map((ring) => `M${ring.join("L")}Z`).join("");
    Object.assign(image, { width, height, id: "photo", alt: photo.name });
    image.style.clipPath = rings ? `path(evenodd, "${rings}")` : "";
    image.style.transform = new DOMMatrix().translate(view.x, view.y).scale(view.zoom).multiply(matrixOf(photo)).translate(-0.5, -0.5);
    if (this.holder.firstChild !== image) this.holder.replaceChildren(image);
    this.shownAt ??= performance.now();
  }
}
