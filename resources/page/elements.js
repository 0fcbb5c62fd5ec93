// Makes elements, and writes numbers as the rest of fusescope does. Text always goes in as text.
/* exported byId, make, withSvg, button, link, listSome, plural, scaled */

/** @param {string} id */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @param {string} tag
 * @param {string} classes
 * @param {(Node | string)[]} children
 */
function make(tag, classes, ...children) {
  const element = document.createElement(tag);
  element.className = classes;
  element.append(...children);
  return element;
}

/**
 * @param {HTMLElement} element
 * @param {string} svg From graph/export/svg.cpp, which has escaped its text.
 */
function withSvg(element, svg) {
  element.innerHTML = svg;
  element.querySelectorAll("text").forEach((text) => text.setAttribute("lengthAdjust", "spacingAndGlyphs"));
  return element;
}

/**
 * @param {string} classes
 * @param {() => void} act
 * @param {(Node | string)[]} children
 */
function button(classes, act, ...children) {
  const element = make("button", classes, ...children);
  element.addEventListener("click", act);
  return element;
}

/**
 * @param {string} text
 * @param {() => void} act
 */
function link(text, act) {
  return button("link", act, text);
}

/**
 * Adds the first rows of a list, and a link for more.
 * @template T
 * @param {HTMLElement} parent
 * @param {T[]} entries
 * @param {(entry: T) => HTMLElement} rowOf
 */
function listSome(parent, entries, rowOf, most = 200) {
  parent.append(...entries.slice(0, most).map(rowOf));
  if (entries.length > most) {
    const showMore = () => {
      more.remove();
      listSome(parent, entries.slice(most), rowOf);
    };
    const more = make("p", "", link(`and ${(entries.length - most).toLocaleString("en")} more`, showMore));
    parent.append(more);
  }
  return parent;
}

/**
 * @param {number} count
 * @param {string} noun
 */
function plural(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

/**
 * @param {number} amount
 * @param {Measure | "params"} measure
 */
function scaled(amount, measure) {
  const units =
    measure === "time" ? [" ns", " µs", " ms", " s"]
    : measure === "bytes" ? [" B", " kB", " MB", " GB", " TB"]
    : ["", "K", "M", "G", "T", "P"];
  let unit = 0;
  for (; amount >= 999.5 && unit + 1 < units.length; unit++) {
    amount /= 1000;
  }
  return (amount >= 999.5 ? Math.round(amount) : Number(amount.toPrecision(3))) + units[unit];
}
