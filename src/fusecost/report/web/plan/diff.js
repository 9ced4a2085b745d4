// How a plan differs from another. Every gain is this plan's: green if it saves time, and red if it costs time.

// What the rules refuse cannot be had, so its time is neither a gain nor a loss.
function gainKind(gain, isRefused = false) {
  if (isRefused || gain === 0) return "neutral";
  return gain > 0 ? "better" : "worse";
}

function gainText(gain, isPriced = true) {
  if (gain === 0) return isPriced ? "takes the same time" : "is not priced";
  return `${gain > 0 ? "saves" : "costs"} ${time(Math.abs(gain))}`;
}

const lacking = (names, others) => {
  const held = new Set(others);
  return names.filter((name) => !held.has(name));
};
const inBrief = (names, noun) => (names.length === 1 ? shortened(names[0], 44) : count(names.length, noun));

// The one op that has gone from one of two kernels to the other, if that is all.
function movedOp(ours, theirs) {
  if (ours.length !== 2 || theirs.length !== 2 || ours.flat().length !== theirs.flat().length) return undefined;
  const moves = theirs.map((names) => [...lacking(ours[0], names), ...lacking(names, ours[0])]);
  return moves.find((names) => names.length === 1)?.[0];
}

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
      isPriced: each.theirs_us !== each.ours_us || each.marks.every(({ mark }) => plan.view.mark_words[mark].is_priced),
    }));
    // A place with no kernel of ours is shown beside its main one, unless that is in a place of its own.
    const byMain = this.differences.map((each) => [each.main, each]);
    this.byGroup = new Map([...byMain, ...this.differences.flatMap((each) => each.groups.map((group) => [group, each]))]);
    this.isPriced = this.differences.every((each) => each.isPriced);
    this.refused = this.differences.filter((each) => each.refusal);
    this.gain = total(this.differences, (each) => each.gain);
    this.ranked = this.rank();
  }

  // One of each set of like differences, with their number and their gain in all. The refused come last.
  rank() {
    const likeness = (each) => `${each.groups.map((group) => group.likeness)} ${each.theirs_us} ${Boolean(each.refusal)} ${each.marks.map(({ mark }) => mark)}`;
    const sets = [...Map.groupBy(this.differences, likeness).values()];
    const folded = sets.map((alike) => ({ ...alike[0], alike, gainOfAll: total(alike, (each) => each.gain) }));
    return folded.sort((a, b) => Boolean(a.refusal) - Boolean(b.refusal) || Math.abs(b.gainOfAll) - Math.abs(a.gainOfAll));
  }

  // What this plan does to the other's groups.
  action({ ours, theirs, marks }) {
    if (marks.length) return this.markAction(marks);
    if (!ours.length || !theirs.length) return `${ours.length ? "Add" : "Drop"} ${count(ours.length || theirs.length, "kernel")}`;
    if (ours.length === 1 && theirs.length === 1) {
      const [again, loaded] = [lacking(ours[0], theirs[0]), lacking(theirs[0], ours[0])];
      if (again.length) return loaded.length ? "Recompute other values in 1 kernel" : `Recompute ${inBrief(again, "value")}`;
      return loaded.length ? `Stop recomputing ${inBrief(loaded, "value")}` : "Store other values in 1 kernel";
    }
    const moved = movedOp(ours, theirs);
    if (moved) return `Move ${shortened(moved, 44)} to another kernel`;
    // How many kernels a predicted group comes out as is not known.
    if (this.isPredicted) return `Run ${count(new Set(ours.flat()).size, "op")} as ${count(ours.length, "kernel")}`;
    if (ours.length === 1) return `Fuse ${theirs.length} kernels into 1`;
    if (theirs.length === 1) return `Split 1 kernel into ${ours.length}`;
    return `Regroup ${theirs.length} kernels as ${ours.length}`;
  }

  // Each kind of mark has words of its own. Those that only the other plan has are told as undone.
  markAction(marks) {
    const { nodes, mark_words } = this.plan.view, isOurs = marks.some((each) => each.is_ours);
    const byMark = Map.groupBy(marks.filter((each) => each.is_ours === isOurs), (each) => each.mark);
    const actions = [...byMark].map(([mark, its]) => {
      const subject = its.length > 2 ? `${shortened(nodes[its[0].node].name, 30)} and ${whole(its.length - 1)} more` : its.map(({ node }) => shortened(nodes[node].name, 44)).join(" and ");
      return mark_words[mark].action.replace("{}", () => subject);
    });
    return `${isOurs ? "" : "Undo: "}${actions.join("; ")}`;
  }

  // The source lines of a difference: those of its marked values first, and then its main kernel's.
  lines({ marks, main, groups }) {
    const places = [...marks.map(({ node }) => this.plan.view.nodes[node].place), ...main.sources, ...groups.flatMap((group) => group.sources)];
    return [...new Set(places.filter(Boolean))];
  }
}
