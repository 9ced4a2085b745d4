// Counts the bytes that kernels move, through their views.
#pragma once

#include "scheduling.hpp"

namespace fusecost {

// Calls `take` with each value, the bytes of it that the moves use, and those of the whole cache lines that hold them.
template <class Take>
void for_touched(List<const Move*> moves, Program& program, Take take) {
  std::sort(moves.begin(), moves.end(), [](auto* a, auto* b) { return a->value < b->value; });
  for (auto move = moves.begin(); move != moves.end();) {
    Value* value = (*move)->value;
    double used = 0, lines = 0;
    for (; move != moves.end() && (*move)->value == value; ++move)
      used += (*move)->used_bytes, lines += (*move)->line_bytes;
    const Move* whole = program.move(value, value->own);
    take(value, std::min(used, whole->used_bytes), std::min(lines, whole->line_bytes));
  }
}

// Only a kernel's first read of a value has to go to memory. `in_memory` gains the values that it touches.
inline void count_kernel_traffic(Row row, const Kernel& kernel, Program& program, List<Value*>& in_memory) {
  const auto touch = [&](Value* value, double used, double lines) {
    Local& state = program.local(value);
    if (state.footprint < 0) in_memory.push_back(value);
    state.footprint = std::max(state.footprint, lines);
    AT("bytes.overfetched") += lines - used;
  };
  List<Value*> read;
  List<const Move*> stores;
  for (const Loop& loop : kernel.loops) {
    stores.insert(stores.end(), loop.stores.begin(), loop.stores.end());
    for_touched(loop.loads, program, [&](Value* value, double used, double lines) {
      Local& state = program.local(value);
      if (state.read_in != &kernel)
        read.push_back(value), state.read_in = &kernel, state.used_bytes = state.line_bytes = 0;
      AT("bytes.reread") += std::min(state.used_bytes, used);
      state.used_bytes = std::max(state.used_bytes, used), state.line_bytes = std::max(state.line_bytes, lines);
    });
  }
  for_touched(std::move(stores), program, [&](Value* value, double used, double lines) {
    program.local(value).written_in = &kernel;
    AT("bytes.written") += used;
    touch(value, used, lines);
  });
  for (Value* value : read) {
    const Local& state = program.local(value);
    const bool is_first = state.written_in != &kernel;
    (is_first ? AT("bytes.read") : AT("bytes.reread")) += state.used_bytes;
    if (is_first && kernel.reduction && !kernel.reduction->is_inner) AT("bytes.outer") += state.used_bytes;
    touch(value, state.used_bytes, state.line_bytes);
  }
}

// Timings repeat a group with warm caches, so what decides its bandwidth is all the memory that it touches.
inline void count_cache_misses(Row row) {
  const double moved = AT("bytes.read") + AT("bytes.written") + AT("bytes.overfetched"), footprint = AT("footprint");
  for (const auto& [tier, capacity] : CACHE_TIERS) {
    if (footprint <= capacity) return;
    row[tier] = footprint > 2 * capacity ? moved : moved * std::min(2 * std::log2(footprint / capacity), 1.0);
    if (tier == COLUMN("bytes.beyond_32M")) {  // narrow elements keep fewer bytes in flight
      AT("bytes.narrow_beyond_32M") = row[tier] * std::min(AT("iterations") * 4 / (moved ? moved : 1), 2.0);
    }
  }
}

}  // namespace fusecost
