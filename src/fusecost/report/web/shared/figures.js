// Puts figures and names into words.

const figure = (value) => value.toLocaleString("en", { maximumSignificantDigits: 3 });
const whole = (value) => value.toLocaleString("en");
const count = (value, noun) => `${whole(value)} ${noun}${value === 1 ? "" : "s"}`;
const percent = (share) => (share === null ? "–" : `${(100 * share).toFixed(share < 0.1 ? 1 : 0)}%`);
const shareOf = (part, all) => (part < all / 1000 ? "under 0.1%" : percent(part / all || 0));
const total = (items, amount) => items.reduce((sum, item) => sum + amount(item), 0);
const greatest = (items, amount) => items.reduce((best, item) => (amount(item) > amount(best) ? item : best), items[0]);

function scaled(value, units) {
  const power = Math.min(Math.max(Math.floor(Math.log10(Math.abs(value)) / 3), 0), units.length - 1);
  return `${figure(value / 1000 ** power)} ${units[power]}`;
}
const time = (us) => scaled(us, ["µs", "ms", "s"]);
const bytes = (size) => scaled(size, ["B", "kB", "MB", "GB", "TB"]);

// The end of a name says most, but a fused GE op's starts with its main part.
const shortened = (text, most) => (text.length > most ? `${text.slice(0, most >> 2)}…${text.slice(1 + (most >> 2) - most)}` : text);
const opName = (op) => op.match(/^(?:aten|prims)\.([^.]+)/)?.[1].replace("convert_element_type", "cast") ?? op.replace(/^hlo\./, "");
const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);
const withoutFolders = (path) => path.split(/[/\\]/).at(-1);
