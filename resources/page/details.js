// Describes what is selected.
/* exported Details */

class Details {
  element = byId("details");

  /** @param {Explorer} explorer */
  constructor(explorer) {
    this.explorer = explorer;
    this.recording = explorer.recording;
  }

  /** @param {(Node | string)[]} parts */
  fill(...parts) {
    this.element.replaceChildren(...parts);
    this.element.scrollTop = 0;
  }

  /**
   * @param {string} heading
   * @param {[string, Node | string][]} rows
   */
  static table(heading, rows) {
    const cells = rows.flatMap(([name, value]) => [make("dt", "", name), make("dd", "", value)]);
    return rows.length > 0 ? [make("h3", "", heading), make("dl", "", ...cells)] : [];
  }

  /** @param {Section[]} sections */
  sections(sections) {
    const { recording, explorer } = this;
    const valueOf = (/** @type {Section["notes"][0]} */ { text, place, kernel }) => {
      const [first, ...rest] = text.split("\n");
      const head =
        kernel !== undefined ? link(first, () => this.showKernel(kernel))
        : place !== undefined ? link(first, () => explorer.reveal(recording.nearest(place)))
        : first;
      return make("div", "", head, ...rest.map((line) => make("div", "muted", line)));
    };
    return sections.flatMap(({ title, notes }) =>
      notes[0].code === undefined
        ? Details.table(title, notes.map((note) => [note.name, valueOf(note)]))
        : [make("h3", "", title), make("pre", "code", recording.data.codes[notes[0].code])],
    );
  }

  /** @param {number} index */
  showKernel(index) {
    const { name, sections } = this.recording.data.kernels[index];
    this.fill(make("h2", "", name), ...this.sections(sections));
  }

  /** Bars of what is alive as a training step runs, stacked by its use. */
  memoryChart() {
    const uses = ["parameters", "optimizer state", "gradients", "saved activations", "temporaries"];
    const bars = this.recording.data.memory;
    const sum = (/** @type {number[]} */ bytes) => bytes.reduce((a, b) => a + b, 0);
    const most = Math.max(...bars.map(([, bytes]) => sum(bytes)), 1);
    const columns = bars.map(([place, bytes]) => {
      const parts = bytes.map((amount, use) => {
        const part = make("span", `use${use}`);
        part.style.height = `${(100 * amount) / most}%`;
        return part;
      });
      const column = make("div", "", ...parts);
      column.title = scaled(sum(bytes), "bytes");
      column.addEventListener("click", () => this.explorer.reveal(this.recording.nearest(place)));
      return column;
    });
    const key = uses.flatMap((name, use) => (bars.some(([, bytes]) => bytes[use] > 0) ? [make("span", "", make("i", `use${use}`), name)] : []));
    return bars.length > 0 ? [make("h3", "", "Memory over the step"), make("div", "chart", ...columns), make("p", "key muted", ...key)] : [];
  }

  /**
   * @param {string} heading
   * @param {Item[]} items
   * @param {boolean} hasBox Then only the direction that is drawn counts.
   */
  costs(heading, items, hasBox = true) {
    const { picture } = this.explorer;
    const counted = hasBox ? items.flatMap((item) => picture.drawnOf(item)) : items;
    const isLayer = (/** @type {Item} */ item) => !item.kind.op;
    const ways = !picture.phases || !items.some(isLayer) ? "" : counted.some(isLayer) ? ", both ways" : `, ${picture.phases}`;
    const share = (100 * costOf(counted, "time")) / (this.recording.pass.time || 1);
    /** @type {[string, string][]} */
    const rows = [
      ["time", `${costText(counted, "time")} · ${share.toFixed(1)}% · ${this.recording.data.times}`],
      ["FLOPs", costText(counted, "flops")],
      ["bytes moved", costText(counted, "bytes")],
    ];
    if (items.length === 1 && items[0].kind.params > 0) {
      rows.push([items[0].parent?.parent ? "parameters" : "parameters read", scaled(items[0].kind.params, "params")]);
    }
    return Details.table(heading + ways, rows);
  }

  /** @param {Item[]} items */
  links(items) {
    const rowOf = (/** @type {Item} */ item) =>
      make(
        "div",
        "",
        link(titleOf(item, true), () => this.explorer.enter(item)),
        make("span", "muted", ` ${item.kind.op ? item.path : item.kind.type} · ${costText(this.explorer.picture.drawnOf(item), "time")}`),
      );
    return listSome(make("div", ""), items, rowOf, 12);
  }

