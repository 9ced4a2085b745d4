// A group of nodes as a row of numbers.
#pragma once

#include "launches.hpp"
#include "../../../features/core/library_calls.hpp"
#include "loop_costs.hpp"
#include "../../../features/core/one_kernel.hpp"
#include "traffic.hpp"

namespace fusecost {

// Gives each loop its ops, loads and stores. What is used only in the loop that makes it stays in registers.
inline void fill_loops(List<Kernel>& kernels, Program& program) {
  List<Loop*> loops;
  for (Kernel& kernel : kernels) {
    for (Loop& loop : kernel.loops) loops.push_back(&loop);
  }
  for (Loop* loop : loops) {
    const bool is_shared = loop->buffers.size() > 1;
    for (const Buffer* buffer : loop->buffers) {
      for (Value* value : buffer->values) program.local(value).made_in = loop;
    }
    for (const Buffer* buffer : loop->buffers) {
      loop->ops.insert(loop->ops.end(), buffer->body->ops.begin(), buffer->body->ops.end());
      for (const Move* load : buffer->body->loads) {
        Local& state = program.local(load->value);
        if (state.made_in != loop) loop->loads.push_back(load), state.is_loaded = true;
      }
    }
    if (is_shared) make_distinct(loop->ops), make_distinct(loop->loads);
  }
  for (Loop* loop : loops) {
    for (const Buffer* buffer : loop->buffers) {
      for (Value* value : buffer->values) {
        const Local& state = program.local(value);
        if (state.is_written || state.is_loaded) loop->stores.push_back(program.move(value, buffer->place));
      }
    }
  }
}

// How many times each op is evaluated per element, once inlined.
inline void describe_evaluations(Row row, const Group& group) {
  double needed = 0, done = 0;
  for (const Step* step : group.steps) {
    if (!step->evaluated) continue;
    const double once = double(step->size) * double(step->own.copies), repeats = step->evaluated / once;
    needed += once * step->cost, done += step->evaluated * step->cost;
    AT("evaluations.max") = std::max(AT("evaluations.max"), repeats);
    if (step->cost > 3) AT("evaluations.heavy") = std::max(AT("evaluations.heavy"), repeats);
  }
  AT("evaluations.mean") = needed ? done / needed : 1;
}

inline void describe_loops(Row row, const List<Kernel>& kernels, const List<Outline>& outlines) {
  if (outlines.empty()) return;
  const Outline& main = *std::max_element(outlines.begin(), outlines.end());
  const auto& main_columns = COLUMNS_OF("main.", OUTLINE);
  for (std::size_t at = 1; at < main.size(); ++at) row[main_columns[at - 1]] = main[at];
  const double work = sum(outlines, [](const Outline& outline) { return outline[0]; });
  AT("main.share") = main[0] / (work ? work : 1);
  List<double> sizes;
  for (const Outline& outline : outlines) sizes.push_back(outline[1]);
  make_distinct(sizes);
  AT("spaces") = double(sizes.size());
  std::tuple<Int, Int, bool, bool, std::size_t> largest{};
  for (const auto& [reduction, loops] : kernels) {
    if (!reduction) continue;
    const Int size = times(reduction->rows, reduction->extent);
    largest = std::max(largest, {size, reduction->extent, reduction->is_inner, reduction->is_persistent, loops.size()});
  }
  if (const auto [size, extent, is_inner, is_persistent, loops] = largest; loops) {
    AT("reduction.rows") = double(floor_div(size, extent)), AT("reduction.extent") = double(extent);
    AT("reduction.inner") = is_inner, AT("reduction.persistent") = is_persistent, AT("reduction.loops") = double(loops);
    AT("reduction.fill") = double(extent) / double(power_of_two(extent));
  }
}

// As Inductor would compile it. Returns the values in memory, each with its footprint set.
inline List<Value*> count_loops(Row row, const Group& group, Program& program, const Codegen& codegen) {
  const List<Buffer> buffers = Lowering(program, codegen).lower(group);
  List<Kernel> kernels = schedule(buffers, program, codegen);
  fill_loops(kernels, program);
  List<Value*> in_memory;
  List<Outline> outlines;
  launches::Launch launch{};
  for (Step* step : group.steps) step->evaluated = 0;
  for (const Kernel& kernel : kernels) {
    count_kernel_traffic(row, kernel, program, in_memory);
    if (kernel.reduction) AT("kernels.reduction") += 1, AT("kernels.split") += kernel.reduction->is_split;
    if (const Buffer& first = *kernel.loops[0].buffers[0];
        first.stands_alone && first.step->op->form == Form::LIBRARY) {
      count_library_call(row, *first.step, program, codegen);
      continue;
    }
    if (codegen.is_gpu && codegen.version > 1) launch = std::max(launch, launches::count(row, kernel));
    for (const Loop& loop : kernel.loops) {
      outlines.push_back(count_loop(row, loop, kernel.reduction, codegen));
      for (const Evaluation* op : loop.ops) op->step->evaluated += double(loop.size()) * op->copies;
    }
  }
  AT("kernels") = double(kernels.size());
  AT("allocations") = sum(in_memory, [&](Value* value) { return program.local(value).made_in != nullptr; });
  describe_evaluations(row, group);
  describe_loops(row, kernels, outlines);
  const auto& launch_columns = COLUMNS_OF("launch.", launches::LAUNCH);
  for (std::size_t at = 1; at < launch.size(); ++at) row[launch_columns[at - 1]] = launch[at];
  return in_memory;
}

// The row must start as zeros.
inline void describe(Row row, const Group& group, Program& program, const Codegen& codegen) {
  AT("calls") = 1, AT("schema_version") = double(codegen.version);
  for (Value* value :
       codegen.is_tiled ? tiles::count_kernel(row, group, program) : count_loops(row, group, program, codegen)) {
    AT("arguments") += 1, AT("footprint") += program.local(value).footprint;
    row[value->dtype->column] += 1, row[value->format_column] += 1;
  }
  for (const Step* step : group.steps) row[step->op->column] += 1, row[step->op->category_column] += 1;
  count_cache_misses(row);
}

}  // namespace fusecost
