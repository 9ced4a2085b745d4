// The search box and the list under it. The list is one stop for Tab, and the arrow keys move in it.

const ROWS_AT_ONCE = 200;

class SideList {
  constructor(plan, search, { choose, onquery }) {
    Object.assign(this, { plan, search, choose, onquery });
    this.choice = {};
    this.box = html("input", {
      type: "search", "aria-label": "Search", placeholder: "Search any name, op, shape or line",
      oninput: () => this.queryChanged(), onkeydown: (event) => this.boxKey(event),
    });
    this.addsRepeats = html("input", { type: "checkbox", onchange: () => this.show() });
    this.sorting = html("label", {}, this.addsRepeats, "Add up repeats");
    this.tally = html("span", { class: "tally soft", "aria-live": "polite" });
    this.list = html("div", { class: "list", tabindex: -1, onkeydown: (event) => this.listKey(event), onfocusin: (event) => this.moveStop(event.target) });
    this.tabs = this.makeTabs();
    this.tab = this.tabs.size ? "differences" : "kernels";
    this.element = html("aside", { class: "side" }, this.box, html("nav", {}, [...this.tabs.values()], this.sorting, this.tally), this.list);
  }

  makeTabs() {
    const { diff } = this.plan;
    if (!diff?.differences.length) return new Map();
    const labels = { differences: count(diff.differences.length, diff.noun), kernels: "Kernels" };
    return new Map(Object.entries(labels).map(([name, label]) => [name, html("button", { onclick: () => this.showTab(name) }, label)]));
  }

  get query() {
    return this.box.value.trim();
  }

  showTab(name) {
    this.tab = name;
    this.box.value = "";
    this.queryChanged();
  }

  queryChanged() {
    this.show();
    this.onquery();
  }

  currentRows() {
    if (this.query) return foundRows(this.plan, this.search.matches(this.query));
    return this.tab === "kernels" ? kernelRows(this.plan, this.addsRepeats.checked) : differenceRows(this.plan);
  }

  show() {
    const rows = this.currentRows();
    const mostAmount = greatest(rows, (row) => row.amount)?.amount;
    this.shown = new Map(); // rows, by their elements
    const render = (row) => {
      const element = fill(rowElement(row, mostAmount), { onclick: () => this.choose(row.choice), "aria-current": row.holds(this.choice) }, []);
      this.shown.set(element, row);
      return element;
    };
    refill(this.list, rows.length ? paged(html("div"), rows, ROWS_AT_ONCE, render) : html("p", {}, this.query ? "Nothing matches." : "No kernels."));
    this.list.querySelector(".more")?.setAttribute("tabindex", -1);
    this.list.scrollTop = 0;
    this.moveStop(this.list.querySelector("[aria-current]") ?? this.list.querySelector(".row"));
    for (const [name, tab] of this.tabs) tab.setAttribute("aria-pressed", !this.query && name === this.tab);
    this.sorting.hidden = Boolean(this.query) || this.tab !== "kernels" || this.plan.alike.size === this.plan.groups.length;
    this.tally.textContent = this.query && rows.length ? `${whole(rows.length)} found` : "";
  }

  mark(choice) {
    this.choice = choice;
    for (const [element, row] of this.shown) {
      if (row.holds(choice)) element.setAttribute("aria-current", true);
      else element.removeAttribute("aria-current");
    }
    const current = this.list.querySelector("[aria-current]");
    if (!current) return;
    this.moveStop(current);
    // Not scrollIntoView, which would also move a narrow page away from where its reader is.
    const [row, frame] = [current.getBoundingClientRect(), this.list.getBoundingClientRect()];
    this.list.scrollTop += Math.min(row.top - frame.top, Math.max(row.bottom - frame.bottom, 0));
  }

  moveStop(element) {
    if (!element || element === this.list) return;
    this.list.querySelector("[tabindex='0']")?.setAttribute("tabindex", -1);
    element.tabIndex = 0;
  }

  boxKey(event) {
    const first = this.list.querySelector(".row");
    if (event.key === "Enter" && this.query && !event.isComposing) first?.click();
    if (event.key !== "ArrowDown") return;
    event.preventDefault();
    first?.focus();
  }

  listKey(event) {
    const stops = [this.box, ...this.list.querySelectorAll("button")];
    const at = stops.indexOf(event.target);
    const next = { ArrowDown: at + 1, ArrowUp: at - 1, Home: 1, End: stops.length - 1 }[event.key];
    if (next === undefined) return;
    event.preventDefault();
    stops[next]?.focus();
  }
}
