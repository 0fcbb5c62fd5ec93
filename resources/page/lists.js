// The three lists beside the picture: layers, regions, and what was found.
/* exported Lists */

class Lists {
  /** @type {Set<Item>} */
  unfolded = new Set();
  /** @type {Item[]} */
  found = [];

  /** @param {Explorer} explorer */
  constructor(explorer) {
    this.explorer = explorer;
    const { data, pass } = explorer.recording;
    // A wrapper around one large layer says little.
    for (let layer = pass.children.at(0); layer; layer = layer.children.find((each) => each.kind.size > 0.9 * pass.kind.size)) {
      this.unfolded.add(layer);
    }
    for (const name of ["layers", "series", "found"]) {
      byId(`${name}-tab`).addEventListener("click", () => this.turnTo(name));
    }
    const count = data.series.reduce((sum, series) => sum + series.count, 0);
    byId("series-tab").textContent = `${data.regionsTitle} (${count.toLocaleString("en")})`;
    listSome(byId("series"), data.series, (series) => this.seriesRow(series));
    if (count === 0) {
      byId("series").append(make("p", "muted", "None were found."));
    }
    this.turnTo("layers");
  }

  /** @param {string} chosen */
  turnTo(chosen) {
    for (const name of ["layers", "series", "found"]) {
      byId(name).hidden = name !== chosen;
      byId(`${name}-tab`).setAttribute("aria-pressed", String(name === chosen));
    }
  }

  /** @param {Series} series */
  seriesRow(series) {
    const show = () => this.explorer.showMember(series.members[0][1][0]);
    const name = button("name", show, make("b", series.state, series.label), make("span", "muted", ` ${series.where}`));
    name.title = series.where;
    const row = make("div", "row", name, make("span", "muted", series.note || series.state));
    const [, code] = series.advice;
    return code ? make("div", "", row, make("code", "hint", code)) : row;
  }

  /**
   * Lists the layers, with the way to `current` unfolded.
   * @param {Item | null} current
   */
  showLayers(current) {
    for (let around = current?.parent; around; around = around.parent) {
      this.unfolded.add(around);
    }
    const hadFocus = byId("layers").contains(document.activeElement);
    const layer = current?.kind.op ? current.parent : current;
    byId("layers").replaceChildren(this.branch(this.explorer.recording.pass, 0, layer));
    const name = /** @type {HTMLElement | null} */ (byId("layers").querySelector(".current .name"));
    const room = byId("lists").getBoundingClientRect();
    const top = name?.getBoundingClientRect().top ?? room.top;
    if (!byId("layers").hidden && (top < room.top || top > room.bottom - 20)) {
      byId("lists").scrollTop += top - room.top - room.height / 2;
    }
    if (hadFocus) {
      name?.focus({ preventScroll: true });
    }
  }

  /**
   * @param {Item} parent
   * @param {number} depth
   * @param {Item | null} current
   * @returns {HTMLElement}
   */
  branch(parent, depth, current) {
    const measure = this.explorer.measure ?? "time";
    const whole = costOf([this.explorer.recording.pass], measure) || 1;
    const layers = parent.children.filter((child) => !child.kind.op);
    const rowOf = (/** @type {Item} */ item) => {
      const refresh = () => {
        const isOpen = this.unfolded.has(item);
        twist.textContent = isOpen ? "▾" : "▸";
        twist.setAttribute("aria-expanded", String(isOpen));
        inside.replaceChildren(isOpen ? this.branch(item, depth + 1, current) : "");
      };
      const twist = button("twist", () => {
        this.unfolded[this.unfolded.has(item) ? "delete" : "add"](item);
        refresh();
      });
      twist.setAttribute("aria-label", `The layers in ${titleOf(item)}`);
      twist.style.visibility = item.children.some((child) => !child.kind.op) ? "" : "hidden";
      const type = make("span", "muted", item.path ? ` ${item.kind.type}` : "");
      const name = button("name", () => this.explorer.enter(item), titleOf(item), type);
      const cost = make("span", "cost", costText([item], measure));
      cost.style.setProperty("--share", `${(100 * costOf([item], measure)) / whole}%`);
      const row = make("div", item === current ? "row current" : "row", twist, name, cost);
      row.style.paddingLeft = `${8 + 12 * depth}px`;
      const inside = make("div", "");
      refresh();
      return make("div", "", row, inside);
    };
    const needed = layers.findIndex((layer) => current && Recording.holds(layer, current.place));
    return listSome(make("div", ""), layers, rowOf, Math.max(needed + 1, 200));
  }

  /** @param {string} query */
  showFound(query) {
    const isEmpty = query.trim() === "";
    this.found = this.explorer.recording.find(query);
    byId("found-tab").hidden = isEmpty;
    byId("found-tab").textContent = `Found (${this.found.length.toLocaleString("en")})`;
    byId("found").replaceChildren(this.found.length > 0 ? "" : make("p", "muted", "Nothing in this file fits."));
    listSome(byId("found"), this.found, (item) => {
      const beside = make("span", "muted", ` ${item.kind.op ? item.path : item.kind.type}`);
      return make("div", "row", button("name", () => this.explorer.reveal(item), titleOf(item, true), beside));
    });
    this.turnTo(isEmpty ? "layers" : "found");
  }
}
