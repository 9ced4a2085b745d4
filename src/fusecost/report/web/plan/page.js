// The page of a plan: its kernels as a list, its graph around the chosen one, and that one's details.

class PlanPage {
  constructor(view, parent) {
    const choose = (choice, how) => this.choose(choice, how);
    this.plan = new Plan(view);
    this.search = new Search(this.plan);
    this.strip = new Strip(this.plan, choose);
    this.side = new SideList(this.plan, this.search, { choose, onquery: () => amendAddress(this.place) });
    this.picture = new Picture(this.plan, choose);
    this.details = html("aside", { class: "details", tabindex: 0, "aria-label": "Details" });
    document.title = `${view.file || view.name} · fusecost`;
    refillKeepingFocus(parent, html("div", { class: "plan" },
      planHeader(this.plan), planAnswer(this.plan, choose), this.strip.element, this.side.element, this.picture.element, this.details));
  }

  // Where its reader is, as the address holds it.
  get place() {
    const { group, op, found } = this.choice;
    return { kernel: group?.kernel, node: op?.name, name: found?.name, search: this.side.query };
  }

  // The same, for another plan of this graph.
  get placeByNode() {
    const { group } = this.choice;
    return { ...this.place, kernel: undefined, holding: group && this.plan.lastOp(group).name };
  }

  open({ kernel, node, name, search = "", holding }) {
    const holder = this.plan.choiceNamed({ node: holding })?.group;
    const choice = (name && this.search.choiceNamed(name, kernel)) || this.plan.choiceNamed({ kernel: kernel ?? holder?.kernel, node }) || this.plan.opening();
    if (!this.plan.diff?.byGroup.has(choice.group)) this.side.tab = "kernels";
    this.side.box.value = search;
    this.side.show();
    this.choose(choice);
  }

  choose(choice, { isInView = false } = {}) {
    this.choice = choice;
    this.strip.mark(choice.group);
    this.side.mark(choice);
    if (choice.group) this.picture.show(choice, isInView);
    refillKeepingFocus(this.details, choiceDetails(this.plan, choice, (next) => this.choose(next)));
    this.details.scrollTop = 0;
    if (this.details.contains(document.activeElement)) document.activeElement.scrollIntoView({ block: "nearest" });
    amendAddress(this.place);
  }
}

function showPlan(view, parent) {
  const page = new PlanPage(view, parent.appendChild(html("div", { class: "result" })));
  page.open(readAddress());
  addEventListener("hashchange", () => page.open(readAddress()));
}
