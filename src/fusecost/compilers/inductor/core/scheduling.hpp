// Predicts which buffers share a kernel, and which loops each kernel runs.
//
// A buffer's stage counts the dependencies before it that force a new kernel. Within a stage, buffers that pass a value
// or read the same elements share a kernel, one per reduction space. Nothing depends on the order of the buffers.
#pragma once

#include "lowering.hpp"
#include "support/native/disjoint_sets.hpp"
#include "walk.hpp"

namespace fusecost::inductor {

// When Triton kernels split a reduction in two, and when they keep a whole row in registers: {inner, outer}.
constexpr Int SPLIT_BELOW_ROWS_PER_CORE[] = {2, 64};
constexpr Int SPLIT_ABOVE_EXTENT[] = {8192, 128};
constexpr Int PERSISTENT_EXTENT[] = {1024, 64};

struct Reduction {
  Access space;
  Int rows, extent;
  bool is_inner;  // it folds along the axis that is contiguous in memory
  bool is_split;  // it takes a second kernel
  bool is_persistent;
  bool shares_loop;  // with pointwise work on its input. C++ always loops over rows first, whatever the strides

  // How many elements one program folds.
  Int serial_extent() const { return is_split ? SPLIT_ABOVE_EXTENT[!is_inner] : extent; }
  auto rank() const { return std::tie(is_inner, is_split, extent, space, rows, is_persistent, shares_loop); }
};

inline bool is_same(const Reduction* a, const Reduction* b) { return a == b || (a && b && a->rank() == b->rank()); }

struct Loop {
  List<const Buffer*> buffers;
  List<const Evaluation*> ops{};
  List<const Move*> loads{};  // those that come from memory
  List<const Move*> stores{};
  Int overwrites = 0;  // stores that go where it loads from

