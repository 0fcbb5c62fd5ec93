// The sheet that is shown: which items its boxes stand for, their colours, and the selection.
/* exported Picture */

class Picture {
  element = byId("sheet");
  /** @type {Map<SVGGElement, number[]>} The places that each box stands for. */
  boxes = new Map();
  /** @type {Sheet["phases"]} */
  phases;

  /** @param {Recording} recording */
  constructor(recording) {
    this.recording = recording;
  }

  /**
   * @param {Sheet} sheet
   * @param {number} origin The place that its offsets are from.
   */
  show(sheet, origin) {
    withSvg(this.element, sheet.svg);
    this.phases = sheet.phases;
    const homes = new Map(sheet.homes);
    this.boxes.clear();
    for (const box of /** @type {NodeListOf<SVGGElement>} */ (this.element.querySelectorAll("g[data-box]"))) {
      // The rectangles of its copies come before its own, and have its width.
      const rects = [...box.children].filter((child) => child instanceof SVGRectElement);
      const body = rects.findLast((rect) => rect.width.baseVal.value === rects[0].width.baseVal.value);
      body?.classList.add("body");
      const offsets = homes.get(Number(box.dataset.box));
      if (offsets) {
        this.boxes.set(box, offsets.map((offset) => origin + offset));
      }
    }
  }

  /** @param {Element} box */
  static isLeaf(box) {
    return !box.classList.contains("open");
  }

  /** @param {SVGGElement} box */
  itemsOf(box) {
    return (this.boxes.get(box) ?? []).flatMap((place) => this.recording.items.get(place) ?? []);
  }

  /**
   * What the boxes inside a frame stand for.
   * @param {SVGGElement} frame
   */
  itemsIn(frame) {
    const leaves = [...this.boxes.keys()].filter((box) => Picture.isLeaf(box) && frame.contains(box));
    return leaves.flatMap((box) => this.itemsOf(box)).sort((a, b) => a.place - b.place);
  }

  /**
   * Whether it is an op of a phase that the picture does not draw.
   * @param {Item} item
   */
  leavesOut(item) {
    return item.kind.op !== undefined && this.phases === (item.kind.isLater ? "forward" : "backward");
  }

  /**
   * What the picture draws of an item. A layer whose ops the file lacks stays whole.
   * @param {Item} item
   * @returns {Item[]}
   */
  drawnOf(item) {
    if (item.kind.op || !this.phases || this.phases === "both") {
      return this.leavesOut(item) ? [] : [item];
    }
    return item.children.length > 0 ? item.children.flatMap((child) => this.drawnOf(child)) : [item];
  }

  /**
   * The box that stands for an item, or else the one that hides it.
   * @param {Item} item
   */
  boxOf(item) {
    for (let /** @type {Item | null} */ each = item; each; each = each.parent) {
      const place = each.place;
      const found = [...this.boxes].find(([, places]) => places.includes(place));
      if (found && (each === item || Picture.isLeaf(found[0]))) {
        return found[0];
      }
    }
    return null;
  }

  /** @param {Element[]} boxes */
  select(boxes) {
    this.element.querySelectorAll(".selected").forEach((box) => box.classList.remove("selected"));
    boxes.forEach((box) => box.classList.add("selected"));
  }

  /**
   * The nearest box in a direction or, from no box, the first.
   * @param {Element | null} from
   * @param {number} right
   * @param {number} down
   */
  beside(from, right, down) {
    const leaves = [...this.boxes.keys()].filter(Picture.isLeaf);
    const middleOf = (/** @type {Element} */ box) => {
      const { x, y, width, height } = (box.querySelector(".body") ?? box).getBoundingClientRect();
      return { x: x + width / 2, y: y + height / 2 };
    };
    if (!from) {
      return leaves.at(0);
    }
    const here = middleOf(from);
    const ways = leaves.map((box) => {
      const { x, y } = middleOf(box);
      const ahead = (x - here.x) * right + (y - here.y) * down;
      return { box, ahead, distance: ahead + 2 * Math.abs((x - here.x) * down + (y - here.y) * right) };
    });
    return ways.filter(({ ahead }) => ahead > 4).sort((a, b) => a.distance - b.distance)[0]?.box;
  }

  /**
   * As heatTone in graph/view/colouring.cpp.
   * @param {number} share
   */
  static heat(share) {
    const strength = 100 * Math.sqrt(share);
    return `color-mix(in srgb, color-mix(in srgb, #e0401f ${strength}%, #f5b324) ${0.62 * strength}%, var(--paper))`;
  }

  /** @param {Measure | null} measure */
  colour(measure) {
    this.element.classList.toggle("by-cost", measure !== null);
    this.element.querySelectorAll(".figure").forEach((figure) => figure.remove());
    const leaves = [...this.boxes.keys()].filter(Picture.isLeaf);
    leaves.forEach((box) => box.classList.toggle("heated", measure !== null));
    byId("scale").hidden = measure === null;
    if (measure === null) {
      return;
    }
    const drawn = leaves.map((box) => ({ box, items: this.itemsOf(box).flatMap((item) => this.drawnOf(item)) }));
    const most = drawn.reduce((high, { items }) => Math.max(high, costOf(items, measure)), 0);
    for (const { box, items } of drawn) {
      const isKnown = this.itemsOf(box).length === this.boxes.get(box)?.length;
      const isWhole = this.phases && this.phases !== "both" && items.some((item) => !item.kind.op);
      const amount = isKnown ? costOf(items, measure) : 0;
      box.style.setProperty("--heat", Picture.heat(amount / (most || 1)));
      const text = isKnown ? costText(items, measure) : "not in this file";
      if (text !== scaled(0, measure)) {
        Picture.writeAbove(box, text + (isWhole ? " both ways" : "") + (box.dataset.copies ? ` for all ${box.dataset.copies}` : ""));
      }
    }
    const steps = (most > 0 ? [0, 0.05, 0.25, 0.5, 1] : [0]).map((share) => {
      const step = make("span", "", share === 0 ? "0" : scaled(most * share, measure));
      step.style.background = Picture.heat(share);
      return step;
    });
    const title = { time: `Time, ${this.recording.data.times}`, flops: "FLOPs", bytes: "Bytes moved" }[measure];
    byId("scale").replaceChildren(`${title}, of the ops as recorded`, ...steps);
  }

  /**
   * @param {SVGGElement} box
   * @param {string} text
   */
  static writeAbove(box, text) {
    const body = /** @type {SVGRectElement} */ (box.querySelector(".body"));
    const figure = document.createElementNS("http://www.w3.org/2000/svg", "text");
    figure.classList.add("figure");
    figure.setAttribute("x", String(body.x.baseVal.value + body.width.baseVal.value - 2));
    figure.setAttribute("y", String(body.y.baseVal.value - 3));
    figure.textContent = text;
    box.ownerSVGElement?.append(figure); // Over the edges, which come after the boxes.
    // A count of copies is written in the colour of the paper, on a dark badge.
    [...box.children].find((child) => /^×[\d,]+$/.test(child.textContent))?.classList.add("count");
  }
}
