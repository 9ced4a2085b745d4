// Counts what one loop asks of the processor: its work, its loads and stores, and its folds.
#pragma once

#include "fold_costs.hpp"
#include "move_costs.hpp"

namespace fusecost::inductor {

constexpr Int ROLLED_WINDOW = 25;  // the largest that counts as unrolled, though the compiler keeps a loop over it

// A loop's total work, by which loops compare first, and then these `main.*` columns.
using Outline = std::array<double, 17>;
inline const Names OUTLINE = {"size",      "inner",   "alignment",   "rank",   "tiled",  "scalar",
                              "stride",    "cost",    "loads",       "stores", "copies", "item_bytes",
                              "scattered", "masking", "scalar_tail", "chain"};

// In C++ each draw sets up a generator of its own, outside the vector code. A guess, from one timing beside a sine's.
constexpr double CPP_DRAW_SLOWDOWN = 4;

// The slow cases that schema 1 did not count.
inline void count_slow_work(Row row, const Evaluation& op, const Run& run, double padded) {
  const Step& step = *op.step;
  if (step.extent == ROLLED_WINDOW && !step.to_result) AT("fold.windows") += double(run.size) * op.copies;
  if (step.is_wide && !run.is_scalar) {
    row[step.cost > 3 ? COLUMN("work.wide_division.vector") : COLUMN("work.wide.vector")] += op.cost * padded;
  }
  if (run.is_scalar && step.op->is("maximum", "minimum", "relu", "where", "extremum", "max_pool", "argmax")) {
    AT("work.branch.scalar") += double(run.size) * op.copies;  // random data defeats prediction
  }
}

// Returns the cost of one iteration.
inline double count_work(Row row, const Loop& loop, const Walk& path, const Run& run, double padded,
                         const Codegen& codegen) {
  const auto& as_scalars = COLUMNS_OF("work.", WORKS, ".scalar");
  const auto& as_run = run.is_scalar ? as_scalars : COLUMNS_OF("work.", WORKS, ".vector");
  const double in_tails = double(floor_div(run.size, path.inner) * run.tail);
  double cost = 0;
  for (const Evaluation* op : loop.ops) {
    const Step& step = *op->step;
    cost += op->cost;
    row[step.cost > 8 ? COLUMN("code.heavy") : COLUMN("code.ops")] += op->cost;
    if (codegen.is_revised) count_slow_work(row, *op, run, padded);
    if (!codegen.is_triton && step.form != step.op->form && step.op->is("random")) {
      row[as_scalars[step.work]] += op->cost * padded * CPP_DRAW_SLOWDOWN;
    } else if (op->access.axes->is_broadcast && !along(op->access.axes, path.span)) {
      row[COLUMNS_OF("work.", WORKS, ".uniform")[step.work]] += op->cost * padded / double(run.lanes);
    } else {
      row[as_run[step.work]] += op->cost * padded;
    }
    row[as_scalars[step.work]] += op->cost * in_tails;
    if (op->mask) {
      const int as_vectors = along(op->mask.axes, path.span) ? COLUMN("masks.vector") : COLUMN("masks.uniform");
      row[run.is_scalar ? COLUMN("masks.scalar") : as_vectors] += padded * double(op->mask.copies);
    }
  }
  return cost;
}

// A chain runs on through the buffers that the loop both makes and reads.
inline double longest_chain(const Loop& loop) {
  Map<const Value*, double> chain_to;
  double longest = 0;
  for (const Buffer* buffer : loop.buffers) {
    double before = 0;
    for (const Move* load : buffer->body->loads) before = std::max(before, chain_to[load->value]);
    for (const Value* value : buffer->values) chain_to[value] = before + buffer->body->trace.chain;
    longest = std::max(longest, before + buffer->body->trace.chain);
  }
  return longest;
}

inline Outline count_loop(Row row, const Loop& loop, const Reduction* reduction, const Codegen& codegen) {
  const bool has_fold = !codegen.is_traced || any(loop.buffers, [](auto* buffer) { return bool(buffer->space); });
  const Reduction* folding = reduction && loop.size() > reduction->rows && has_fold ? reduction : nullptr;
  const Accesses accesses = accesses_of(loop, folding, codegen);
  const Walk& path = accesses.path;
  const bool scalar = !codegen.is_triton && stays_scalar(loop, accesses, folding, codegen);
  const Int tail = codegen.is_revised && !scalar && !codegen.is_triton ? scalar_tail(loop, accesses, codegen) : 0;
  const Run run{loop.size(), scalar, accesses.lanes, tail, folding != nullptr};
  const double size = double(run.size);
  const double padded = count_moves(row, loop, accesses, run, codegen);
  const double cost = count_work(row, loop, path, run, padded, codegen);
  const double chain = codegen.is_traced ? longest_chain(loop) : 0;
  count_chain(row, padded, chain, cost, scalar);
  if (folding) {
    count_folds(row, loop, *folding, padded, scalar, codegen);
    row[folding->is_inner ? COLUMN("serial.inner") : COLUMN("serial.outer")] += double(folding->serial_extent());
    AT("serial.work") += serial_steps(*folding) * cost;
    AT("serial.loads") += serial_steps(*folding) * accesses.loads;
    if (folding->is_split && folding->is_inner && path.span > 1 && !path.tiled) {
      AT("bytes.transposed_in_reduction") += size * accesses.widest;  // splitting ignores the folded axes' strides
    }
  }
  const double stores = double(accesses.stores.size());
  const double alignment = double(std::min<Int>(path.inner & -path.inner, 64));  // its lowest set bit
  const double by_trace = codegen.is_traced ? 1 / accesses.ops : 0;
  return {size * (cost + 2 * accesses.loads + 2 * stores),
          size,
          double(path.inner),
          alignment,
          double(path.rank),
          double(path.tiled),
          double(scalar),
          double(accesses.stride),
          cost,
          accesses.loads,
          stores,
          accesses.copies,
          accesses.widest,
          by_trace * accesses.scattered,
          by_trace * accesses.masks,
          codegen.is_traced ? double(tail) / double(path.inner) : 0,
          chain};
}

}  // namespace fusecost::inductor
