// The graph around the chosen group, with its legend and its buttons.

// Laying out more at once would take seconds, and nobody could read it.
const MOST_DRAWN_GROUPS = 70, MOST_DRAWN_OPS = 260, MOST_DRAWN_LINKS = 300, MOST_FOLLOWED_LINKS = 12;
const LEGEND = { fused: "fused", single: "alone", library: "library call" };

const boxTitle = (group) => `${group.kernel} · ${time(group.time_us)}`;
const linkedPlaces = (group) => new Set(group.links.map(([from, , to]) => (from === group.place ? to : from)));

// The places of the groups nearest to one, as many as can be drawn.
function placesAround(groups, centre) {
  const isSmall = groups.length <= MOST_DRAWN_GROUPS && total(groups, (group) => group.nodes.length) <= MOST_DRAWN_OPS;
  if (isSmall) return new Set(groups.keys());
  const found = new Set([centre.place]);
  let ops = centre.nodes.length;
  for (const place of found) {
    const nearest = [...linkedPlaces(groups[place])].sort((a, b) => Math.abs(a - place) - Math.abs(b - place));
    for (const other of nearest.slice(0, MOST_FOLLOWED_LINKS)) {
      const size = groups[other].nodes.length;
      if (found.has(other) || found.size === MOST_DRAWN_GROUPS || ops + size > MOST_DRAWN_OPS) continue;
      found.add(other);
      ops += size;
    }
  }
  return found;
}

// Of a group too large to draw, the ops around one of them.
function nodesAround({ nodes }, op) {
  const start = Math.max(Math.min(nodes.indexOf(op?.id) - MOST_DRAWN_OPS / 2, nodes.length - MOST_DRAWN_OPS), 0);
  return new Set(nodes.slice(start, start + MOST_DRAWN_OPS));
}

class Picture {
  constructor(plan, choose) {
    this.plan = plan;
    this.drawn = new Map(); // by a group's place, those of its nodes that are drawn
    this.viewport = new Viewport((event) => {
      const key = event.target.closest("[data-key]")?.dataset.key;
      if (key !== undefined) choose({ group: plan.groups[key] }, { isInView: true });
    });
    this.extent = html("span", { class: "extent" });
    const button = (text, label, onclick) => html("button", { "aria-label": label, title: label, onclick }, text);
    this.element = html("main", {}, this.viewport.element,
      html("div", { class: "tools soft" },
        Object.entries(LEGEND).map(([kind, label]) => html("span", { class: `key ${kind}` }, label)),
        plan.diff?.differences.length > 0 && html("span", { class: "key differs" }, "in this difference"),
        plan.groups.some((group) => group.marked.length) && html("span", { class: "key mark" }, "mark"),
        this.extent,
        html("span", { class: "buttons" },
          button("−", "Zoom out", () => this.viewport.zoomBy(1 / ZOOM_STEP)),
          button("+", "Zoom in", () => this.viewport.zoomBy(ZOOM_STEP)),
          button("Centre", "Centre on the chosen kernel", () => this.centre()))));
  }

  // A group that was clicked stays under the pointer, unless its neighbours have yet to be drawn.
  show({ group, op }, isInView) {
    const hasNodes = this.drawn.has(group.place) && (!op || this.drawn.get(group.place).has(op.id));
    const hasNeighbours = group === this.centreGroup || [...linkedPlaces(group)].every((place) => this.drawn.has(place));
    const mustDraw = !hasNodes || !hasNeighbours;
    if (mustDraw) this.draw(group, op);
    this.mark(group, op);
    if (mustDraw || !isInView) this.centre();
  }

  mark(group, op) {
    const differing = new Set(this.plan.diff?.byGroup.get(group)?.places);
    for (const box of this.element.querySelectorAll(".box")) {
      const place = Number(box.dataset.key);
      box.classList.toggle("chosen", place === group.place);
      box.classList.toggle("differs", differing.has(place));
    }
    this.element.querySelector(".op.marked")?.classList.remove("marked");
    if (op) this.element.querySelector(`.contents[data-key="${group.place}"] [data-id="${op.id}"]`).classList.add("marked");
  }

  centre() {
    const part = this.element.querySelector(".op.marked") ?? this.element.querySelector(".box.chosen");
    if (part) this.viewport.centre(part);
  }

  draw(centre, op) {
    const groups = [...placesAround(this.plan.groups, centre)].sort((a, b) => a - b).map((place) => this.plan.groups[place]);
    this.centreGroup = centre;
    this.drawn = new Map(groups.map((group) => [group.place, nodesAround(group, op)]));
    const isDrawn = ([from, source, to, target]) => this.drawn.get(from)?.has(source) && this.drawn.get(to).has(target);
    const links = groups.flatMap((group) => group.links.filter((link) => link[2] === group.place && isDrawn(link)));
    const span = ([from, , to]) => to - from;
    links.sort((a, b) => span(a) - span(b));
    this.viewport.show(drawGraph(groups.map((group) => this.box(group)), links.slice(0, MOST_DRAWN_LINKS)));
    this.extent.textContent = [
      groups.length < this.plan.groups.length && `the ${groups.length} nearest of ${count(this.plan.groups.length, "kernel")}`,
      centre.nodes.length > MOST_DRAWN_OPS && `${MOST_DRAWN_OPS} of this kernel's ${count(centre.nodes.length, "op")}`,
      links.length > MOST_DRAWN_LINKS && `the ${MOST_DRAWN_LINKS} shortest of ${count(links.length, "edge")}`,
    ].filter(Boolean).join("; ");
  }

  box(group) {
    const ops = [...this.drawn.get(group.place)].map((id) => this.plan.view.nodes[id]);
    const hidden = [...linkedPlaces(group)].filter((place) => !this.drawn.has(place)).length;
    const marks = new Map(group.marked);
    const notes = [ops.length < group.nodes.length && `${ops.length} of ${count(group.nodes.length, "op")}`, hidden && `+${hidden} not shown`];
    return {
      key: group.place,
      kind: this.plan.kind(group),
      title: [boxTitle(group), ...notes.filter(Boolean)].join(" · "),
      ops: ops.map((op) => ({ ...op, kind: group.recomputed.includes(op.name) ? "again" : "", mark: marks.get(op.id) })),
    };
  }
}
