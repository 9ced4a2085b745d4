// Counts the arithmetic of a matmul, convolution, attention or other op that a library runs.
#pragma once

#include "program.hpp"

namespace fusecost {

inline void count_operations(Row row, const Step& step, bool is_half) {
  AT("kernels.library") += 1;
  (!step.op->is_cube ? AT("library.operations")
   : is_half         ? AT("library.matrix_half")
                     : AT("library.matrix")) += step.operations;
}

inline void count_product(Row row, const Step& step, bool is_half, bool is_dots = false) {
  row[(is_half ? COLUMNS_OF("cube.", PRODUCTS, ".half")
               : COLUMNS_OF("cube.", PRODUCTS, ".single"))[is_dots ? 0 : step.product]] += step.operations;
  (step.product == MATMUL      ? AT("kernels.matmul")
   : step.product == ATTENTION ? AT("kernels.attention")
                               : AT("kernels.convolution")) += 1;
  AT("cube.rows") = step.product_sizes[0], AT("cube.columns") = step.product_sizes[1],
  AT("cube.depth") = step.product_sizes[2];
}

inline void count_library_call(Row row, const Step& step, Program& program, const Codegen& codegen) {
  const bool is_half = !step.reads.empty() && step.reads[0].value->dtype->bytes < 4;
  count_operations(row, step, is_half);
  if (!step.product || codegen.version < 2) return;
  // Whether each operand is laid out as its shape says: libraries have a routine for each combination.
  const auto is_plain = [&](const Read& read) {
    return program.move(read.value, read.access)->address.axes->unit_span <= 1;
  };
  const std::size_t at = step.product == MATMUL ? step.reads.size() - 2 : 0;
  const bool first = is_plain(step.reads.at(at)), second = is_plain(step.reads.at(at + 1));
  count_product(row, step, is_half, step.product == MATMUL && first && !second);
  AT("cube.first_plain") = first, AT("cube.second_plain") = second;
}

}  // namespace fusecost
