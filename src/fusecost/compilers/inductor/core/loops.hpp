// Counts a group as Inductor would compile it: through each stage, and then over the loops that come out.
#pragma once

#include "features/core/library_calls.hpp"
#include "launches.hpp"
#include "loop_costs.hpp"
#include "threads.hpp"
#include "traffic.hpp"

namespace fusecost::inductor {

// What is used only in the loop that makes it stays in registers.
inline void fill_ops_and_loads(Loop& loop, Context& context) {
  for (const Buffer* buffer : loop.buffers) {
    for (const Value* value : buffer->values) context.states[value].made_in = &loop;
  }
  for (const Buffer* buffer : loop.buffers) {
    append(loop.ops, buffer->body->ops);
    for (const Move* load : buffer->body->loads) {
      State& state = context.states[load->value];
      if (state.made_in == &loop) continue;
      loop.loads.push_back(load);
      state.is_loaded = true;
      state.last_loaded_in = &loop;
    }
  }
  if (loop.buffers.size() > 1) {
    make_distinct(loop.ops);
    make_distinct(loop.loads);
  }
}

inline void fill_stores(Loop& loop, Context& context) {
  for (const Buffer* buffer : loop.buffers) {
    for (const Value* value : buffer->values) {
      const State& state = context.states[value];
      const bool is_needed_unread = state.is_part_of_another || state.is_needed_anyway;
      const bool is_needed = context.workspace.role(value).is_written || state.is_loaded || is_needed_unread;
      const Access place =
          state.home ? context.workspace.axes.compose(buffer->place, state.place_at_home) : buffer->place;
      if (is_needed) loop.stores.push_back(context.workspace.move(state.home ? state.home : value, place));
    }
  }
}

constexpr int MOST_DISPLACED = 32;

// Gives a buffer the memory of one that it loads, if need be by finding another for the buffer that has that now.
// To take the first that is free would depend on the order of the loads, which is that of their addresses.
inline bool find_room(const Buffer* buffer, const Buffer* seeker, const Loop& loop, Context& context, int depth = 0) {
  const Value* value = buffer->values[0];
  for (const Move* load : buffer->body->loads) {
    State& old = context.states[load->value];
    if (!old.made_in || old.last_loaded_in != &loop || old.home || old.sought_by == seeker) continue;
    const bool fits =
        load->access == value->own && load->value->size == value->size && load->value->dtype == value->dtype;
    const auto is_other = [&](auto* each) { return each->value == load->value && each != load; };
    if (!fits || context.workspace.role(load->value).is_written || any(loop.loads, is_other)) continue;
    old.sought_by = seeker;
    if (!old.overwritten_by ||
        (depth < MOST_DISPLACED && find_room(old.overwritten_by, seeker, loop, context, depth + 1))) {
      old.overwritten_by = buffer;
      return true;
    }
  }
  return false;
}

// A buffer is written over one of the group's own, if it is the last to read that, and does so element by element.
inline void reuse_buffers(Loop& loop, Context& context) {
  for (const Move* store : loop.stores) context.states[store->value].last_stored_in = &loop;
  for (const Buffer* buffer : loop.buffers) {
    if (buffer->space || buffer->values.size() != 1 || buffer->place != buffer->values[0]->own) continue;
    State& state = context.states[buffer->values[0]];
    if (state.last_stored_in != &loop || !find_room(buffer, buffer, loop, context)) continue;
    state.overwrites = true;
    loop.overwrites += 1;
  }
}

// The step that a library runs in the place of this kernel, if there is one.
inline const Step* library_step(const Kernel& kernel) {
  const Buffer& first = *kernel.loops[0].buffers[0];
  return first.stands_alone && first.step->form == Form::LIBRARY ? first.step : nullptr;
}

inline void count_library_call(Row row, const Step& step, Context& context) {
  const bool is_half = !step.reads.empty() && step.reads[0].value->dtype->bytes < 4;
  count_operations(row, step, is_half);
  if (!step.product || !context.codegen.is_revised) return;
  // Whether each operand is laid out as its shape says: libraries have a routine for each combination.
  const auto is_plain = [&](const Read& read) {
    return context.workspace.move(read.value, read.access)->address.axes->unit_span <= 1;
  };
  const std::size_t at = step.product == MATMUL ? step.reads.size() - 2 : 0;
  const bool first = is_plain(step.reads.at(at));
  const bool second = is_plain(step.reads.at(at + 1));
  count_product(row, step, is_half, step.product == MATMUL && first && !second);
  AT("cube.first_plain") = first;
  AT("cube.second_plain") = second;
}

// For each of the group's steps, how many elements the loops evaluate it for, once it is inlined.
inline List<double> count_evaluations(const List<Kernel>& kernels, const Group& group, const Workspace& workspace) {
  List<double> evaluated(group.steps.size());
  for (const Kernel& kernel : kernels) {
    if (library_step(kernel)) continue;
    for (const Loop& loop : kernel.loops) {
      for (const Evaluation* op : loop.ops) evaluated[workspace.place_of(op->step)] += double(loop.size()) * op->copies;
    }
  }
  return evaluated;
}

inline void describe_evaluations(Row row, const Group& group, const List<double>& evaluated) {
  double needed = 0, done = 0;
  for (std::size_t at = 0; at < group.steps.size(); ++at) {
    if (evaluated[at] == 0) continue;
    const Step& step = *group.steps[at];
    const double repeats = evaluated[at] / step.elements();
    needed += step.elements() * step.cost;
    done += evaluated[at] * step.cost;
    AT("evaluations.max") = std::max(AT("evaluations.max"), repeats);
    if (step.cost > 3) AT("evaluations.heavy") = std::max(AT("evaluations.heavy"), repeats);
  }
  AT("evaluations.mean") = needed ? done / needed : 1;
}

inline void describe_main_loop(Row row, const List<Outline>& outlines) {
  const Outline& main = *std::max_element(outlines.begin(), outlines.end());
  set_columns(row, COLUMNS_OF("main.", OUTLINE), main);
  const double work = sum(outlines, [](const Outline& outline) { return outline[0]; });
  AT("main.share") = main[0] / (work ? work : 1);
  List<double> sizes;
  for (const Outline& outline : outlines) sizes.push_back(outline[1]);
  make_distinct(sizes);
  AT("spaces") = double(sizes.size());
}

inline void describe_largest_reduction(Row row, const List<Kernel>& kernels) {
  std::tuple<Int, Int, bool, bool, std::size_t> largest{};
  for (const auto& [reduction, loops] : kernels) {
    if (!reduction) continue;
    const Int size = times(reduction->rows, reduction->extent);
    largest = std::max(largest, {size, reduction->extent, reduction->is_inner, reduction->is_persistent, loops.size()});
  }
  const auto [size, extent, is_inner, is_persistent, loops] = largest;
  if (!loops) return;
  AT("reduction.rows") = double(floor_div(size, extent));
  AT("reduction.extent") = double(extent);
  AT("reduction.inner") = is_inner;
  AT("reduction.persistent") = is_persistent;
  AT("reduction.loops") = double(loops);
  AT("reduction.fill") = double(extent) / double(power_of_two(extent));
}

inline void count_kernels(Row row, const List<Kernel>& kernels, Context& context) {
  const Codegen& codegen = context.codegen;
  List<Outline> outlines;
  launches::Launch launch{};
  Sharing sharing(codegen.device);
  for (const Kernel& kernel : kernels) {
    AT("kernels") += 1;
    if (kernel.reduction) {
      AT("kernels.reduction") += 1;
      AT("kernels.split") += kernel.reduction->is_split;
    }
    if (const Step* step = library_step(kernel)) {
      count_library_call(row, *step, context);
      sharing.add_library_call(*step);
      continue;
    }
    if (codegen.is_triton && codegen.is_revised)
      launch = std::max(launch, launches::count(row, kernel, codegen.device));
    for (const Loop& loop : kernel.loops) {
      outlines.push_back(count_loop(row, loop, kernel.reduction, codegen));
      sharing.add_loop(loop, kernel.reduction, outlines.back()[0]);
    }
  }
  if (!codegen.is_triton) sharing.count(row);
  if (outlines.empty()) return;
  describe_main_loop(row, outlines);
  describe_largest_reduction(row, kernels);
  set_columns(row, COLUMNS_OF("launch.", launches::LAUNCH), launch);
}

// A group through all the stages.
struct Lowered {
  Context context;
  List<Buffer> buffers;
  List<Kernel> kernels;

