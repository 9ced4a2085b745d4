// What compilers/inductor calls.

#include "loops.hpp"

using namespace fusecost;
using namespace fusecost::inductor;

namespace {

Codegen codegen_for(Int is_triton, Handle target) {
  const Target& its = as<Target>(target);
  return {is_triton != 0, its.device, its.schema_version > 1, its.schema_version > 2,
          its.schema_version > 3 && !is_triton};
}

// Calls `job` with one group, and with what it is lowered to.
template <class Job>
void with_lowered(Handle program, Ints group, const Codegen& codegen, Job job) {
  const auto lower = [&](Workspace& workspace, Int, const Group& its) { job(its, Lowered(its, workspace, codegen)); };
  as<SharedProgram>(program).for_groups(group, 1, codegen.is_complete, lower);
}

}  // namespace

EXPORTED(inductor_rows, Handle program, Ints groups, Handle target, Int is_triton, FloatsOut rows) {
  const Codegen codegen = codegen_for(is_triton, target);
  featurize(program, groups, target, rows, codegen.is_complete,
            [&](Row row, const Group& group, Workspace& workspace) { count(row, group, workspace, codegen); });
}

// The kernel, the node and the tensor of each value that one group stores; the tensor is -1 for none. `stored` takes as
// many as fit, and `count` says how many there are.
EXPORTED(inductor_stored, Handle program, Ints group, Handle target, Int is_triton, IntsOut stored, IntsOut count) {
  count[0] = 0;
  const auto add = [&](const std::array<Int, 3>& entry) {
    if (count[0] < stored.rows(3)) std::copy(entry.begin(), entry.end(), stored.row(count[0], 3));
    ++count[0];
  };
  with_lowered(program, group, codegen_for(is_triton, target), [&](const Group&, const Lowered& lowered) {
    for (Int kernel = 0; kernel < Int(lowered.kernels.size()); ++kernel) {
      for (const Loop& loop : lowered.kernels[kernel].loops) {
        for (const Buffer* buffer : loop.buffers) {
          if (buffer->values.empty()) add({kernel, buffer->step->node, -1});
          for (const Value* value : buffer->values) add({kernel, buffer->step->node, value->id});
        }
      }
    }
  });
}

EXPORTED(inductor_repeats, Handle program, Ints group, Handle target, Int is_triton, DoublesOut by_node) {
  with_lowered(program, group, codegen_for(is_triton, target), [&](const Group& whole, const Lowered& lowered) {
    raise_to_repeats(by_node, whole, count_evaluations(lowered.kernels, whole, lowered.context.workspace));
  });
}
