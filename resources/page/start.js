// Reads the data, and connects the controls and keys.
/* exported start */

/** @param {Data} data */
function setUpLooks(data) {
  const colours = (/** @type {number} */ side) => data.palette.map((pair, i) => `--c${i}:${pair[side]}`).join(";");
  document.head.append(make("style", "", `:root{${colours(0)}} @media screen{:root.dark{${colours(1)}}}`));
  const isDark = data.theme ? data.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  document.documentElement.classList.toggle("dark", isDark);
  document.title = data.title;
  if (data.font) {
    byId("sheet").style.fontFamily = `${JSON.stringify(data.font)}, Helvetica, Arial, sans-serif`;
  }
}

/** @param {Explorer} explorer */
function showRemarks(explorer) {
  const { data } = explorer.recording;
  const linkTo = (/** @type {number} */ place) => link("Show where", () => explorer.reveal(explorer.recording.nearest(place)));
  const hasSource = data.sites.some((site) => site.lines.length > 0);
  byId("remarks").append(
    ...data.warnings.map(([text, place]) => make("div", "warning", text, ...(place > 0 ? [" ", linkTo(place)] : []))),
    data.caption ? make("div", "", data.caption) : "",
    hasSource
      ? "This file quotes the source code around each op. The option --no-source leaves that out."
      : "This file names source files and lines, and quotes none of their code.",
  );
}

/** @param {Explorer} explorer */
function connectChoices(explorer) {
  const { data } = explorer.recording;
  const look = /** @type {HTMLSelectElement} */ (byId("look"));
  look.append(...data.looks.map((title) => make("option", "", title)));
  look.selectedIndex = data.firstLook;
  look.hidden = data.looks.length < 2;
  look.addEventListener("change", () => explorer.setLook(look.selectedIndex));

  const colour = /** @type {HTMLSelectElement} */ (byId("colour"));
  const readColour = () => (explorer.measure = colour.selectedIndex > 0 ? /** @type {Measure} */ (colour.value) : null);
  colour.selectedIndex = Math.max([...colour.options].findIndex((option) => option.value === data.colourBy), 0);
  readColour();
  colour.addEventListener("change", () => {
    explorer.picture.colour(readColour());
    explorer.lists.showLayers(explorer.selected ?? explorer.layer);
  });

  const find = /** @type {HTMLInputElement} */ (byId("find"));
  find.addEventListener("input", () => explorer.lists.showFound(find.value));
  find.addEventListener("keydown", (event) => {
    const { found } = explorer.lists;
    if (event.key === "Enter" && found.length > 0) {
      const at = found.findIndex((item) => item === explorer.selected);
      explorer.reveal(found[(event.shiftKey ? Math.max(at, 0) + found.length - 1 : at + 1) % found.length]);
    } else if (event.key === "Escape") {
      byId("canvas").focus();
    }
  });
}

/** @param {Explorer} explorer */
function connectKeys(explorer) {
  const { viewport } = explorer;
  /** @type {(right: number, down: number) => (event: KeyboardEvent) => void} */
  const step = (right, down) => (event) => {
    const box = event.shiftKey ? null : explorer.picture.beside(explorer.box, right, down);
    if (box) {
      explorer.selectBox(box);
      explorer.showBox();
    } else if (event.shiftKey) {
      viewport.pan(-80 * right, -80 * down);
    }
  };
  /** @type {Record<string, () => void>} By the id of a button. */
  const actions = {
    "up": () => explorer.up(),
    "zoom-in": () => viewport.zoom(1.25),
    "zoom-out": () => viewport.zoom(0.8),
    "fit": () => viewport.fit(),
    "theme": () => document.documentElement.classList.toggle("dark"),
  };
  Object.entries(actions).forEach(([id, act]) => byId(id).addEventListener("click", act));
  /** @type {Record<string, ((event: KeyboardEvent) => void) | undefined>} */
  const keys = {
    "ArrowLeft": step(-1, 0),
    "ArrowRight": step(1, 0),
    "ArrowUp": step(0, -1),
    "ArrowDown": step(0, 1),
    "Enter": () => explorer.open(),
    "Escape": () => explorer.select(null),
    "/": () => byId("find").focus(),
    "Backspace": actions.up,
    "+": actions["zoom-in"],
    "=": actions["zoom-in"],
    "-": actions["zoom-out"],
    "f": actions.fit,
    "t": actions.theme,
  };
  document.addEventListener("keydown", (event) => {
    const target = /** @type {Element} */ (event.target);
    const owners = event.key === "Enter" ? "input, select, button" : /^(Arrow|Escape)/.test(event.key) ? "input, select" : "input";
    const isTheirs = target.matches(owners);
    const act = isTheirs || event.ctrlKey || event.metaKey || event.altKey ? undefined : keys[event.key];
    if (act) {
      event.preventDefault();
      act(event);
      if (event.key.startsWith("Arrow")) {
        byId("canvas").focus({ preventScroll: true });
      }
    }
  });
}

function start() {
  const data = /** @type {Data} */ (JSON.parse(byId("data").textContent));
  setUpLooks(data);
  const explorer = new Explorer(new Recording(data));
  showRemarks(explorer);
  connectChoices(explorer);
  connectKeys(explorer);
  window.addEventListener("popstate", () => explorer.followAddress());
  explorer.followAddress();
  // A frame in a notebook may get its size only after its script has run.
  let width = byId("canvas").clientWidth;
  new ResizeObserver(() => {
    if (width === 0) {
      explorer.viewport.fit(true);
    }
    width = byId("canvas").clientWidth;
  }).observe(byId("canvas"));
}