  Lowered(const Group& group, Workspace& workspace, const Codegen& codegen)
      : context{workspace, codegen}, buffers(Lowering(context).lower(group)), kernels(schedule(buffers, context)) {
    for (const auto fill : {fill_ops_and_loads, fill_stores}) {  // what is stored depends on every loop's loads
      for (Kernel& kernel : kernels) {
        for (Loop& loop : kernel.loops) fill(loop, context);
      }
    }
  }
};

inline void count(Row row, const Group& group, Workspace& workspace, const Codegen& codegen) {
  Lowered lowered(group, workspace, codegen);
  for (Kernel& kernel : lowered.kernels) {
    for (Loop& loop : kernel.loops) {
      if (codegen.is_traced && !library_step(kernel)) reuse_buffers(loop, lowered.context);
    }
    count_traffic(row, kernel, lowered.context);
  }
  count_kernels(row, lowered.kernels, lowered.context);
  describe_evaluations(row, group, count_evaluations(lowered.kernels, group, workspace));
  for (const Value* value : workspace.in_memory) {
    const State& state = lowered.context.states[value];
    if (state.made_in && !state.is_part_of_another && !state.overwrites) AT("allocations") += 1;
    if (state.overwritten_by) workspace.role(value).footprint = 0;
  }
}

}  // namespace fusecost::inductor
