// Counts what a group costs as one kernel, for a compiler that has no lowering of its own.
//
// Such a kernel moves a tile of each input into a core's own buffer, runs its ops on the tile one after another, and
// moves the results out. So fusion saves launches and the traffic between ops, and every op's work stays what it was.
#pragma once

#include "library_calls.hpp"
#include "rows.hpp"

namespace fusecost::one_kernel {

// Elements of any one tensor. A lookup reads only what it finds, and a scatter works in place on its updates.
inline double most_touched(const Step& step) {
  if (step.op->form == Form::LOOKUP) return step.elements();
  if (!step.op->is("scatter")) return INFINITY;
  Int most = -1;
  for (const Read& read : step.reads) {
    if (read.value->size != step.size) most = std::max(most, read.value->size);
  }
  return double(most < 0 ? step.size : most);
}

inline void count_fold(Row row, const Step& step) {
  const double rows = std::floor(step.elements() / double(step.extent));
  const bool is_inner = !step.to_result || along(step.to_result.axes, 1) == 0;
  row[is_inner ? COLUMN("fold.inner") : COLUMN("fold.outer")] += step.elements() * step.cost;
  AT("kernels.reduction") = 1;  // its cores wait for each other
  if (is_inner) AT("fold.rows") += rows;
  if (double(step.extent) > AT("reduction.extent")) {
    AT("reduction.extent") = double(step.extent);
    AT("reduction.rows") = rows;
    AT("reduction.inner") = is_inner;
  }
}

inline void count_library_step(Row row, const Step& step) {
  const auto is_narrow = [&](std::size_t at) {
    return at < step.reads.size() && step.reads[at].value->dtype->bytes < 4;
  };
  const bool is_half = is_narrow(0) || is_narrow(1);
  count_operations(row, step, is_half);
  if (step.product) count_product(row, step, is_half);
}

inline void count_pointwise(Row row, const Step& step) {
  const auto is_broadcast = [&](const Read& read) { return 1 < read.value->size && read.value->size < step.size; };
  AT("iterations") += step.elements();
  row[COLUMNS_OF("work.", WORKS, ".vector")[step.work]] += step.elements() * step.cost;
  if (step.is_wide) AT("work.wide.vector") += step.elements();
  AT("load.broadcast") += step.elements() * sum(step.reads, is_broadcast);
}

inline void count_step(Row row, const Step& step) {
  const Op& op = *step.op;
  if (op.is("permute", "relayout", "depth_to_space", "space_to_depth")) {
    AT("bytes.transposed") += sum(step.outputs, [](auto* value) { return value->bytes(); });
    AT("code.gathers") += 1;
  } else if (op.form == Form::LOOKUP || op.is("scatter")) {
    AT("load.gathered") += most_touched(step);
    AT("code.gathers") += 1;
  } else if (op.form == Form::LIBRARY) {
    count_library_step(row, step);
  } else if (op.form == Form::WINDOW || op.form == Form::SPREAD) {
    AT("fold.windows") += step.elements();
    AT("code.gathers") += 1;
  } else if (step.extent > 1) {
    count_fold(row, step);
  } else if (!op.is_reshape) {
    count_pointwise(row, step);
  }
  if (!op.is_reshape) AT("code.ops") += 1;
}

inline void count_traffic(Row row, const Group& group, Workspace& workspace) {
  PerValue<bool> is_made(workspace);
  workspace.in_memory.assign(group.written.begin(), group.written.end());
  for (const Value* value : group.written) workspace.role(value).footprint = value->bytes();
  for (const Step* step : group.steps) {
    const double most = most_touched(*step);
    for (const auto& [value, access, repeated, is_viewed] : step->pieces.empty() ? step->reads : step->pieces) {
      if (is_made[value] || value->is_immediate) continue;
      const double used = std::min(workspace.move(value, access)->used_bytes, most * value->dtype->bytes);
      double& footprint = workspace.footprint(value);
      footprint = std::min(footprint + used, workspace.move(value, value->own)->used_bytes);
    }
    for (const Value* value : step->outputs) {
      is_made[value] = true;
      double& footprint = workspace.role(value).footprint;
      if (step->op->is("scatter")) footprint = std::min(footprint, most * value->dtype->bytes);
    }
  }
  for (std::size_t at = 0; at < workspace.in_memory.size(); ++at) {
    const bool is_written = at < group.written.size();
    row[is_written ? COLUMN("bytes.written") : COLUMN("bytes.read")] += workspace.footprint(workspace.in_memory[at]);
  }
}

inline void count(Row row, const Group& group, Workspace& workspace) {
  AT("loops") = double(group.nodes.size());
  const bool does_work = any(group.steps, [](auto* step) { return !step->op->is_reshape; });
  if (!does_work) return;  // the memory is only relabelled
  const Step* main = group.steps[0];
  for (const Step* step : group.steps) {
    count_step(row, *step);
    if (std::tie(step->size, step->extent) > std::tie(main->size, main->extent)) main = step;
  }
  AT("kernels") = std::max(AT("kernels.library"), 1.0);
  AT("main.size") = double(main->size);
  for (const Value* value : main->outputs) AT("main.item_bytes") = std::max(AT("main.item_bytes"), value->dtype->bytes);
  count_traffic(row, group, workspace);
}

}  // namespace fusecost::one_kernel
