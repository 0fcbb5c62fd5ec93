// The data as a tree of items, and what is asked of it.
/* exported Recording, titleOf, costOf, costText */

class Recording {
  /** @param {Data} data */
  constructor(data) {
    this.data = data;
    /** @type {Map<number, Item>} */
    this.items = new Map();
    /** @type {Item[]} */
    const around = [];
    const insides = new Map(data.insides);
    for (const [place, id, index, time, call] of data.items.sort((a, b) => a[0] - b[0])) {
      while (around.length > 0 && !Recording.holds(around[around.length - 1], place)) {
        around.pop();
      }
      const parent = around.at(-1) ?? null;
      const kind = data.kinds[index];
      const path = kind.path ?? (parent?.path ?? "") + (kind.suffix ?? "");
      const item = { place, id, kind, time, call, path, parent, children: [], sheets: insides.get(place) ?? [] };
      this.items.set(place, item);
      parent?.children.push(item);
      around.push(item);
    }
    this.pass = around[0];

    /** @type {Map<number, Member>} By the place of each op. */
    this.members = new Map();
    for (const series of data.series) {
      for (const [story, places] of series.members) {
        const member = { series, story: data.stories[story], places };
        places.forEach((place) => this.members.set(place, member));
      }
    }
  }

  /**
   * @param {Item} item
   * @param {number} place
   */
  static holds(item, place) {
    return place >= item.place && place < item.place + item.kind.size;
  }

  /**
   * The item there or, if the file leaves that out, the innermost around it.
   * @param {number} place
   */
  nearest(place) {
    let item = this.items.get(place) ?? this.pass;
    for (let next; (next = item.children.find((child) => Recording.holds(child, place))); ) {
      item = next;
    }
    return item;
  }

  /**
   * The layer that a region is named after, as by namingLayerOf in graph/api/catalogue.cpp.
   * @param {number[]} places Those of its ops.
   */
  namingLayerOf(places) {
    const layers = places.map((place) => this.nearest(place)).map((item) => (item.kind.op ? (item.parent ?? item) : item));
    let home = layers[0];
    while (home.parent && !Recording.holds(home, places[places.length - 1])) {
      home = home.parent;
    }
    return layers.find((layer) => layer !== home) ?? home;
  }

  /**
   * The region that has an op, or the only op of a layer.
   * @param {Item} item
   */
  memberOf({ place, kind }) {
    return kind.ops === 1 ? this.members.get(place + kind.size - 1) : undefined;
  }

  /** @param {number} id */
  withId(id) {
    return [...this.items.values()].find((item) => item.id === id) ?? null;
  }

  /**
   * A shape with named axes, such as [batch=2, 8], is also batch×8 and 2×8.
   * @param {string} type
   */
  static spellingsOf(type) {
    return [type, ...[/=\d+/g, /[^\s[=,]+=/g].map((part) => type.replace(part, "").replaceAll(", ", "×"))];
  }

  /**
   * A layer that fits stands for the only op in it. Lines of code and operands name much else, so they count only if nothing else fits.
   * @param {string} query
   * @returns {Item[]}
   */
  find(query, isWide = false) {
    const plain = (/** @type {string} */ text) => text.toLowerCase().replaceAll("×", "x");
    const wanted = plain(query.trim());
    const fits = (/** @type {string} */ text) => plain(text).includes(wanted);
    // A shape as torch prints it is a whole one.
    const shape = /^(?:torch\.size)?[([]+([\d, ]+)[)\]]+$/.exec(wanted)?.[1].match(/\d+/g)?.join("x");
    const fitsShape = (/** @type {string} */ text) => (shape ? plain(text).split(/[ [\]]/).includes(shape) : fits(text));
    const counts = (/** @type {string} */ name) => ["result", "weight"].includes(name) || (isWide && shape !== undefined);
    const sites = this.data.sites.map(({ where, lines, line, first }) => fits(isWide ? (lines[line - first] ?? "") : where));
    const kinds = new Set(
      this.data.kinds.filter(
        ({ type, site, facts, tensors }) =>
          fits(type) ||
          (site !== undefined && sites[site]) ||
          tensors?.some(fits) ||
          facts.some(([name, value]) => counts(name) && Recording.spellingsOf(value).some(fitsShape)),
      ),
    );
    const fitsItself = (/** @type {Item} */ { kind, path }) =>
      kinds.has(kind) || (kind.op ? kind.tensors?.some((name) => plain(`${path}.${name}`).endsWith(wanted)) : fits(path));
    // A fusion that fits is found as its first op, unless one of its ops fits.
    const beginsFusion = (/** @type {Item} */ { place }) => {
      const member = this.members.get(place);
      return member?.places[0] === place && fits(member.series.label) && !member.places.some((each) => fitsItself(this.nearest(each)));
    };
    /** @type {Item[]} */
    const found = [];
    for (const item of wanted ? this.items.values() : []) {
      const isCovered = item.parent === found.at(-1) && item.parent?.kind.ops === 1;
      if (item.parent && !isCovered && (fitsItself(item) || beginsFusion(item))) {
        found.push(item);
      }
    }
    return found.length > 0 || isWide ? found : this.find(query, true);
  }
}

/**
 * A layer's path as seen from the layer around it, or the whole path.
 * @param {Item} item
 */
function titleOf(item, whole = false) {
  const own = item.kind.suffix?.replace(/^\./, "") ?? item.path;
  // A bare index says little, so it keeps the name before it.
  const name = whole ? item.path : /^\d+$/.test(own) ? item.path.replace(/^.*\.(?=[^.\d][^.]*(\.\d+)+$)/, "") : own;
  return item.kind.op ?? (name || item.kind.type) + (item.call > 0 ? ` #${item.call}` : "");
}

/**
 * @param {Item[]} items
 * @param {Measure} measure
 */
function costOf(items, measure) {
  return items.reduce((sum, item) => sum + (measure === "time" ? item.time : item.kind[measure]), 0);
}

/**
 * @param {Item[]} items
 * @param {Measure} measure
 */
function costText(items, measure) {
  const amount = costOf(items, measure);
  const isPartly = measure === "flops" && items.some((item) => item.kind.unknown > 0);
  return isPartly && amount === 0 ? "unknown" : (isPartly ? "over " : "") + scaled(amount, measure);
}
