// How a plan differs from another. Every gain is this plan's: green if it saves time, and red if it costs time.

// What the rules refuse cannot be had, so its time is neither a gain nor a loss.
function gainKind(gain, isRefused = false) {
  if (isRefused || gain === 0) return "neutral";
  return gain > 0 ? "better" : "worse";
}

const gainText = (gain) => (gain === 0 ? "takes the same time" : `${gain > 0 ? "saves" : "costs"} ${time(Math.abs(gain))}`);

class PlanDiff {
  constructor(plan, { other, kind, time_us, differences }) {
    this.plan = plan;
    this.isWithCompiler = kind !== "given";
    this.isPredicted = kind === "predicted";
    this.other = this.isWithCompiler ? "the compiler's own plan" : other;
    this.noun = this.isWithCompiler ? "change" : "difference";
    this.time_us = time_us;
    this.differences = differences.map((each) => ({
      ...each, main: plan.groups[each.main], groups: each.places.map((place) => plan.groups[place]), gain: each.theirs_us - each.ours_us,
    }));
    this.byGroup = new Map(this.differences.flatMap((each) => each.groups.map((group) => [group, each])));
    this.refused = this.differences.filter((each) => each.refusal);
    this.gain = total(this.differences, (each) => each.gain);
    this.ranked = this.rank();
  }

  // One of each set of like differences, with their number and their gain in all. The refused come last.
  rank() {
    const likeness = (each) => `${each.groups.map((group) => group.likeness)} ${each.theirs_us} ${Boolean(each.refusal)}`;
    const sets = [...Map.groupBy(this.differences, likeness).values()];
    const folded = sets.map((alike) => ({ ...alike[0], alike, gainOfAll: total(alike, (each) => each.gain) }));
    return folded.sort((a, b) => Boolean(a.refusal) - Boolean(b.refusal) || Math.abs(b.gainOfAll) - Math.abs(a.gainOfAll));
  }

  // What this plan does to the other's groups.
  action({ ours, theirs, marked }) {
    if (marked.length) return `Store ${marked.length === 1 ? shortened(this.plan.view.nodes[marked[0]].name, 44) : count(marked.length, "value")}`;
    if (ours.length === 1 && theirs.length === 1) return "Store other values in 1 kernel";
    // How many kernels a predicted group comes out as is not known.
    if (this.isPredicted) return `Run ${count(new Set(ours.flat()).size, "op")} as ${count(ours.length, "kernel")}`;
    if (ours.length === 1) return `Fuse ${theirs.length} kernels into 1`;
    if (theirs.length === 1) return `Split 1 kernel into ${ours.length}`;
    return `Regroup ${theirs.length} kernels as ${ours.length}`;
  }

  // The source lines of a difference: those of its marked values first, and then its main kernel's.
  lines({ marked, main, groups }) {
    const places = [...marked.map((id) => this.plan.view.nodes[id].place), ...main.sources, ...groups.flatMap((group) => group.sources)];
    return [...new Set(places.filter(Boolean))];
  }
}
