// Counts what one loop asks of the processor: its work, its loads and stores, and its folds.
#pragma once

#include "fold_costs.hpp"
#include "move_costs.hpp"

namespace fusecost {

constexpr Int ROLLED_WINDOW = 25;  // the largest that counts as unrolled, though the compiler keeps a loop over it

// A loop's total work, by which loops compare first, and then these `main.*` columns.
using Outline = std::array<double, 13>;
inline const Names OUTLINE = {"size",   "inner", "alignment", "rank",   "tiled",  "scalar",
                              "stride", "cost",  "loads",     "stores", "copies", "item_bytes"};

// Returns the cost of one iteration.
inline double count_work(Row row, const Loop& loop, const Accesses& accesses, double padded, bool scalar, Int tail,
                         bool is_revised) {
  const auto &as_scalars = COLUMNS_OF("work.", WORKS, ".scalar"), &as_vectors = COLUMNS_OF("work.", WORKS, ".vector");
  const Int span = accesses.path.span;
  const double size = double(loop.size()), in_tails = double(floor_div(loop.size(), accesses.path.inner) * tail);
  double cost = 0;
  for (const Evaluation* op : loop.ops) {
    const Step& step = *op->step;
    cost += op->cost;
    (step.cost > 8 ? AT("code.heavy") : AT("code.ops")) += op->cost;
    if (is_revised && step.extent == ROLLED_WINDOW && !step.to_result) AT("fold.windows") += size * op->copies;
    if (is_revised && step.is_wide && !scalar)
      (step.cost > 3 ? AT("work.wide_division.vector") : AT("work.wide.vector")) += op->cost * padded;
    if (is_revised && scalar && step.op->is("maximum", "minimum", "relu", "where", "extremum", "max_pool", "argmax")) {
      AT("work.branch.scalar") += size * op->copies;  // random data defeats prediction
    }
    if (op->access.axes->is_broadcast && !along(op->access.axes, span)) {
      row[COLUMNS_OF("work.", WORKS, ".uniform")[step.work]] += op->cost * padded / double(accesses.lanes);
    } else {
      row[(scalar ? as_scalars : as_vectors)[step.work]] += op->cost * padded;
    }
    row[as_scalars[step.work]] += op->cost * in_tails;
    if (op->mask) {
      (scalar                       ? AT("masks.scalar")
       : along(op->mask.axes, span) ? AT("masks.vector")
                                    : AT("masks.uniform")) += padded * double(op->mask.copies);
    }
  }
  return cost;
}

inline Outline count_loop(Row row, const Loop& loop, const Reduction* reduction, const Codegen& codegen) {
  const Reduction* folding = reduction && loop.size() > reduction->rows ? reduction : nullptr;
  const Accesses accesses = accesses_of(loop, folding, codegen);
  const Walk& path = accesses.path;
  const bool is_revised = codegen.version > 1,
             scalar = !codegen.is_gpu && stays_scalar(loop, accesses, folding, codegen);
  const Int tail = is_revised && !scalar && !codegen.is_gpu ? scalar_tail(loop, accesses) : 0;
  const double size = double(loop.size()), padded = count_moves(row, loop, accesses, codegen, scalar, folding, tail);
  const double cost = count_work(row, loop, accesses, padded, scalar, tail, is_revised);
  if (folding) {
    count_folds(row, loop, *folding, padded, scalar, codegen);
    (folding->is_inner ? AT("serial.inner") : AT("serial.outer")) += double(folding->serial_extent());
    AT("serial.work") += serial_steps(*folding) * cost;
    AT("serial.loads") += serial_steps(*folding) * accesses.loads;
    if (folding->is_split && folding->is_inner && path.span > 1 && !path.tiled) {
      AT("bytes.transposed_in_reduction") += size * accesses.widest;  // splitting ignores the folded axes' strides
    }
  }
  const double stores = double(accesses.stores.size()), alignment = double(std::min<Int>(path.inner & -path.inner, 64));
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
          accesses.widest};
}

}  // namespace fusecost
