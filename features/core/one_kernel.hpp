// Counts what a group costs as one Ascend kernel.
//
// Such a kernel moves a tile of each input into a core's own buffer, runs its ops on the tile one after another, and
// moves the results out. So fusion saves launches and the traffic between ops, and every op's work stays what it was.
#pragma once

#include "library_calls.hpp"

namespace fusecost::tiles {

inline double elements_of(const Step& step) { return double(step.size) * double(step.own.copies); }

// Elements of any one tensor. A lookup reads only what it finds, and a scatter works in place on its updates.
inline double most_touched(const Step& step) {
  if (!step.op->is("scatter")) return step.op->form == Form::LOOKUP ? elements_of(step) : INFINITY;
  Int most = -1;
  for (const Read& read : step.reads) most = std::max(most, read.value->size == step.size ? -1 : read.value->size);
  return double(most < 0 ? step.size : most);
}

inline void count_fold(Row row, const Step& step) {
  const double elements = elements_of(step), rows = std::floor(elements / double(step.extent));
  const bool is_inner = !step.to_result || along(step.to_result.axes, 1) == 0;
  (is_inner ? AT("fold.inner") : AT("fold.outer")) += elements * step.cost;
  AT("kernels.reduction") = 1;  // its cores wait for each other
  AT("fold.rows") += rows * is_inner;
  if (double(step.extent) > AT("reduction.extent")) {
    AT("reduction.extent") = double(step.extent), AT("reduction.rows") = rows, AT("reduction.inner") = is_inner;
  }
}

inline void count_step(Row row, const Step& step) {
  const Op& op = *step.op;
  const double elements = elements_of(step);
  if (op.is("permute", "relayout", "depth_to_space", "space_to_depth")) {
    AT("bytes.transposed") += sum(step.outputs, [](auto* value) { return value->bytes(); }), AT("code.gathers") += 1;
  } else if (op.form == Form::LOOKUP || op.is("scatter")) {
    AT("load.gathered") += most_touched(step), AT("code.gathers") += 1;
  } else if (op.form == Form::LIBRARY) {
    const auto is_narrow = [&](std::size_t at) {
      return at < step.reads.size() && step.reads[at].value->dtype->bytes < 4;
    };
    count_operations(row, step, is_narrow(0) || is_narrow(1));
    if (step.product) count_product(row, step, is_narrow(0) || is_narrow(1));
  } else if (op.form == Form::WINDOW || op.form == Form::SPREAD) {
    AT("fold.windows") += elements, AT("code.gathers") += 1;
  } else if (step.extent > 1) {
    count_fold(row, step);
  } else if (!op.is_reshape) {
    AT("iterations") += elements;
    row[COLUMNS_OF("work.", WORKS, ".vector")[step.work]] += elements * step.cost;
    AT("work.wide.vector") += elements * step.is_wide;
    AT("load.broadcast") +=
        elements * sum(step.reads, [&](auto& read) { return 1 < read.value->size && read.value->size < step.size; });
  }
  AT("code.ops") += !op.is_reshape;
}

// Returns the values in memory, each with its footprint set.
inline List<Value*> count_kernel(Row row, const Group& group, Program& program) {
  AT("loops") = double(group.nodes.size());
  if (!any(group.steps, [](auto* step) { return !step->op->is_reshape; })) return {};  // the memory is only relabelled
  List<Value*> in_memory = group.written;
  for (Value* value : group.written) program.local(value).footprint = value->bytes();
  const Step* main = group.steps[0];
  for (const Step* step : group.steps) {
    const double most = most_touched(*step);
    for (const Read& read : step->pieces.empty() ? step->reads : step->pieces) {
      Local& state = program.local(read.value);
      if (state.is_made || read.value->is_immediate) continue;
      if (state.footprint < 0) in_memory.push_back(read.value), state.footprint = 0, state.is_loaded = true;
      const double used = std::min(program.move(read.value, read.access)->used_bytes, most * read.value->dtype->bytes);
      state.footprint = std::min(state.footprint + used, program.move(read.value, read.value->own)->used_bytes);
    }
    for (Value* value : step->outputs) {
      Local& state = program.local(value);
      state.is_made = true;
      if (step->op->is("scatter")) state.footprint = std::min(state.footprint, most * value->dtype->bytes);
    }
    count_step(row, *step);
    if (std::tie(step->size, step->extent) > std::tie(main->size, main->extent)) main = step;
  }
  for (Value* value : in_memory)
    (program.local(value).is_loaded ? AT("bytes.read") : AT("bytes.written")) += program.local(value).footprint;
  AT("kernels") = std::max(AT("kernels.library"), 1.0);
  AT("main.size") = double(main->size);
  for (const Value* value : main->outputs) AT("main.item_bytes") = std::max(AT("main.item_bytes"), value->dtype->bytes);
  return in_memory;
}

}  // namespace fusecost::tiles
