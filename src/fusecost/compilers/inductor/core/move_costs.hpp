// Counts a loop's loads and stores, by pattern, width and mask.
#pragma once

#include "vectorization.hpp"

namespace fusecost::inductor {

constexpr double ALIASING_BYTES = 2048;  // lines this far apart compete for a few sets of the cache
constexpr double MANY_LOADS = 12;        // beyond this, registers run out

// The column of that kind, for the load or store at hand.
#define OF_MOVE(kind) row[is_load ? COLUMN("load." kind) : COLUMN("store." kind)]

// How a loop runs.
struct Run {
  Int size;
  bool is_scalar;
  Int lanes;
  Int tail;  // elements at the end of each stretch that are done one by one
  bool folds;
};

inline void count_vector_move(Row row, const Dtype& dtype, bool is_load, Pattern pattern, double amount) {
  const auto& by_pattern = is_load ? COLUMNS_OF("load.", STORE_PATTERNS) : COLUMNS_OF("store.", STORE_PATTERNS);
  row[by_pattern[pattern]] += amount;
  if (dtype.bytes > 4) {
    OF_MOVE("wide") += amount;
  } else if (dtype.bytes == 1 && dtype.name == "bool") {
    OF_MOVE("bool") += amount;
  } else if (dtype.bytes < 4) {
    OF_MOVE("half") += amount;
  }
  if (is_load && dtype.bytes == 2 && is_scattered(pattern)) AT("load.strided_half") += amount;
}

// Adds to the terms of each iteration of a load or store.
inline void count_move(Row row, const Move& move, bool is_load, Pattern pattern, bool is_scalar, double amount) {
  const bool is_half = move.value->dtype->bytes == 2;
  if (pattern == BROADCAST) {
    if (is_load) AT("load.broadcast") += amount;  // a reduction stores once per row, which `fold.rows` counts
  } else if (!is_scalar) {
    count_vector_move(row, *move.value->dtype, is_load, pattern, amount);
  } else if (is_half) {
    OF_MOVE("scalar_half") += amount;
  } else {
    OF_MOVE("scalar") += amount;
  }
  if (is_load && move.address.masked) {
    const int as_vectors = is_half ? COLUMN("load.masked_half") : COLUMN("load.masked");
    row[is_scalar ? COLUMN("load.masked_scalar") : as_vectors] += amount;
  }
  if (is_load && move.address.irregular) AT("load.irregular") += amount;
}

// What one access pays for partial vectors, for conversions, and for jumps that the prefetcher does not follow.
inline void count_cpu_penalties(Row row, const Move& move, bool is_load, const Walk& path, const Run& run,
                                const Device& device) {
  const Int lanes = run.is_scalar ? 1 : run.lanes;
  const double bytes = move.value->dtype->bytes, copies = double(move.address.copies);
  const double all = double(run.size), stretches = double(floor_div(run.size, path.inner));
  const bool is_bfloat16 = bytes == 2 && move.value->dtype->name == "bfloat16";
  if (is_bfloat16 && lanes == 1) OF_MOVE("bfloat16_scalar") += all * copies;
  if (is_bfloat16 && lanes > 1) OF_MOVE("bfloat16_vector") += all * copies;
  if (floor_mod(path.inner, lanes) && !run.tail) OF_MOVE("tail") += stretches * copies;
  const bool is_partial = lanes > 1 && double(lanes) * bytes < double(device.vector_bytes);
  if (is_partial) OF_MOVE("partial") += all / double(lanes) * copies;
  const auto [step, stretch] = path.jump(move.address.axes);
  const double distance = double(step) * bytes;
  const double jumps = all / double(stretch == 1 ? lanes : stretch) * copies;
  if (distance <= 2 * LINE_BYTES) {
    if (step) OF_MOVE("runs") += stretches * copies;
  } else if (std::fmod(distance, ALIASING_BYTES) == 0) {
    OF_MOVE("aliased") += jumps;
  } else {
    OF_MOVE("far") += jumps;
  }
}

#undef OF_MOVE

// Returns the iterations that the loop pays for.
inline double count_moves(Row row, const Loop& loop, const Accesses& accesses, const Run& run, const Codegen& codegen) {
  const Walk& path = accesses.path;
  const double size = double(run.size), stretches = double(floor_div(run.size, path.inner));
  // On a CPU the last, partial vector of each stretch costs as much as a whole one.
  const double in_whole_vectors = stretches * double(run.lanes) * double(ceil_div(path.inner - run.tail, run.lanes));
  const double padded = run.is_scalar || codegen.is_triton ? size : in_whole_vectors;
  const bool has_partial_vector = floor_mod(path.inner, run.lanes) && !run.is_scalar && !run.tail;
  const auto count_one = [&](const Move& move, bool is_load) {
    const Axes& axes = *move.address.axes;
    const Pattern pattern = path.pattern(&axes);
    const double bytes = move.value->dtype->bytes, copies = double(move.address.copies);
    count_move(row, move, is_load, pattern, run.is_scalar, padded * copies);
    if (run.tail) count_move(row, move, is_load, pattern, true, stretches * double(run.tail) * copies);
    if (is_load && axes.list.size() > 1) AT("load.indexed") += padded * copies * double(axes.list.size() - 1);
    if (pattern == TRANSPOSED) {
      row[run.folds ? COLUMN("bytes.transposed_in_reduction") : COLUMN("bytes.transposed")] += size * bytes;
    }
    if (path.inner % 16) AT("bytes.unaligned") += size * bytes;
    if (has_partial_vector) AT("iterations.tail") += stretches * copies;
    if (has_partial_vector && bytes < 4) AT("iterations.tail_half") += stretches * copies;
    if (codegen.is_revised && !codegen.is_triton && pattern != BROADCAST) {
      count_cpu_penalties(row, move, is_load, path, run, codegen.device);
    }
  };
  for (const Move* load : loop.loads) count_one(*load, true);
  for (const Move* store : accesses.stores) count_one(*store, false);
  // A partial vector overlaps the one just stored, and must wait until that has reached the cache.
  if (has_partial_vector) AT("load.stalled") += stretches * double(loop.overwrites);
  AT("loops") += 1;
  AT("iterations") += padded;
  AT("iterations.outer") += stretches;
  AT("code.loads") += accesses.loads;
  if (path.tiled) AT("iterations.tiled") += padded;
  if (accesses.loads > MANY_LOADS) AT("load.many") += size * (accesses.loads - MANY_LOADS);
  AT("code.gathers") += any(loop.loads, [](auto* move) { return move->address.axes->is_indirect; });
  return padded;
}

}  // namespace fusecost::inductor
