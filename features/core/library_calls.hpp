// Counts the arithmetic of a matmul, convolution, attention or other op that a library runs.
#pragma once

#include "steps.hpp"

namespace fusecost {

inline void count_operations(Row row, const Step& step, bool is_half) {
  AT("kernels.library") += 1;
  if (!step.op->is_cube) {
    AT("library.operations") += step.operations;
  } else if (is_half) {
    AT("library.matrix_half") += step.operations;
  } else {
    AT("library.matrix") += step.operations;
  }
}

// `is_dots`: a matmul whose factors both lie along the axis that it sums over.
inline void count_product(Row row, const Step& step, bool is_half, bool is_dots = false) {
  const auto& by_kind = is_half ? COLUMNS_OF("cube.", PRODUCTS, ".half") : COLUMNS_OF("cube.", PRODUCTS, ".single");
  row[by_kind[is_dots ? NO_PRODUCT : step.product]] += step.operations;
  if (step.product == MATMUL) {
    AT("kernels.matmul") += 1;
  } else if (step.product == ATTENTION) {
    AT("kernels.attention") += 1;
  } else {
    AT("kernels.convolution") += 1;
  }
  AT("cube.rows") = step.product_sizes[0];
  AT("cube.columns") = step.product_sizes[1];
  AT("cube.depth") = step.product_sizes[2];
}

}  // namespace fusecost
