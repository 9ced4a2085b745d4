// The kernels that XLA makes of a group: one for each value that is stored, with all else inlined into it.
#pragma once

#include <utility>

#include "../../../features/core/rows.hpp"

namespace fusecost::xla {

// Bytes moved plus additions done. With less than this for each thread, waking one costs more than it saves.
constexpr double WORK_PER_PART = 400e3;

struct Kernel {
  List<const Step*> steps;  // its root first, and each step before those that it reads
  Int parts = 1;            // that its outer loop is shared out in

  const Step& root() const { return *steps.front(); }

  // XLA has a second emitter, of tiles, for kernels that only map and permute whole tensors of signed numbers.
  bool is_tiled() const {
    const auto is_refused = [](const Value* value) {
      return value->dtype->name.rfind("uint", 0) == 0 || value->dtype->name.rfind("complex", 0) == 0;
    };
    return !any(steps, [&](const Step* step) {
      const bool is_plain = step->form == Form::POINTWISE || step->op->is("iota");
      return !is_plain || any(step->outputs, is_refused) || any(step->reads, [&](const Read& read) {
        return read.value->size != step->size || read.access.axes->is_broadcast || is_refused(read.value);
      });
    });
  }
};

class Kernels {
 public:
  Kernels(const Group& group, Workspace& workspace, Int threads) : group_(group), values_(workspace) {
    for (const Step* step : group.steps) {
      for (const Value* value : step->outputs) {
        const Role& role = workspace.role(value);
        values_[value].maker = step;
        values_[value].is_stored = role.is_written || role.mark != INLINE || runs_alone(*step);
      }
      for (const Read& read : step->reads) values_[read.value].is_stored |= step->form == Form::LIBRARY;
    }
    for (std::size_t at = 0; at < group.steps.size(); ++at) {
      const Step& step = *group.steps[at];
      if (runs_alone(step) || any(step.outputs, [&](auto* value) { return values_[value].is_stored; })) {
        all.push_back(kernel_from(at, threads));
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

  Kernel kernel_from(std::size_t root_at, Int threads) {
    const Step* root = group_.steps[root_at];
    const auto is_needed = [&](const Value* value) { return values_[value].needed_by == root && inlined(value); };
    Kernel kernel;
    double work = sum(root->outputs, [](auto* value) { return value->bytes(); });
    for (std::size_t at = root_at + 1; at-- > 0;) {
      const Step* step = group_.steps[at];
      if (step != root && !any(step->outputs, is_needed)) continue;
      kernel.steps.push_back(step);
      work += step->elements() * step->cost;
      for (const Read& read : step->reads) {
        const bool is_new = std::exchange(values_[read.value].needed_by, root) != root;
        const Int elements = std::min({read.access.distinct(), read.value->size, step->size});
        if (is_new && !inlined(read.value)) work += double(elements) * read.value->dtype->bytes;
      }
    }
    if (!runs_alone(*root)) kernel.parts = Int(std::clamp(work / WORK_PER_PART, 1.0, double(threads)));
    return kernel;
  }

  const Group& group_;
  PerValue<OfValue> values_;
};

}  // namespace fusecost::xla
