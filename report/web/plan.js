// The page of a plan: its kernels as a list, its graph around the chosen one, and that one's details.

// Laying out more at once would take seconds, and nobody could read it.
const MAX_DRAWN_GROUPS = 70, MAX_DRAWN_OPS = 260, MAX_DRAWN_LINKS = 300, MAX_LISTED = 200, MAX_SLICES = 600;
const COMPILED = "as compiled"; // as a comparison with the compiler's own kernels is labelled

class PlanPage {
  constructor(view) {
    this.view = view;
    this.groups = view.groups.map((group, place) => ({ ...group, place, links: [], verdicts: [] }));
    this.linkGroups();
    this.alike = Map.groupBy(this.groups, (group) => group.likeness);
    this.drawn = new Set();
    this.zoom = 1;
    this.tab = view.comparison ? "differences" : "kernels";
    this.list = html("div", { class: "list" });
    this.tabs = html("nav");
    this.search = html("input", { type: "search", placeholder: "Search nodes, ops, kernels and lines", oninput: () => this.showList() });
    this.canvas = html("div", { class: "canvas", onpointermove: (event) => event.buttons && this.canvas.scrollBy(-event.movementX, -event.movementY) });
    this.extent = html("span");
    this.details = html("aside", { class: "details" });
    this.strip = html("div", { class: "strip" });
  }

  linkGroups() {
    const { groups, view } = this, home = new Map();
    for (const group of groups) for (const id of group.nodes) if (!home.has(id)) home.set(id, group);
    for (const group of groups) {
      const inside = new Set(group.nodes);
      for (const op of group.nodes.map((id) => view.nodes[id])) {
        for (const from of op.from.filter((id) => !inside.has(id))) {
          const link = [home.get(from).place, from, group.place, op.id, op.after?.includes(from) ? "control" : "between"];
          group.links.push(link);
          home.get(from).links.push(link);
        }
      }
    }
    for (const verdict of view.verdicts) for (const place of verdict.between) groups[place].verdicts.push(verdict);
  }

  summary(group) {
    const ops = group.nodes.map((id) => opName(this.view.nodes[id].op));
    if (ops.length === 1) return `${ops[0]} ${shortShape(this.view.nodes[group.nodes[0]])}`;
    return ops.slice(0, 6).join(" ") + (ops.length > 6 ? ` +${ops.length - 6}` : "");
  }

  kind(group) {
    return group.nodes.length > 1 ? "fused" : group.is_library ? "library" : "single";
  }

  render(parent) {
    const { view, groups } = this, zoomBy = (factor) => () => this.setZoom(this.zoom * factor);
    const legend = Object.entries({ fused: "fused", single: "alone", library: "library call" });
    const atSize = view.sizes.length ? ` at the largest size, ${Object.entries(view.sizes.at(-1).dims).map((pair) => pair.join("=")).join(" ")}` : "";
    const folded = view.folded.length ? `, with ${view.folded.length.toLocaleString("en")} more folded away` : "";
    const generated = groups.filter((group) => !group.is_library), isCompiled = view.baseline === "compiler";
    parent.append(html("div", { class: "plan" },
      html("header", {},
        html("div", { class: "heading" }, html("h1", {}, view.name), html("span", {}, `${count(view.nodes.length, "node")} in ${count(groups.length, "kernel")}${folded}, as predicted by ${view.model.name}${atSize}`)),
        stat(time(view.time_us), "this plan"),
        isCompiled && stat(time(view.baseline_us), COMPILED),
        stat(time(view.unfused_us), "unfused"),
        view.comparison && view.comparison.other !== COMPILED && stat(time(view.comparison.time_us), shortened(view.comparison.other, 28)),
        stat(`${figure(view.baseline_us / view.time_us || 1)}×`, isCompiled ? "speedup over the compiler" : "speedup"),
        !isCompiled && generated.length > 0 && generated.length < groups.length &&
          stat(`${figure(total(generated, (group) => group.baseline_us) / total(generated, (group) => group.time_us) || 1)}×`, "outside library calls"),
        stat(bytes(view.peak_bytes), "peak memory"),
        stat(percent(view.backed_share), "backed by timings"),
        warningList(view.warnings)),
      this.strip,
      html("aside", { class: "side" }, this.search, this.tabs, this.list),
      html("main", {}, this.canvas,
        html("div", { class: "tools" }, legend.map(([kind, label]) => html("span", { class: `key ${kind}` }, label)), this.extent,
          html("button", { onclick: zoomBy(0.8), "aria-label": "Zoom out" }, "−"), html("button", { onclick: zoomBy(1.25), "aria-label": "Zoom in" }, "+"))),
      this.details));
    this.showStrip();
    this.showList();
    const fused = groups.filter((group) => group.nodes.length > 1), first = view.comparison?.differences[0];
    if (first) this.select(groups[first.places[0]], first);
    else if (groups.length) this.select((fused.length ? fused : groups).reduce((a, b) => (b.time_us > a.time_us ? b : a)));
  }

