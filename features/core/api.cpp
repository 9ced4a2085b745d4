// What features/ calls.

#include "boundaries.hpp"
#include "reuse.hpp"

using namespace fusecost;

namespace {

// Two groups of one graph share it only if they are the same computation.
Int structure_of(const Group& group, Workspace& workspace) {
  List<Int> order(workspace.places());  // from 1, in which the group's nodes first name each value
  Int named = 0;
  Hash hash = 0;
  const auto add = [&](const Value* value) {
    const Role& role = workspace.role(value);
    if (!order[role.place]) order[role.place] = ++named;
    hash = mixed(hash, order[role.place] << 4 | role.mark << 1 | role.is_written);
    if (role.foreign_mark) hash = mixed(hash, role.foreign_mark);
  };
  for (const Int number : group.nodes) {
    const Node& node = workspace.program.nodes[number];
    hash = mixed(hash, node.signature);
    std::for_each(node.takes.begin(), node.takes.end(), add);
    std::for_each(node.offers.begin(), node.offers.end(), add);
  }
  return Int(hash);
}

}  // namespace

EXPORTED(set_vocabulary, Bytes text) { set_vocabulary(std::string(text.begin(), text.end())); }

EXPORTED(new_target, Int cores, Int threads, Int vector_bytes, Doubles tier_bytes, Int schema_version,
         HandleOut target) {
  *target = new Target({cores, threads, vector_bytes, tier_bytes.copy()}, schema_version);
}

EXPORTED(new_program, Ints numbers, Int node_count, HandleOut program) {
  *program = new SharedProgram(ProgramReader::read(numbers, node_count));
}

EXPORTED(structures, Handle program, Ints groups, IntsOut keys) {
  const auto note = [&](Workspace& workspace, Int at, const Group& group) {
    keys[at] = structure_of(group, workspace);
  };
  as<SharedProgram>(program).for_groups_without_steps(groups, keys.size, note);
}

EXPORTED(boundaries, Handle program, Ints groups, IntsOut load_starts, IntsOut loads, IntsOut store_starts,
         IntsOut stores) {
  BoundaryFinder finder(as<SharedProgram>(program).program());
  TensorLists load_lists(load_starts, loads), store_lists(store_starts, stores);
  for (Numbers next(groups); next.has_more();) finder.add_group(next, load_lists, store_lists);
}

EXPORTED(one_kernel_rows, Handle program, Ints groups, Handle target, FloatsOut rows) {
  featurize(program, groups, target, rows, false, one_kernel::count);
}

EXPORTED(generic_rows, Handle program, Ints groups, Handle target, FloatsOut rows) {
  featurize(program, groups, target, rows, false, reuse::count);
}

// For rows that were counted elsewhere, up to their footprint.
EXPORTED(finish_rows, Doubles counted, Handle target, FloatsOut rows) {
  const Target& its_target = as<Target>(target);
  for (Int index = 0; index < rows.rows(row_width()); ++index) {
    const double* start = counted.row(index, row_width());
    std::vector<double> row(start, start + row_width());
    finish_row(row, its_target, rows.row(index, row_width()));
  }
}
