// Holds where the reader is, and keeps the picture, the lists, the details and the address in step with that.
/* exported Explorer */

class Explorer {
  /** @type {Item | null} The layer that is shown, or null for the first picture. */
  layer = null;
  /** @type {Item | null} */
  selected = null;
  /** @type {SVGGElement | null} */
  box = null;
  /** @type {Measure | null} */
  measure = null;
  /** A frame in a notebook has no address of its own. */
  hasAddress = window === window.top;

  /** @param {Recording} recording */
  constructor(recording) {
    this.recording = recording;
    this.look = recording.data.firstLook;
    this.picture = new Picture(recording);
    this.viewport = new Viewport((target, isDouble) => this.tap(target, isDouble));
    this.lists = new Lists(this);
    this.details = new Details(this);
  }

  /** @param {Item | null} layer */
  draw(layer) {
    const { data } = this.recording;
    const sheets = layer?.sheets ?? data.first;
    this.layer = layer;
    /** @type {HTMLSelectElement} */ (byId("look")).selectedIndex = this.look;
    this.picture.show(data.sheets[sheets[this.look] ?? sheets[0] ?? 0], layer?.place ?? 0);
    this.picture.colour(this.measure);
    this.viewport.fit(true);
    const crumbs = [];
    for (let each = layer; each; each = Explorer.around(each)) {
      const goal = each;
      crumbs.unshift(" › ", each === layer ? make("b", "", titleOf(each)) : link(titleOf(each), () => this.enter(goal)));
    }
    const reason = {
      forward: "as recorded: fusing leaves no such layer",
      backward: "forward: it has no backward pass",
      both: "forward only: choose Backward for the rest",
    }[data.sheets[data.first[this.look]].phases ?? "forward"];
    const remark = sheets[this.look] === null ? make("span", "muted", ` (${reason})`) : "";
    byId("crumbs").replaceChildren(layer ? link("Overview", () => this.go(null, null)) : make("b", "", data.title), ...crumbs, remark);
    byId("up").toggleAttribute("disabled", !layer);
  }

  /**
   * The nearest layer around an item that has a picture.
   * @param {Item} item
   */
  static around(item) {
    let layer = item.parent;
    while (layer && layer.sheets.length === 0) {
      layer = layer.parent;
    }
    return layer;
  }

  /**
   * @param {Item | null} layer
   * @param {Item | null} selected
   */
  go(layer, selected) {
    const look = this.lookFor(layer, selected);
    if (layer !== this.layer || look !== this.look) {
      if (this.hasAddress) {
        history.pushState(null, "");
      }
      this.look = look;
      this.draw(layer);
    }
    this.select(selected);
    this.showBox();
  }

  /**
   * The look that is chosen, unless the layer's picture in that leaves out the item's phase.
   * @param {Item | null} layer
   * @param {Item | null} item
   */
  lookFor(layer, item) {
    const { first, sheets } = this.recording.data;
    const own = layer?.sheets ?? first;
    const { phases } = sheets[own[this.look] ?? own[0] ?? 0];
    const wanted = item?.kind.isLater ? "backward" : "forward";
    const other = first.findIndex((sheet) => sheets[sheet].phases === wanted);
    return item?.kind.op && phases !== wanted && phases !== "both" && other >= 0 ? other : this.look;
  }

  showBox() {
    if (this.box) {
      this.viewport.bringIntoView(this.box);
    }
  }

  /** @param {Item | null} item */
  select(item) {
    this.selected = item;
    this.box = item && this.picture.boxOf(item);
    this.picture.select(this.box ? [this.box] : []);
    const others = this.box && !this.box.classList.contains("card") ? this.picture.itemsOf(this.box) : [];
    this.details.showItem(item ?? this.layer ?? this.recording.pass, others);
    this.lists.showLayers(item ?? this.layer);
    if (this.hasAddress) {
      const address = item ? `#node-${item.id}` : this.layer?.parent ? `#inside-${this.layer.id}` : "#";
      history.replaceState([this.layer?.place ?? -1, item?.place ?? -1, this.look], "", address);
    }
  }

  /** Shows what the address names. Going back and forward also knows which picture that was on. */
  followAddress() {
    const isVisited = Boolean(history.state);
    const [, verb, id] = /^#(node|inside|fusion)-(\d+)$/.exec(location.hash) ?? [];
    const named = verb ? this.recording.withId(Number(id)) : null;
    const itemAt = (/** @type {number} */ place) => this.recording.items.get(place) ?? null;
    const isInside = verb === "inside" && named && named.sheets.length > 0;
    /** @type {(Item | null)[]} */
    const [layer, selected] = history.state?.slice(0, 2).map(itemAt) ?? (isInside ? [named, null] : [named && Explorer.around(named), named]);
    this.look = history.state?.[2] ?? this.lookFor(layer, selected);
    this.draw(layer);
    this.select(selected);
    this.showBox();
    const member = verb === "fusion" && named ? this.recording.memberOf(named) : undefined;
    if (member) {
      this.look ||= isVisited ? 0 : 1;
      this.draw(isVisited ? layer : this.layerOf(member));
      this.select(named);
      this.showBox();
      this.selectMember(member);
    } else if (verb && !named) {
      this.details.showCard(`There is no node ${id} here`, "The link may be to another file, to a tensor, or to a level that this file leaves out.", []);
    }
  }

  /** @param {Item} item */
  enter(item) {
    if (item.sheets.length > 0) {
      this.go(item, null);
    } else {
      this.reveal(item);
    }
  }