  // The whole plan in running order, with width for time. A slice of a long plan stands for its costliest group.
  showStrip() {
    const size = Math.ceil(this.groups.length / MAX_SLICES);
    this.slices = [...Map.groupBy(this.groups, (group) => Math.floor(group.place / size)).values()].map((groups) => {
      const group = groups.reduce((a, b) => (b.time_us > a.time_us ? b : a));
      const style = `flex-grow:${(1000 * total(groups, (each) => each.time_us)) / this.view.time_us}`;
      return html("i", { class: this.kind(group), style, title: `${group.kernel}: ${this.summary(group)}, ${time(group.time_us)}`, onclick: () => this.select(group) });
    });
    this.sliceOf = (group) => this.slices[Math.floor(group.place / size)];
    refill(this.strip, html("span", {}, "In running order"), html("div", {}, this.slices));
  }

  showList() {
    const tab = (name, label) => html("button", { "aria-pressed": String(this.tab === name), onclick: () => ((this.tab = name), this.showList()) }, label);
    const differences = this.view.comparison?.differences, query = this.search.value.trim().toLowerCase();
    refill(this.tabs, differences && !query && [tab("differences", count(differences.length, "difference")), tab("kernels", "Kernels")]);
    const entries = query ? this.matches(query) : this.tab === "kernels" ? this.kernels() : this.differences();
    const most = entries.reduce((largest, entry) => Math.max(largest, Math.abs(entry.amount)), 0);
    const row = (entry) => html("button", { class: "row", onclick: () => this.select(entry.group, entry.difference, entry.op) },
      html("span", { class: "what" }, entry.label), html("span", { class: "times" }, entry.repeats > 1 && `×${entry.repeats}`),
      html("b", {}, entry.figure), bar(Math.abs(entry.amount) / most, entry.kind ?? this.kind(entry.group)));
    const more = (from) => entries.length > from && html("button", { class: "more", onclick: (event) => event.target.replaceWith(...part(from)) }, `${entries.length - from} more`);
    const part = (from) => [...entries.slice(from, from + MAX_LISTED).map(row), more(from + MAX_LISTED)].filter(Boolean);
    refill(this.list, entries.length ? part(0) : html("p", {}, query ? "Nothing matches." : "None."));
  }

  kernels() {
    const entries = [...this.alike.values()].map((groups) => {
      const amount = total(groups, (group) => group.time_us);
      return { group: groups[0], label: this.summary(groups[0]), repeats: groups.length, amount, figure: time(amount) };
    });
    return entries.sort((a, b) => b.amount - a.amount);
  }

  differences() {
    const likeness = (each) => `${each.places.map((place) => this.groups[place].likeness)} ${each.theirs_us}`;
    const entries = [...Map.groupBy(this.view.comparison.differences, likeness).values()].map((alike) => {
      const [difference] = alike, amount = total(alike, (each) => each.theirs_us - each.ours_us);
      const label = difference.places.map((place) => this.summary(this.groups[place])).join(" | ");
      return { group: this.groups[difference.places[0]], difference, label, repeats: alike.length, amount, figure: change(amount), kind: amount > 0 ? "fused" : "loss" };
    });
    return entries.sort((a, b) => Math.abs(b.amount) - Math.abs(a.amount));
  }

  matches(query) {
    return this.groups.flatMap((group) => {
      const entry = { group, amount: group.time_us, figure: time(group.time_us) };
      const ops = group.nodes.map((id) => this.view.nodes[id]).filter((op) => `${op.name} ${op.op} ${op.place ?? ""} ${op.op_name ?? ""}`.toLowerCase().includes(query));
      return group.kernel === query ? [{ ...entry, label: group.kernel }] : ops.map((op) => ({ ...entry, op: op.id, label: op.name }));
    });
  }

