// A field for each size that a graph leaves open.

const SIZE_OR_RANGE = /^(\d{1,15})(?:\s*(?:\.\.\.?|…|[-–:]|to)\s*(\d{1,15}))?$/;

class Sizes {
  constructor(onchange) {
    this.fields = new Map();
    this.labels = html("span", { class: "fields" });
    this.newName = html("input", { "aria-label": "Name of another size", placeholder: "Another size's name", hidden: "", onchange: () => this.addNamed() });
    this.element = form({ class: "sizes", "aria-label": "Sizes", hidden: "" }, onchange,
      html("b", {}, "Sizes"), this.labels, this.newName, html("button", {}, "Plan"));
    this.onchange = onchange;
  }

  // A symbol has its name, and the size that is assumed for it, if any. `given` has texts by name.
  reset(symbols = [], given = {}) {
    const texts = new Map(Object.entries(given));
    this.fields.clear();
    refill(this.labels);
    this.element.hidden = true;
    this.newName.hidden = !symbols.some(([name]) => name.endsWith(":rank")); // its axes then need sizes too
    for (const [name, assumed] of symbols) this.add(name, { assumed, isNeeded: assumed === null });
    for (const [name, text] of texts) this.add(name).value = text;
  }

  add(name, { assumed = null, isNeeded = false } = {}) {
    if (this.fields.has(name)) return this.fields.get(name);
    const hint = assumed === null ? (isNeeded ? "8 or 1..64" : "assumed") : String(assumed);
    const field = html("input", { placeholder: hint, "aria-required": isNeeded, autocomplete: "off", onchange: () => this.missing.length || this.onchange() });
    this.fields.set(name, field);
    this.labels.append(html("label", {}, html("span", {}, name), field));
    this.element.hidden = false;
    return field;
  }

  addNamed() {
    const name = this.newName.value.trim();
    this.newName.value = "";
    if (name) this.add(name).focus();
  }

  // For the sizes that the reader had to guess, such as a loop's trips.
  addGuessed(names) {
    for (const name of names) {
      if (name.endsWith(":AXIS")) this.newName.hidden = this.element.hidden = false; // it stands for several
      else this.add(name);
    }
  }

  get texts() {
    return Object.fromEntries([...this.fields].map(([name, field]) => [name, field.value.trim()]).filter(([, text]) => text));
  }

  get missing() {
    return [...this.fields].filter(([, field]) => field.hasAttribute("aria-required") && !field.value.trim()).map(([name]) => name);
  }

  // As the service takes them.
  get dims() {
    return Object.fromEntries(Object.entries(this.texts).map(([name, text]) => {
      const [, least, most] = text.match(SIZE_OR_RANGE) ?? [];
      if (!least) throw new Refusal(`the size “${name}” takes a whole number such as 8, or a range such as 1..64, not “${text}”`);
      return [name, most ? [Number(least), Number(most)] : Number(least)];
    }));
  }
}
