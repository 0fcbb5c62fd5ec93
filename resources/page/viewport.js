// Pans and zooms the sheet, by mouse, wheel and touch.
/* exported Viewport */

class Viewport {
  x = 0;
  y = 0;
  scale = 1;
  /** @type {Map<number, {x: number, y: number}>} */
  pointers = new Map();
  travelled = 0;
  canvas = byId("canvas");
  sheet = byId("sheet");

  /** @param {(target: Element, isDouble: boolean) => void} tapped */
  constructor(tapped) {
    /** @type {Element} */
    let pressed = this.canvas;
    let last = { time: -Infinity, x: 0, y: 0 };
    this.canvas.addEventListener("pointerdown", (event) => {
      if (event.button === 0) {
        pressed = /** @type {Element} */ (event.target);
        this.travelled = this.pointers.size === 0 ? 0 : Infinity;
        this.pointers.set(event.pointerId, { x: event.clientX, y: event.clientY });
        this.canvas.setPointerCapture(event.pointerId);
      }
    });
    this.canvas.addEventListener("pointermove", (event) => this.drag(event));
    this.canvas.addEventListener("pointercancel", (event) => this.pointers.delete(event.pointerId));
    this.canvas.addEventListener("pointerup", (event) => {
      if (this.pointers.delete(event.pointerId) && this.travelled < 8) {
        const isDouble = event.timeStamp - last.time < 400 && Math.hypot(event.x - last.x, event.y - last.y) < 20;
        last = { time: isDouble ? -Infinity : event.timeStamp, x: event.x, y: event.y };
        tapped(pressed, isDouble);
      }
    });
    this.canvas.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
    let width = 0;
    new ResizeObserver(() => {
      // What was in the middle stays there.
      this.pan(width ? (this.canvas.clientWidth - width) / 2 : 0, 0);
      width = this.canvas.clientWidth;
    }).observe(this.canvas);
  }

  /** @param {PointerEvent} event */
  drag(event) {
    const from = this.pointers.get(event.pointerId);
    if (from) {
      const to = { x: event.clientX, y: event.clientY };
      const other = [...this.pointers.values()].find((each) => each !== from);
      this.pointers.set(event.pointerId, to);
      this.travelled += Math.hypot(to.x - from.x, to.y - from.y);
      this.pan((to.x - from.x) / this.pointers.size, (to.y - from.y) / this.pointers.size);
      if (other) {
        const reach = (/** @type {typeof to} */ point) => Math.max(Math.hypot(point.x - other.x, point.y - other.y), 1);
        this.zoom(reach(to) / reach(from), { x: (to.x + other.x) / 2, y: (to.y + other.y) / 2 });
      }
    }
  }

  /**
   * A pinch on a touchpad arrives as the wheel with Ctrl.
   * @param {WheelEvent} event
   */
  wheel(event) {
    event.preventDefault();
    const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 20;
    if (event.ctrlKey || event.metaKey) {
      this.zoom(Math.exp(-Math.max(-25, Math.min(event.deltaY * unit, 25)) / 100), event);
    } else {
      this.pan(-event.deltaX * unit, -event.deltaY * unit);
    }
  }

  /**
   * Some of the sheet always stays in view.
   * @param {number} right
   * @param {number} down
   */
  pan(right, down) {
    const kept = 60;
    this.x = Math.max(kept - this.sheet.offsetWidth * this.scale, Math.min(this.x + right, this.canvas.clientWidth - kept));
    this.y = Math.max(kept - this.sheet.offsetHeight * this.scale, Math.min(this.y + down, this.canvas.clientHeight - kept));
    this.sheet.style.transform = `translate(${this.x}px, ${this.y}px) scale(${this.scale})`;
  }

  /**
   * @param {number} factor
   * @param {{x: number, y: number}} [about] In the window. By default, the middle.
   */
  zoom(factor, about) {
    const room = this.canvas.getBoundingClientRect();
    const x = about ? about.x - room.x : room.width / 2;
    const y = about ? about.y - room.y : room.height / 2;
    const scale = Math.max(Math.min(0.1, this.wholeScale()), Math.min(this.scale * factor, 5));
    const growth = scale / this.scale - 1;
    this.scale = scale;
    this.pan((this.x - x) * growth, (this.y - y) * growth);
  }

  wholeScale() {
    const { canvas, sheet } = this;
    return Math.min(canvas.clientWidth / sheet.offsetWidth, canvas.clientHeight / sheet.offsetHeight, 1.25);
  }

  /** Shows all of it or, if that would be too small and it must be legible, its top. */
  fit(isLegible = false) {
    const least = Math.max(0.5, Math.min(this.canvas.clientWidth / this.sheet.offsetWidth, 0.85));
    this.scale = Math.max(this.wholeScale(), isLegible ? least : 0);
    this.x = (this.canvas.clientWidth - this.sheet.offsetWidth * this.scale) / 2;
    this.y = Math.max((this.canvas.clientHeight - this.sheet.offsetHeight * this.scale) / 2, 0);
    this.pan(0, 0);
  }

  /**
   * Of an element too large for the view, its start is shown.
   * @param {Element} element
   */
  bringIntoView(element) {
    const room = this.canvas.getBoundingClientRect();
    const box = element.getBoundingClientRect();
    /** @type {(start: number, end: number, low: number, high: number) => number} */
    const shift = (start, end, low, high) =>
      start >= low && end <= high ? 0 : Math.max(low + 20 - start, (low + high - start - end) / 2);
    // The buttons and the scale lie over the bottom of a sheet that goes on below.
    const bottom = room.bottom - (this.sheet.getBoundingClientRect().bottom > room.bottom + 1 ? 60 : 0);
    this.pan(shift(box.left, box.right, room.left, room.right), shift(box.top, box.bottom, room.top, bottom));
  }
}
