// The kernels that XLA makes of a group: one for each value that is stored, with all else inlined into it.
#pragma once

#include "features/core/traffic.hpp"

namespace fusecost::xla {

struct Kernel {
  List<const Step*> steps;  // its root first, and each step before those that it reads
  bool is_tiled = true;
  bool is_library_fusion = false;

  const Step& root() const { return *steps.front(); }
};

// XLA has a second emitter, of tiles, for ops that only map and permute whole tensors of signed numbers.
inline bool can_be_tiled(const Step* step) {
  const auto is_refused = [](const Value* value) {
    return value->dtype->name.rfind("uint", 0) == 0 || value->dtype->name.rfind("complex", 0) == 0;
  };
  const auto is_partial = [&](const Read& read) {
    return read.value->size != step->size || read.access.axes->is_broadcast || is_refused(read.value);
  };
  const bool is_plain = step->form == Form::POINTWISE || step->op->is("iota");
  return is_plain && !any(step->outputs, is_refused) && !any(step->reads, is_partial);
}

class Kernels {
 public:
  Kernels(const Group& group, Workspace& workspace) : group_(group), values_(workspace) {
    for (const Step* step : group.steps) {
      for (const Value* value : step->outputs) {
        const Role& role = workspace.role(value);
        values_[value].maker = step;
        values_[value].is_stored = role.is_written || role.mark != INLINE || runs_alone(*step);
      }
      for (const Read& read : step->reads) {
        OfValue& its = values_[read.value];
        const bool is_apart = is_fold_of_same_node(its.maker, *step) && !is_run_by_library(*step, workspace);
        its.is_stored |= step->form == Form::LIBRARY || is_apart;
      }
    }
    for (std::size_t at = 0; at < group.steps.size(); ++at) {
      const Step& step = *group.steps[at];
      if (runs_alone(step) || any(step.outputs, [&](auto* value) { return values_[value].is_stored; })) {
        all.push_back(kernel_from(at));
        all.back().is_library_fusion = is_run_by_library(step, workspace);
      }
    }
  }

  // The step that a kernel evaluates for this value, or null if the kernel loads it.
  const Step* inlined(const Value* value) {
    const OfValue& its = values_[value];
    return its.is_stored ? nullptr : its.maker;
  }

  List<Kernel> all;

 private:
  struct OfValue {
    const Step* maker = nullptr;
    bool is_stored = false;
    const Step* needed_by = nullptr;  // the root of the latest kernel to need it
  };

  static bool runs_alone(const Step& step) { return step.form == Form::LIBRARY || step.form == Form::SCATTER; }

  static bool is_run_by_library(const Step& step, Workspace& workspace) {
    const Node& node = workspace.program.nodes[step.node];
    return node.ends_library_fusion &&
           any(node.offers, [&](auto* value) { return workspace.role(value).mark != LOOP; });
  }

  // Inside one node, such as a softmax, each fold runs once. Only where several nodes are made one kernel is a fold
  // inlined into its readers.
  static bool is_fold_of_same_node(const Step* maker, const Step& reader) {
    if (!maker || maker->node != reader.node) return false;
    return maker->form == Form::REDUCE || maker->form == Form::WINDOW || maker->form == Form::SCAN;
  }

  Kernel kernel_from(std::size_t root_at) {
    const Step* root = group_.steps[root_at];
    const auto is_needed = [&](const Value* value) { return values_[value].needed_by == root && inlined(value); };
    Kernel kernel;
    for (std::size_t at = root_at + 1; at-- > 0;) {
      const Step* step = group_.steps[at];
      if (step != root && !any(step->outputs, is_needed)) continue;
      kernel.steps.push_back(step);
      kernel.is_tiled &= can_be_tiled(step);
      for (const Read& read : step->reads) values_[read.value].needed_by = root;
    }
    return kernel;
  }

  const Group& group_;
  PerValue<OfValue> values_;
};

}  // namespace fusecost::xla
