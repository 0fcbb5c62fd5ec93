// The data that graph/export/html.cpp puts into the page.
//
// Layers and ops are *items*. Their *places* number them so that all inside a layer follow it, and place 0 is the
// whole pass. A picture names its items by their offsets from the layer that it shows, so identical layers share one.

/** As in graph/export/notes.h. A note may lead to an item or a kernel, or be one of the codes. */
interface Section {
  title: string;
  notes: { name: string; text: string; place?: number; kernel?: number; code?: number }[];
}

/** All that identical items have in common. */
interface Kind {
  /** A layer's class, or an op's full name. */
  type: string;
  /** An op's short name. */
  op?: string;
  /** An op of a training step that is not in its forward pass. */
  isLater?: true;
  /** A layer has its path, or what that adds to the path of the layer around it. */
  path?: string;
  suffix?: string;
  facts: [name: string, value: string][];
  /** The names of the inputs and the model's tensors that an op reads, and of the outputs that it makes. */
  tensors?: string[];
  site?: number;
  sections?: Section[];
  /** How many places it takes, with all inside it. */
  size: number;
  ops: number;
  flops: number;
  /** How many of its ops have no formula for FLOPs. */
  unknown: number;
  bytes: number;
  params: number;
}

interface Site {
  where: string;
  line: number;
  /** The number of the first of the lines, of which there may be none. */
  first: number;
  lines: string[];
}

interface Sheet {
  svg: string;
  /** Of a training step, the part that it draws. */
  phases?: "forward" | "backward" | "both";
  /** By the `data-box` of an element, the items that it stands for. */
  homes: [box: number, offsets: number[]][];
}

/** Regions that a person counts as one. */
interface Series {
  label: string;
  note: string;
  state: "proposed" | "fused" | "blocked";
  where: string;
  /** What to write in the place of the first member, if anything. */
  advice: [lines: string, code: string, usage: string] | [];
  /** It is more than the members if some did not fit the file. */
  count: number;
  members: [story: number, places: number[]][];
  /** Of the first member. */
  drawings: [caption: string, svg: string][];
}

interface Data {
  title: string;
  caption: string;
  font: string;
  theme: string;
  colourBy: string;
  /** The titles of the ways to draw everything. */
  looks: string[];
  firstLook: number;
  /** By look, the sheet of the first picture. */
  first: number[];
  times: string;
  /** With the place of the item that each is about, or 0. */
  warnings: [text: string, place: number][];
  regionsTitle: string;
  series: Series[];
  stories: string[];
  report: Section[];
  /** One for each call of one. */
  kernels: { name: string; sections: Section[] }[];
  codes: string[];
  /** Of a training step: for each run of ops, the one at which most is alive, and those bytes by their use. */
  memory: [place: number, bytes: number[]][];
  /** Level by level. The id is that of the JSON export. */
  items: [place: number, id: number | null, kind: number, nanoseconds: number, call: number][];
  insides: [place: number, sheetsByLook: (number | null)[]][];
  kinds: Kind[];
  sites: Site[];
  sheets: Sheet[];
  /** What `var(--c0)`, `var(--c1)`… stand for in the sheets. */
  palette: [light: string, dark: string][];
}

// What the script makes of that.

interface Item {
  place: number;
  id: number | null;
  kind: Kind;
  time: number;
  call: number;
  /** For an op, that of its layer. */
  path: string;
  parent: Item | null;
  children: Item[];
  /** By look. There are none if it has no picture of its own. */
  sheets: (number | null)[];
}

interface Member {
  series: Series;
  story: string;
  places: number[];
}

type Measure = "time" | "flops" | "bytes";
