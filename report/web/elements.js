// Makes elements and formats figures. A string child is always text, never markup.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== false && value !== undefined) node.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child || child === 0) node.append(child);
  return node;
}

const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const refill = (node, ...children) => (node.replaceChildren(), fill(node, {}, children));

const figure = (value) => value.toLocaleString("en", { maximumSignificantDigits: 3 });
const count = (value, noun) => `${value.toLocaleString("en")} ${noun}${value === 1 ? "" : "s"}`;
const percent = (share) => (share === null ? "–" : `${(100 * share).toFixed(share < 0.1 ? 1 : 0)}%`);
const total = (items, amount) => items.reduce((sum, item) => sum + amount(item), 0);

function scaled(value, units) {
  const power = Math.min(Math.max(Math.floor(Math.log10(Math.abs(value)) / 3), 0), units.length - 1);
  return `${figure(value / 1000 ** power)} ${units[power]}`;
}
const time = (us) => scaled(us, ["µs", "ms", "s"]);
const change = (us) => (us > 0 ? "+" : "−") + time(Math.abs(us));
const bytes = (size) => scaled(size, ["B", "kB", "MB", "GB", "TB"]);

// The end of a name says most, but a fused GE op's starts with its main part.
const shortened = (text, most) => (text.length > most ? `${text.slice(0, most >> 2)}…${text.slice(1 + (most >> 2) - most)}` : text);
const opName = (op) => op.match(/^(?:aten|prims)\.([^.]+)/)?.[1].replace("convert_element_type", "cast") ?? op.replace(/^hlo\./, "");
const withoutFolders = (path) => path.split(/[/\\]/).at(-1);

const stat = (value, label) => html("div", { class: "stat" }, html("b", {}, value), html("span", {}, label));
const bar = (share, kind = "") => html("div", { class: `bar ${kind}` }, html("i", { style: `width:${100 * Math.min(share, 1)}%` }));

function table(header, rows) {
  const line = (tag, cells) => html("tr", {}, cells.map((cell) => html(tag, {}, cell)));
  return html("table", {}, header && line("th", header), rows.map((cells) => line("td", cells)));
}

function warningList(warnings) {
  const items = html("ul", {}, warnings.map((warning) => html("li", {}, warning)));
  return warnings.length ? html("details", { class: "warnings" }, html("summary", {}, count(warnings.length, "warning")), items) : null;
}