  // The groups nearest to one, as many as can be drawn.
  around(centre) {
    const found = new Set([centre.place]);
    let ops = centre.nodes.length;
    for (const place of found) {
      const others = this.groups[place].links.map((link) => (link[0] === place ? link[2] : link[0]));
      for (const other of others.sort((a, b) => Math.abs(a - place) - Math.abs(b - place)).slice(0, 12)) {
        const size = this.groups[other].nodes.length;
        if (!found.has(other) && found.size < MAX_DRAWN_GROUPS && ops + size <= MAX_DRAWN_OPS) found.add(other), (ops += size);
      }
    }
    const isSmall = this.groups.length <= MAX_DRAWN_GROUPS && this.view.nodes.length <= MAX_DRAWN_OPS;
    return isSmall ? new Set(this.groups.keys()) : found;
  }

  draw(centre, marked) {
    this.drawn = this.around(centre);
    const groups = [...this.drawn].sort((a, b) => a - b).map((place) => this.groups[place]);
    const shown = (place, id) => this.drawn.has(place) && this.groups[place].nodes.slice(0, MAX_DRAWN_OPS).includes(id);
    const links = groups.flatMap((group) => group.links.filter((link) => link[2] === group.place && shown(link[0], link[1]) && shown(link[2], link[3])));
    const boxes = groups.map((group) => {
      const hidden = new Set(group.links.flatMap((link) => [link[0], link[2]]).filter((place) => !this.drawn.has(place))).size;
      const kindOf = (op) => (op.id === marked ? "marked" : group.recomputed.includes(op.name) ? "again" : "");
      return {
        key: group.place, kind: this.kind(group), onclick: () => this.select(group),
        title: `${group.kernel} · ${time(group.time_us)}${hidden ? ` · +${hidden} not shown` : ""}`,
        ops: group.nodes.slice(0, MAX_DRAWN_OPS).map((id) => ({ ...this.view.nodes[id], kind: kindOf(this.view.nodes[id]) })),
      };
    });
    const shortestFirst = links.sort((a, b) => a[2] - a[0] - (b[2] - b[0]));
    refill(this.canvas, drawGraph(boxes, shortestFirst.slice(0, MAX_DRAWN_LINKS)));
    const isWhole = this.drawn.size === this.groups.length && links.length <= MAX_DRAWN_LINKS;
    this.extent.textContent = isWhole ? "" : `the ${this.drawn.size} nearest of ${count(this.groups.length, "kernel")}`;
    this.setZoom(this.zoom);
  }

  setZoom(zoom) {
    const picture = this.canvas.firstChild;
    if (!picture) return;
    this.zoom = Math.min(Math.max(zoom, 0.2), 2);
    picture.setAttribute("width", picture.viewBox.baseVal.width * this.zoom);
    picture.setAttribute("height", picture.viewBox.baseVal.height * this.zoom);
    this.centre();
  }

  centre() {
    const box = this.canvas.querySelector(".op.marked") ?? this.canvas.querySelector(".box.chosen");
    if (!box) return;
    const [inner, outer] = [box.getBoundingClientRect(), this.canvas.getBoundingClientRect()];
    this.canvas.scrollBy(inner.x + inner.width / 2 - outer.x - outer.width / 2, inner.y + inner.height / 2 - outer.y - outer.height / 2);
  }

  select(group, difference, marked) {
    const isAllThere = this.drawn.has(group.place) && group.links.every((link) => this.drawn.has(link[0]) && this.drawn.has(link[2]));
    if (!isAllThere || marked !== this.marked) this.draw(group, (this.marked = marked));
    difference ??= this.view.comparison?.differences.find((each) => each.places.includes(group.place));
    for (const box of this.canvas.querySelectorAll(".box")) {
      const place = Number(box.dataset.key);
      box.classList.toggle("chosen", place === group.place);
      box.classList.toggle("differs", difference?.places.includes(place) ?? false);
    }
    this.strip.querySelector(".chosen")?.classList.remove("chosen");
    this.sliceOf(group).classList.add("chosen");
    this.centre();
    refill(this.details, groupDetails(this, group, difference)).scrollTop = 0;
  }
}

function showPlan(view, parent) {
  document.title = `${view.name} · fusecost`;
  new PlanPage(view).render(parent);
}