  /**
   * Selects an item: on this picture if it has a box to itself here, or else on that of its layer.
   * @param {Item} item
   */
  reveal(item) {
    const box = this.picture.boxOf(item);
    const shown = box ? this.picture.itemsOf(box) : [];
    const isHere = shown.length === 1 && shown[0].kind.ops === item.kind.ops;
    this.go(isHere ? this.layer : Explorer.around(item), item);
  }

  up() {
    if (this.layer) {
      this.go(Explorer.around(this.layer), this.layer.parent && this.layer);
    }
  }

  /**
   * The innermost layer that has a picture, and holds all of a region.
   * @param {Member} member
   */
  layerOf({ places }) {
    let layer = Explorer.around(this.recording.nearest(places[0]));
    while (layer && !Recording.holds(layer, places[places.length - 1])) {
      layer = Explorer.around(layer);
    }
    return layer;
  }

  /**
   * Goes to the region that has the op at this place.
   * @param {number} place
   */
  showMember(place) {
    const member = /** @type {Member} */ (this.recording.members.get(place));
    if (this.look === 0 || (this.picture.phases ?? "forward") !== "forward") {
      this.setLook(1);
    }
    this.go(this.layerOf(member), this.recording.nearest(member.places[0]));
    this.selectMember(member);
  }

  /** @param {Member} member */
  selectMember(member) {
    const boxes = member.places.flatMap((place) => this.picture.boxOf(this.recording.nearest(place)) ?? []);
    this.picture.select(boxes.map((box) => box.parentElement?.closest(".fusion, [data-box]")).flatMap((frame, i) => (frame?.matches(".fusion") ? frame : boxes[i])));
    this.details.showMember(member);
    if (this.hasAddress && this.selected && this.recording.memberOf(this.selected) === member) {
      history.replaceState(history.state, "", `#fusion-${this.selected.id}`);
    }
  }

  /** @param {number} look */
  setLook(look) {
    this.look = look;
    this.draw(this.layer);
    this.select(this.selected && this.picture.leavesOut(this.selected) ? this.selected.parent : this.selected);
    this.showBox();
  }

  /** @param {SVGGElement} box */
  selectBox(box) {
    const items = this.picture.itemsOf(box);
    const isCard = box.classList.contains("card") || items.length === 0;
    const drawn = isCard || !box.classList.contains("op") ? [] : this.picture.drawnOf(items[0]);
    const isPartOfLayer = drawn.length === 1 && items[0].kind.ops > 1;
    this.select(isCard ? null : isPartOfLayer ? drawn[0] : items[0]);
    this.picture.select([(this.box = box)]);
    if (isCard) {
      const [title = "", ...texts] = [...box.querySelectorAll(":scope > text")].map((text) => text.textContent);
      const copies = box.dataset.copies && items.length > 0 ? ` · in each of ${box.dataset.copies} copies` : "";
      const meaning = `${texts.join(" · ")}${copies}\n${box.querySelector(":scope > title")?.textContent ?? ""}`;
      const inside = this.picture.itemsIn(box);
      if (inside.length === 0 && !this.layer?.parent?.parent && box.matches(".input, .output, .card")) {
        this.details.showTerminal(title, meaning);
      } else {
        this.details.showCard(title, meaning, inside);
      }
    }
  }

  /** Goes into the selected box. What is on a card is drawn in full on the picture of its layer. */
  open() {
    const item = this.selected ?? (this.box && this.picture.itemsOf(this.box).at(0));
    if (item) {
      this[this.selected ? "enter" : "reveal"](item);
    }
  }

  /**
   * An op's first kernel is the one that it is drawn in.
   * @param {SVGGElement} frame
   */
  kernelIn(frame) {
    const items = [...this.picture.boxes.keys()].filter((each) => frame.contains(each)).flatMap((each) => this.picture.itemsOf(each).slice(0, 1));
    const ops = items.flatMap((item) => Array.from({ length: item.kind.size }, (_, offset) => this.recording.nearest(item.place + offset)));
    return ops.map((op) => op.kind.sections?.[0].notes[0].kernel).find((kernel) => kernel !== undefined);
  }

  /**
   * @param {Element} target
   * @param {boolean} isDouble
   */
  tap(target, isDouble) {
    const box = /** @type {SVGGElement | null} */ (target.closest("g[data-box]"));
    const inside = [...this.picture.boxes].filter(([each]) => box?.matches(".fusion") && box.contains(each));
    const places = inside.flatMap(([each]) => this.picture.itemsOf(each)).map((item) => item.place + item.kind.size - 1);
    // The copies of a folded layer may be in different fusions, and the chip names one.
    const chip = box?.querySelector(":scope > text")?.textContent ?? "";
    const members = places.flatMap((place) => this.recording.members.get(place) ?? []);
    const member = members.find(({ series }) => chip.startsWith(series.label)) ?? members.at(0);
    const kernel = box?.matches(".kernel") ? this.kernelIn(box) : undefined;
    if (box && kernel !== undefined) {
      this.picture.select([box]);
      this.details.showKernel(kernel);
    } else if (member) {
      this.select(this.recording.nearest(member.places[0]));
      this.selectMember(member);
    } else if (!box || (box.matches(".layer") && !this.picture.boxes.has(box) && box.parentElement?.matches("svg"))) {
      this.select(null);
    } else if (isDouble && box === this.box) {
      this.open();
    } else {
      this.selectBox(box);
    }
  }
}
