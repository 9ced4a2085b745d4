// Counts the bytes that a kernel moves. Only its first read of a value has to go to memory.
#pragma once

#include "scheduling.hpp"

namespace fusecost::inductor {

inline void count_traffic(Row row, const Kernel& kernel, Context& context) {
  List<const Value*> read;
  read.reserve(8);
  List<Touched> loads, stores;
  loads.reserve(8);
  for (const Loop& loop : kernel.loops) {
    loads.clear();
    for (const Move* load : loop.loads) add_move(loads, *load, 1, context.workspace);
    for (const auto& [value, used, lines] : loads) {
      State& state = context.states[value];
      if (std::exchange(state.read_in, &kernel) != &kernel) {
        read.push_back(value);
        state.read = {value};
      }
      AT("bytes.reread") += std::min(state.read.used, used);
      state.read = {value, std::max(state.read.used, used), std::max(state.read.lines, lines)};
    }
  }
  for (const Loop& loop : kernel.loops) {
    for (const Move* store : loop.stores) add_move(stores, *store, 1, context.workspace);
  }
  for (const Touched& written : stores) {
    State& state = context.states[written.value];
    state.written_in = &kernel;
    count_bytes(row, state.overwrites ? COLUMN("bytes.overwritten") : COLUMN("bytes.written"), written,
                context.workspace);
  }
  for (const Value* value : read) {
    const State& state = context.states[value];
    const bool is_first = state.written_in != &kernel;
    count_bytes(row, is_first ? COLUMN("bytes.read") : COLUMN("bytes.reread"), state.read, context.workspace);
    if (is_first && kernel.reduction && !kernel.reduction->is_inner) AT("bytes.outer") += state.read.used;
  }
}

}  // namespace fusecost::inductor