  Int size() const { return buffers[0]->size; }
};

struct Kernel {
  const Reduction* reduction;
  List<Loop> loops;
};

struct Slot {
  std::size_t number;
  const Buffer* buffer;
  const Reduction* reduction;
  Int stage = 0;
  Int phase = 0;  // reductions that must finish before it, within its kernel
  Hash nest = 0;  // equal for buffers whose loops are the same; FLAT if there is only one
};

constexpr Hash FLAT = 1;

// C++ merges each buffer's loops as far as its own accesses allow, and then fuses only nests that are alike.
inline Hash nest_of(const Buffer& buffer, Context& context) {
  AxesSet addresses, dividers;
  addresses.reserve(buffer.body->loads.size() + buffer.values.size());
  for (const Move* move : buffer.body->loads) addresses.push_back(move->address.axes);
  for (const Value* value : buffer.values)
    addresses.push_back(context.workspace.move(value, buffer.place)->address.axes);
  for (const Evaluation* op : buffer.body->ops) {
    if (op->mask) dividers.push_back(op->mask.axes);
    if (op->step->op->is("iota")) dividers.push_back(op->access.axes);
  }
  if (buffer.space) dividers.push_back(buffer.space.axes);
  const Walk path = walk(std::move(addresses), std::move(dividers), buffer.size, context.codegen);
  Hash nest = 0;
  for (const Axis& loop : path.loops) nest += mixed(FLAT, loop.second);  // in any order
  return path.loops.size() > 1 ? nest : FLAT;
}

// A flat buffer that is alone of its kind takes on the nest of a pointwise one beside it.
inline void align_nests(const List<Slot*>& component) {
  struct OfSize {
    Int flat = 0;
    Hash other = FLAT;  // the first nest that is not
  };
  Map<Int, OfSize> by_size;
  for (const Slot* slot : component) {
    if (slot->buffer->space) continue;
    OfSize& its = by_size[slot->buffer->size];
    its.flat += slot->nest == FLAT;
    if (its.other == FLAT) its.other = slot->nest;
  }
  for (Slot* slot : component) {
    if (slot->nest != FLAT || slot->buffer->space) continue;
    if (const OfSize& its = by_size[slot->buffer->size]; its.flat == 1) slot->nest = its.other;
  }
}

using Components = DisjointSets<List<std::size_t>>;  // of the slots that may share a kernel

inline const Reduction* reduction_of(const Buffer& buffer, const Codegen& codegen) {
  if (!buffer.space) return nullptr;
  const Int extent = buffer.step->extent, rows = floor_div(buffer.size, extent);
  AxesSet addresses;
  for (const Move* move : buffer.body->loads) addresses.push_back(move->address.axes);
  const Walk path = walk(std::move(addresses), {buffer.space.axes}, buffer.size, codegen);
  const bool is_outer = along(buffer.space.axes, path.span) != 0;
  if (!codegen.is_triton) {
    return scratch_copy(Reduction{buffer.space, rows, extent, !is_outer, false, false, !is_outer && !path.tiled});
  }
  const bool has_few_rows = rows < SPLIT_BELOW_ROWS_PER_CORE[is_outer] * codegen.device.cores;
  const bool is_split = has_few_rows && extent > SPLIT_ABOVE_EXTENT[is_outer];
  const bool is_persistent = extent <= PERSISTENT_EXTENT[is_outer];
  return scratch_copy(Reduction{buffer.space, rows, extent, !is_outer, is_split, is_persistent, true});
}

inline bool can_follow(const Slot& maker, const Slot& slot, const Move& load) {
  if (maker.buffer->stands_alone || slot.buffer->step->form == Form::LIBRARY) return false;
  if (!is_permutation(load.access, load.value->size)) return false;
  if (slot.buffer->size == load.value->size) return !slot.reduction || slot.reduction->shares_loop;
  const Reduction* reduction = maker.reduction;
  if (!reduction || reduction->is_split || !reduction->shares_loop) return false;
  return load.access == reduction->space;  // each row's result is broadcast back along that row
}

inline void place_slot(Slot& slot, Components& components, Context& context) {
  List<Slot*> makers;
  for (const Move* load : slot.buffer->body->loads) {
    for (Slot* maker : context.states[load->value].makers) {
      slot.stage = std::max(slot.stage, maker->stage + !can_follow(*maker, slot, *load));
      makers.push_back(maker);
    }
  }
  const Reduction* shared = slot.reduction;
  for (const Slot* maker : makers) {
    if (maker->stage != slot.stage || !maker->reduction) continue;
    if (shared && !is_same(shared, maker->reduction)) {
      ++slot.stage;
      return;
    }
    shared = maker->reduction;
  }
  slot.reduction = shared;
  for (Slot* maker : makers) {
    if (maker->stage != slot.stage) continue;
    slot.phase = std::max(slot.phase, maker->phase + bool(maker->buffer->space));
    components.join(maker->number, slot.number);
  }
}

// Whether Triton folds the columns of a large, tall matrix in the kernel that folds its rows.
inline bool rides_along(const Reduction& outer, const Reduction& inner) {
  const bool crosses = outer.is_split && !outer.is_inner && outer.rows == inner.extent && outer.extent == inner.rows;
  return crosses && inner.rows >= std::max<Int>(4096, times(2, inner.extent)) &&
         times(inner.rows, inner.extent) >= 5 << 20;
}

inline void add_kernels(const List<Slot*>& component, List<Kernel>& kernels) {
  const Reduction* host = nullptr;
  for (const Slot* slot : component) {
    const Reduction* own = slot->reduction;
    if (own && own->shares_loop && (!host || host->rank() < own->rank())) host = own;
  }
  const std::size_t first = kernels.size();
  Map<std::tuple<std::size_t, Int, Int, Hash>, std::size_t> loops;  // by kernel, size, phase and nest
  for (const Slot* slot : component) {
    const bool joins_host = !slot->reduction || (host && rides_along(*slot->reduction, *host));
    const Reduction* reduction = joins_host ? host : slot->reduction;
    std::size_t at = first;
    while (at < kernels.size() && !is_same(kernels[at].reduction, reduction)) ++at;
    if (at == kernels.size()) kernels.push_back({reduction, {}});
    const Int phase = reduction && reduction->is_persistent ? 0 : slot->phase;
    const auto [loop, is_new] =
        loops.try_emplace({at, slot->buffer->size, phase, slot->nest}, kernels[at].loops.size());
    if (is_new) kernels[at].loops.emplace_back();
    kernels[at].loops[loop->second].buffers.push_back(slot->buffer);
  }
}

// Each loop has only its buffers so far.
inline List<Kernel> schedule(const List<Buffer>& buffers, Context& context) {
  const Codegen& codegen = context.codegen;
  List<Kernel> kernels;
  if (buffers.size() == 1) {
    kernels.push_back({reduction_of(buffers[0], codegen), List<Loop>(1)});
    kernels[0].loops[0].buffers = {&buffers[0]};
    return kernels;
  }
  List<Slot> slots;
  slots.reserve(buffers.size());
  for (const Buffer& buffer : buffers) slots.push_back({slots.size(), &buffer, reduction_of(buffer, codegen)});
  Components components(slots.size());
  Map<std::pair<Int, const void*>, std::size_t> first;  // in a stage, to make a load or to copy a concatenation's piece
  for (Slot& slot : slots) {
    const Buffer& buffer = *slot.buffer;
    const Form form = buffer.step->form;
    place_slot(slot, components, context);
    if (codegen.is_traced) slot.nest = nest_of(buffer, context);
    const auto join_first_with = [&](const void* shared) {
      components.join(first.try_emplace({slot.stage, shared}, slot.number).first->second, slot.number);
    };
    for (const Value* value : buffer.values) context.states[value].makers.push_back(&slot);
    if (form != Form::LIBRARY) std::for_each(buffer.body->loads.begin(), buffer.body->loads.end(), join_first_with);
    if (codegen.is_triton && form == Form::CONCAT && buffer.body->ops.empty() && !slot.stage) {
      join_first_with(buffer.step);  // one kernel copies all the inputs' pieces
    }
  }
  List<List<Slot*>> by_root(slots.size());
  for (Slot& slot : slots) by_root[components.root(slot.number)].push_back(&slot);
  for (const Slot& slot : slots) {
    const List<Slot*>& component = by_root[components.root(slot.number)];
    if (component[0] != &slot) continue;
    if (codegen.is_traced) align_nests(component);
    add_kernels(component, kernels);
  }
  return kernels;
}

}  // namespace fusecost::inductor
