// What compilers/xla calls.

#include "costs.hpp"

using namespace fusecost;

EXPORTED(xla_rows, Handle program, Ints groups, Handle target, Int threads, Int is_early, FloatsOut rows) {
  require(threads > 0, "there must be a thread");
  const xla::Setting setting{threads, is_early != 0, as<Target>(target).schema_version > 3};
  featurize(program, groups, target, rows, true,
            [&](Row row, const Group& group, Workspace& workspace) { xla::count(row, group, workspace, setting); });
}

// Sets the entry of each of one group's nodes that ends a kernel to the parts that this is shared out in.
EXPORTED(xla_parts, Handle program, Ints group, Int threads, Int is_early, DoublesOut by_node) {
  require(threads > 0, "there must be a thread");
  as<SharedProgram>(program).for_groups(group, 1, true, [&](Workspace& workspace, Int, const Group& whole) {
    xla::Kernels kernels(whole, workspace);
    for (const xla::Kernel& kernel : kernels.all) {
      const xla::Nest nest(kernel, kernels, workspace);
      const List<xla::Body> bodies = bodies_of(kernel, nest, is_early != 0);
      by_node[place_among(whole, kernel.root())] = double(parts_of(kernel, nest, bodies, threads));
    }
  });
}

EXPORTED(xla_repeats, Handle program, Ints group, DoublesOut by_node) {
  as<SharedProgram>(program).for_groups(group, 1, true, [&](Workspace& workspace, Int, const Group& whole) {
    xla::Kernels kernels(whole, workspace);
    List<double> evaluated(whole.steps.size());
    for (const xla::Kernel& kernel : kernels.all) {
      const xla::Nest nest(kernel, kernels, workspace);
      for (const auto& [step, use, inner_tests, outer_tests] : nest.ops) {
        const xla::Loop& loop = nest.loops[use.loop];
        const double hoisted = is_invariant(use.access, loop) ? double(loop.trips) : 1;
        evaluated[workspace.place_of(step)] += loop.iterations * use.share * use.copies / hoisted;
      }
    }
    raise_to_repeats(by_node, whole, evaluated);
  });
}
