// Predicts whether a loop runs as vectors, how wide they are, and what is left to scalar code.
#pragma once

#include "scheduling.hpp"

namespace fusecost::inductor {

// C++ gives up on vectors when this share of a loop's ops, or this many, are scattered accesses.
constexpr double SCATTERED_SHARE = 0.12, SCATTERED_COUNT = 35;

inline bool is_scattered(Pattern pattern) { return pattern == STRIDED || pattern == GATHERED; }

// What follows from a loop's loads and stores alone.
struct Accesses {
  List<const Move*> stores;  // those that have a say in how it is walked
  Walk path;
  Int lanes = 0, stride = 0;
  double widest = 0, loads = 0, copies = 0, scattered = 0;
  double ops = 0;    // as Inductor counts them: a conversion for each half-precision access, and several for each mask
  double masks = 0;  // this and the two before it are of the whole trace, where the codegen `is_traced`
};

// Inductor decides before it shares any subexpression, or finds that a buffer needs no memory.
inline void count_trace(Accesses& found, const Loop& loop) {
  const bool computes_addresses =
      any(loop.ops, [](auto* op) { return op->step->op->is("reorder", "mirror_pad", "pool_backward"); });
  const auto is_scattered_at = [&](const Move& move) {
    const Pattern pattern = found.path.pattern(move.address.axes);
    return pattern == STRIDED || (pattern == GATHERED && computes_addresses) ||
           (move.address.irregular && pattern != BROADCAST);
  };
  found.ops = found.scattered = 0;
  for (const Buffer* buffer : loop.buffers) {
    const Trace& trace = buffer->body->trace;
    found.ops += trace.ops + double(std::max<std::size_t>(buffer->values.size(), 1));
    found.masks += trace.masks;
    for (const auto& [move, times] : trace.loads) found.scattered += times * is_scattered_at(*move);
  }
  for (const Move* store : found.stores) found.scattered += is_scattered_at(*store);
}

inline Accesses accesses_of(const Loop& loop, const Reduction* folding, const Codegen& codegen) {
  Accesses found;
  for (const Move* store : loop.stores) {
    // A mean is divided, and only then stored where it belongs, by a loop of its own.
    const auto is_its_mean = [&](const Buffer* buffer) {
      return buffer->step->op->is("mean") &&
             any(buffer->values, [&](const Value* value) { return value == store->value; });
    };
    if (!folding || !codegen.is_revised || !any(loop.buffers, is_its_mean)) found.stores.push_back(store);
  }
  const std::array<const List<const Move*>*, 2> moves = {&loop.loads, &found.stores};
  AxesSet addresses, dividers;
  addresses.reserve(loop.loads.size() + found.stores.size());
  for (const auto* side : moves) {
    for (const Move* move : *side) addresses.push_back(move->address.axes);
  }
  for (const Evaluation* op : loop.ops) {
    if (op->mask) dividers.push_back(op->mask.axes);
    if (codegen.is_traced && op->step->op->is("iota")) dividers.push_back(op->access.axes);
  }
  if (folding) dividers.push_back(folding->space.axes);
  found.path = walk(std::move(addresses), std::move(dividers), loop.size(), codegen);
  const Walk& path = found.path;
  for (const auto* side : moves) {
    for (const Move* move : *side) {
      const Access& at = move->address;
      const double bytes = move->value->dtype->bytes, copies = double(at.copies);
      const Pattern pattern = path.pattern(at.axes);
      found.widest = std::max(found.widest, bytes);
      found.copies = std::max(found.copies, copies);
      found.stride = std::max(found.stride, along(at.axes, path.span));
      // The compiler takes a looked-up index for one that stays put.
      const bool is_lookup = pattern == GATHERED && !at.masked && codegen.is_revised;
      if (is_scattered(pattern) && !is_lookup) found.scattered += copies;
      found.ops += copies * (1 + (bytes == 2) + 8 * at.masked);
      if (side == &loop.loads) found.loads += copies;
    }
  }
  found.lanes = codegen.device.lanes() * (found.widest == 2 && path.inner >= 2 * codegen.device.lanes() ? 2 : 1);
  if (!found.widest) found.widest = 4;
  if (codegen.is_traced) count_trace(found, loop);
  return found;
}

inline double count_ops(const Loop& loop, const Accesses& accesses, const Codegen& codegen) {
  if (codegen.is_traced) return accesses.ops;
  return accesses.ops + sum(loop.ops, [](auto* op) { return op->step->work == CONVERT ? 0 : op->copies; });
}

// Lookups whose positions are integer arithmetic on the loop's own count, as in a mirrored pad or a roll.
//
// The compiler folds that arithmetic into the address, and then sees that the address is not contiguous.
inline double computed_lookups(const Loop& loop, const Walk& path) {
  const double lookups =
      sum(loop.loads, [&](auto* move) { return path.pattern(move->address.axes) == GATHERED ? move->copies : 0; });
  const auto indexes_by = [&](auto... names) {
    return any(loop.ops, [&](const Evaluation* op) {
      return (op->step->is_wide || op->step->op->is("iota")) && op->step->op->is(names...) &&
             along(op->access.axes, path.span);
    });
  };
  if (!lookups || !indexes_by("iota") || indexes_by("cast")) return 0;
  return indexes_by("abs", "mod", "maximum", "minimum") ? lookups : 0;
}

inline bool stays_scalar(const Loop& loop, const Accesses& accesses, bool folds, const Codegen& codegen) {
  const bool is_revised = codegen.is_revised;
  const Int lanes = is_revised ? codegen.device.lanes() * (accesses.widest == 2 ? 2 : 1) : accesses.lanes;
  const bool is_short = times(accesses.path.inner, 4) < lanes;
  if (accesses.path.tiled && is_revised) return is_short;
  if (const double computed = is_revised ? computed_lookups(loop, accesses.path) : 0) {
    const auto copies = [](auto* op) { return op->step->work == CONVERT || op->step->work == INDEX ? 0 : op->copies; };
    const double ops = codegen.is_traced ? accesses.ops - computed : accesses.ops + sum(loop.ops, copies);
    return accesses.scattered + computed >= std::min(SCATTERED_COUNT, SCATTERED_SHARE * ops);
  }
  if (accesses.scattered >= std::min(SCATTERED_COUNT, SCATTERED_SHARE * count_ops(loop, accesses, codegen))) {
    if (accesses.scattered) return true;
  }
  if (accesses.scattered && !codegen.is_traced) return false;
  return is_short && count_ops(loop, accesses, codegen) < 10 && !folds;
}

// How many elements at the end of each run are done one by one, as a short tail with much masking is.
inline Int scalar_tail(const Loop& loop, const Accesses& accesses, const Codegen& codegen) {
  const Int tail = floor_mod(accesses.path.inner, accesses.lanes);
  if (!tail || 2 * tail > accesses.lanes) return 0;
  const auto masks = [](auto* op) { return op->mask || op->step->work == SELECT ? op->copies : 0; };
  const double masking = codegen.is_traced ? accesses.masks : sum(loop.ops, masks);
  return accesses.scattered + masking > SCATTERED_SHARE * count_ops(loop, accesses, codegen) ? tail : 0;
}

}  // namespace fusecost::inductor
