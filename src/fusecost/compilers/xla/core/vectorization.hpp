// What each loop's body holds, and whether LLVM then vectorizes it.
#pragma once

#include "loops.hpp"

namespace fusecost::xla {

struct Body {
  double cost = 0;  // of one iteration, in additions
  double loads = 0, strided = 0, gathers = 0, irregular = 0, invariant = 0, calls = 0, folds = 0;
  double inner_tests = 0, outer_tests = 0, depth = 0, guarded_loads = 0, guarded_cost = 0;
  double tiny_folds = 0;              // of which the steps are unrolled, though XLA emits a loop
  double stride = 0, item_bytes = 0;  // the greatest of its loads
  bool is_vector = true;
};

inline bool is_invariant(const Access& access, const Loop& loop) {
  return access.axes->is_broadcast ? !along(access.axes, loop.span) && loop.trips > 1 : !access.axes->moves;
}

inline double parts_of_number(const Step& step) {
  return any(step.outputs, [](auto* value) { return value->dtype->name.rfind("complex", 0) == 0; }) ? 4 : 1;
}

inline bool is_float_remainder(const Step& step) {
  const auto is_float = [](const Value* value) { return value->dtype->name.find("float") != std::string::npos; };
  return step.op->is("mod") && any(step.outputs, is_float);
}

// XLA has no vector code for these, so each element is a call into the C library.
inline bool is_call(const Step& step, bool is_early) {
  if (step.work == TRIG) return step.is_wide || (is_early && !step.op->is("tan"));
  if (step.work == CONVERT)
    return is_early && any(step.outputs, [](auto* to) { return to->dtype->name == "bfloat16"; });
  return step.work == SPECIAL || is_float_remainder(step);
}

// Whether a row of the loop runs over several rows of the tensor, as after a reshape. Each address then takes a
// division. The emitter of loops sees that contiguous rows need none, but that of tiles does not.
inline bool wraps(const Move& move, const Loop& loop, bool is_tiled) {
  if (move.address.irregular) return true;
  const Int row_span = times(loop.span, loop.trips);
  if (is_tiled && loop.unrolled == 1 && along(move.address.axes, 1) == 1 && move.value->row < loop.trips) return true;
  Int end = 1;
  for (const Axis& axis : move.address.axes->list) {
    end = times(end, axis.first);
    if (end > loop.span) return end < row_span && &axis != &move.address.axes->list.back();
  }
  return false;
}

inline void add_op(Body& body, const Evaluated& op, const Loop& loop, bool is_early) {
  const double cost = op.step->cost * op.use.copies;
  body.inner_tests += double(op.inner_tests) * op.use.copies;
  body.outer_tests += double(op.outer_tests) * op.use.copies;
  if (is_invariant(op.use.access, loop)) return;
  body.cost += cost * op.use.share;
  body.calls += is_call(*op.step, is_early) * op.use.copies;
  if (op.use.depth) body.guarded_cost += cost;
  if (op.step->form == Form::REDUCE && op.step->own.copies > 1) body.tiny_folds += op.use.copies;
}

inline void add_load(Body& body, const Moved& load, const Loop& loop, bool is_tiled) {
  const Access& address = load.move->address;
  const double copies = load.use.copies;
  if (is_invariant(address, loop)) {
    body.invariant += copies;
    return;
  }
  const Int stride = along(address.axes, loop.span);
  body.loads += copies;
  body.cost += copies * load.use.share;
  body.gathers += (stride == INDIRECT) * copies;
  body.strided += (stride > loop.unrolled) * copies;
  body.irregular += wraps(*load.move, loop, is_tiled) * copies;
  body.stride = std::max(body.stride, double(stride));
  body.item_bytes = std::max(body.item_bytes, load.move->value->dtype->bytes);
  body.depth = std::max(body.depth, double(load.use.depth));
  if (load.use.depth) body.guarded_loads += copies;
}

inline List<Body> bodies_of(const Kernel& kernel, const Nest& nest, bool is_early) {
  List<Body> bodies(nest.loops.size());
  for (const Evaluated& op : nest.ops) add_op(bodies[op.use.loop], op, nest.loops[op.use.loop], is_early);
  for (const Moved& load : nest.loads)
    add_load(bodies[load.use.loop], load, nest.loops[load.use.loop], kernel.is_tiled);
  for (const Loop& loop : nest.loops) bodies[0].folds += loop.fold != nullptr;
  for (std::size_t at = 0; at < bodies.size(); ++at) {
    Body& body = bodies[at];
    const Loop& loop = nest.loops[at];
    const bool has_branches = body.inner_tests || (body.outer_tests && body.guarded_loads > 2);
    const bool is_serial_fold = loop.fold && (loop.span > 1 || loop.fold->op->is("argmax", "extremum_with_index"));
    body.is_vector = !has_branches && !body.folds && !body.irregular && loop.trips >= 4 && !is_serial_fold;
  }
  // A tile's vectors lie along the last axis, however short.
  if (kernel.is_tiled && any(kernel.root().outputs, [](auto* value) { return value->ends_in_one; })) {
    bodies[0].is_vector = false;
  }
  return bodies;
}

}  // namespace fusecost::xla
