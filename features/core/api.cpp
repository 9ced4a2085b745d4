// What features/ calls.

#include "boundaries.hpp"
#include "reuse.hpp"

using namespace fusecost;

namespace {

// Two groups of one graph share it only if they are the same computation.
Hash structure_of(const Group& group, Workspace& workspace) {
  List<Int> order(workspace.places());  // from 1, in which the group's nodes first name each value
  Int named = 0;
  Hash hash = 0;
  const auto add = [&](const Value* value) {
    const Role& role = workspace.role(value);
    if (!order[role.place]) order[role.place] = ++named;
    hash = mixed(hash, order[role.place] << 3 | role.mark << 1 | role.is_written);
  };
  for (const Int number : group.nodes) {
    const Node& node = workspace.program.nodes[number];
    hash = mixed(hash, node.signature);
    std::for_each(node.takes.begin(), node.takes.end(), add);
    std::for_each(node.offers.begin(), node.offers.end(), add);
  }
  return hash;
}

}  // namespace

EXPORTED fusecost_set_vocabulary(Bytes text) {
  return guarded([&] { set_vocabulary(std::string(text.begin(), text.end())); });
}

EXPORTED fusecost_new_target(Int cores, Int threads, Int vector_bytes, Doubles tier_bytes, Int schema_version,
                             HandleOut target) {
  return guarded([&] {
    *target = new Target({cores, threads, vector_bytes, {tier_bytes.begin(), tier_bytes.end()}}, schema_version);
  });
}

EXPORTED fusecost_new_program(Ints numbers, Int node_count, HandleOut program) {
  return guarded([&] { *program = new SharedProgram(ProgramReader::read(numbers, node_count)); });
}

EXPORTED fusecost_structures(Handle program, Ints groups, IntsOut keys) {
  return guarded([&] {
    as<SharedProgram>(program).for_groups_without_steps(groups, keys.size,
                                                        [&](Workspace& workspace, Int index, const Group& group) {
                                                          keys[index] = Int(structure_of(group, workspace));
                                                        });
  });
}

EXPORTED fusecost_boundaries(Handle program, Ints groups, IntsOut load_starts, IntsOut loads, IntsOut store_starts,
                             IntsOut stores) {
  return guarded([&] {
    BoundaryFinder finder(as<SharedProgram>(program).program());
    TensorLists load_lists(load_starts, loads), store_lists(store_starts, stores);
    for (Numbers next(groups); next.has_more();) finder.add_group(next, load_lists, store_lists);
  });
}

EXPORTED fusecost_one_kernel_rows(Handle program, Ints groups, Handle target, FloatsOut rows) {
  return guarded(
      [&] { featurize(as<SharedProgram>(program), groups, as<Target>(target), rows, false, one_kernel::count); });
}

EXPORTED fusecost_generic_rows(Handle program, Ints groups, Handle target, FloatsOut rows) {
  return guarded([&] { featurize(as<SharedProgram>(program), groups, as<Target>(target), rows, false, reuse::count); });
}

// For rows that were counted elsewhere, up to their footprint.
EXPORTED fusecost_finish_rows(Doubles counted, Handle target, FloatsOut rows) {
  return guarded([&] {
    const Target& its_target = as<Target>(target);
    for (Int index = 0; index < rows.rows(row_width()); ++index) {
      const double* start = counted.row(index, row_width());
      std::vector<double> row(start, start + row_width());
      finish_row(row, its_target, rows.row(index, row_width()));
    }
  });
}
