// Counts a loop's loads and stores, by pattern, width and mask.
#pragma once

#include "vectorization.hpp"

namespace fusecost {

constexpr double VECTOR_BYTES = 32;
constexpr double ALIASING_BYTES = 2048;  // lines this far apart compete for a few sets of the cache
constexpr double MANY_LOADS = 12;        // beyond this, registers run out

#define OF_MOVE(kind) row[is_load ? COLUMN("load." kind) : COLUMN("store." kind)]

// Adds to the terms of each iteration of a load or store.
inline void count_move(Row row, const Move& move, bool is_load, Pattern pattern, bool scalar, double amount) {
  const double bytes = move.value->dtype->bytes;
  if (pattern == BROADCAST) {
    if (is_load) AT("load.broadcast") += amount;  // a reduction stores once per row, which `fold.rows` counts
  } else if (scalar) {
    (bytes == 2 ? OF_MOVE("scalar_half") : OF_MOVE("scalar")) += amount;
  } else {
    row[(is_load ? COLUMNS_OF("load.", STORE_PATTERNS) : COLUMNS_OF("store.", STORE_PATTERNS))[pattern]] += amount;
    if (bytes != 4)
      (move.value->dtype->name == "bool" ? OF_MOVE("bool") : bytes > 4 ? OF_MOVE("wide") : OF_MOVE("half")) += amount;
    if (is_load && bytes == 2 && is_scattered(pattern)) AT("load.strided_half") += amount;
  }
  if (is_load && move.address.masked)
    (scalar ? AT("load.masked_scalar") : bytes == 2 ? AT("load.masked_half") : AT("load.masked")) += amount;
  if (is_load && move.address.irregular) AT("load.irregular") += amount;
}

// What one access pays for partial vectors, for conversions, and for jumps that the prefetcher does not follow.
inline void count_cpu_penalties(Row row, const Move& move, bool is_load, const Walk& path, Int size, Int lanes,
                                Int tail) {
  const double bytes = move.value->dtype->bytes, copies = double(move.address.copies);
  const double all = double(size), runs = double(floor_div(size, path.inner));
  if (bytes == 2 && move.value->dtype->name == "bfloat16")
    (lanes == 1 ? OF_MOVE("bfloat16_scalar") : OF_MOVE("bfloat16_vector")) += all * copies;
  if (floor_mod(path.inner, lanes) && !tail) OF_MOVE("tail") += runs * copies;
  if (lanes > 1 && double(lanes) * bytes < VECTOR_BYTES) OF_MOVE("partial") += all / double(lanes) * copies;
  const auto [step, stretch] = path.jump(move.address.axes);
  if (const double distance = double(step) * bytes; distance > 2 * LINE_BYTES) {
    (std::fmod(distance, ALIASING_BYTES) ? OF_MOVE("far") : OF_MOVE("aliased")) +=
        all / double(stretch == 1 ? lanes : stretch) * copies;
  } else if (step) {
    OF_MOVE("runs") += runs * copies;
  }
}

#undef OF_MOVE

// Returns the iterations that the loop pays for.
inline double count_moves(Row row, const Loop& loop, const Accesses& accesses, const Codegen& codegen, bool scalar,
                          bool folds, Int tail) {
  const Walk& path = accesses.path;
  const Int lanes = accesses.lanes;
  const double size = double(loop.size()), runs = double(floor_div(loop.size(), path.inner));
  // On a CPU the last, partial vector of each run costs as much as a whole one.
  const double padded =
      scalar || codegen.is_gpu ? size : runs * double(lanes) * double(ceil_div(path.inner - tail, lanes));
  const bool has_tail = floor_mod(path.inner, lanes) && !scalar && !tail;
  AT("loops") += 1, AT("iterations") += padded, AT("iterations.outer") += runs, AT("code.loads") += accesses.loads;
  for (const bool is_load : {true, false}) {
    for (const Move* move : is_load ? loop.loads : accesses.stores) {
      const Access& at = move->address;
      const Pattern pattern = path.pattern(at.axes);
      const double bytes = move->value->dtype->bytes, copies = double(at.copies);
      count_move(row, *move, is_load, pattern, scalar, padded * copies);
      if (tail) count_move(row, *move, is_load, pattern, true, runs * double(tail) * copies);
      if (is_load && at.axes->list.size() > 1) AT("load.indexed") += padded * copies * double(at.axes->list.size() - 1);
      if (pattern == TRANSPOSED) (folds ? AT("bytes.transposed_in_reduction") : AT("bytes.transposed")) += size * bytes;
      if (path.inner % 16) AT("bytes.unaligned") += size * bytes;
      if (has_tail) AT("iterations.tail") += runs * copies, AT("iterations.tail_half") += runs * copies * (bytes < 4);
      if (codegen.version > 1 && !codegen.is_gpu && pattern != BROADCAST) {
        count_cpu_penalties(row, *move, is_load, path, loop.size(), scalar ? 1 : lanes, tail);
      }
    }
  }
  if (path.tiled) AT("iterations.tiled") += padded;
  if (accesses.loads > MANY_LOADS) AT("load.many") += size * (accesses.loads - MANY_LOADS);
  AT("code.gathers") += any(loop.loads, [](auto* move) { return move->address.axes->is_indirect; });
  return padded;
}

}  // namespace fusecost