  /** @param {Item} op */
  source(op) {
    const site = op.kind.site === undefined ? null : this.recording.data.sites[op.kind.site];
    const lines = site?.lines.map((text, i) =>
      make("div", site.first + i === site.line ? "current" : "", make("span", "muted", `${site.first + i}  `), text),
    );
    return site ? [make("h3", "", "Source"), make("p", "", site.where), make("pre", "", ...(lines ?? []))] : [];
  }

  /**
   * @param {Item} item
   * @param {Item[]} others All that its box stands for.
   */
  showItem(item, others) {
    const { data } = this.recording;
    const op = item.kind.ops === 1 ? this.recording.nearest(item.place + item.kind.size - 1) : item;
    const member = this.recording.memberOf(item);
    const isPass = item === this.recording.pass;
    const what = item.kind.op ? `Op in ${item.path || "the model"}` : isPass ? "" : item.kind.type;
    const canEnter = item.sheets.length > 0 && item !== this.explorer.layer && !isPass;
    const hint = "Click a box for its details, and double-click a layer to go into it. Drag to move, and pinch or use Ctrl with the wheel to zoom.";
    this.fill(
      make("h2", "", isPass ? data.title : item.kind.op ? item.kind.type : titleOf(item, true)),
      make("p", "muted", [what, item.kind.op ? "" : plural(item.kind.ops, "op")].filter(Boolean).join(" · ")),
      isPass ? make("p", "muted", hint) : "",
      canEnter ? make("p", "", button("", () => this.explorer.enter(item), "Go inside")) : "",
      member ? make("p", "", link(`${member.series.label}: ${member.series.note || member.series.state}`, () => this.explorer.showMember(op.place))) : "",
      ...this.source(op),
      ...(isPass || !item.parent?.parent ? [...this.memoryChart(), ...this.sections(data.report)] : []),
      ...this.sections((op === item || op.kind.sections ? op : item).kind.sections ?? []),
      ...(others.length > 1 ? this.costs(`Cost of all ${others.length} in its box`, others) : []),
      ...this.costs(others.length > 1 ? "Cost of this one" : "Cost", [item], others.includes(item)),
      ...Details.table(op.kind.op ? op.kind.type : isPass ? "Tensors" : "Layer", op.kind.facts),
      ...(others.length > 1 ? [make("h3", "", `Its box stands for ${others.length}`), this.links(others)] : []),
    );
  }

  /**
   * @param {string} title
   * @param {string} meaning
   * @param {Item[]} items
   */
  showCard(title, meaning, items) {
    const inside = items.length > 0 ? [...this.costs(items.length > 1 ? "Cost of them all" : "Cost", items), make("h3", "", "Inside"), this.links(items)] : [];
    this.fill(make("h2", "", title), make("p", "muted", meaning), ...inside);
  }

  /**
   * For a box of an input or an output, or of several.
   * @param {string} title
   * @param {string} meaning
   */
  showTerminal(title, meaning) {
    this.showCard(title, meaning, []);
    this.element.append(...Details.table("The pass's tensors", this.recording.pass.kind.facts));
  }

  /** @param {Member} member */
  showMember({ series, story, places }) {
    const whereOf = (/** @type {number[]} */ ops) => {
      const { path, call } = this.recording.namingLayerOf(ops);
      return (path || "the model") + (call ? ` #${call}` : "");
    };
    const drawn = series.members[0][1];
    const drawings = series.drawings.flatMap(([caption, svg]) => [make("h3", "", caption), withSvg(make("div", ""), svg)]);
    const rowOf = (/** @type {Series["members"][0]} */ [, ops]) =>
      make("div", "", link(whereOf(ops), () => this.explorer.showMember(ops[0])));
    const missing = series.count - series.members.length;
    const [lines, code, usage] = series.advice;
    const advice = code
      ? [make("h3", "", "What to write"), make("p", "", lines ?? ""), make("pre", "edit", code), make("p", "muted", usage ?? "")]
      : [];
    this.fill(
      make("h2", series.state, series.label),
      make("p", "muted", `In ${whereOf(places)}`),
      make("p", "", story),
      ...advice,
      ...drawings,
      drawn !== places && drawings.length > 0 ? make("p", "muted", `Drawn with the shapes in ${whereOf(drawn)}.`) : "",
      make("h3", "", plural(series.count, "place")),
      listSome(make("div", ""), series.members, rowOf, 12),
      missing > 0 ? make("p", "muted", `${missing.toLocaleString("en")} of them did not fit this file.`) : "",
    );
  }
}
