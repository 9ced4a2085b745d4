// Counts what YNNPACK does for one of XLA's library fusions.
//
// It runs each op once, by a routine of its own that goes row by row. A row ends wherever any operand stops being
// contiguous or broadcast, and each costs far more than an element. So a short innermost axis is slow.
#pragma once

#include "kernels.hpp"

namespace fusecost::xla {

constexpr double LEAST_SHARED_ELEMENTS = 1 << 15;  // for each thread; a guess
constexpr Int ROW_LANES = 16;                      // a shorter row is all tail

// The length of the step's rows, of which there is one if nothing in it is broadcast or strided.
inline Int row_length(const Step& step) {
  Int length = step.size;
  const auto shorten = [&](const Access& access) {
    if (access && !access.axes->list.empty()) length = std::min(length, access.axes->list.front().first);
  };
  for (const Read& read : step.reads) shorten(read.access);
  shorten(step.to_result);
  return std::max<Int>(length, 1);
}

class LibraryFusionCounter {
 public:
  LibraryFusionCounter(Row its_row, Workspace& workspace, Int threads)
      : row(its_row), workspace_(workspace), threads_(double(threads)) {}

  void count(const Kernel& kernel, Kernels& kernels) {
    double largest = 1;
    for (const Step* step : kernel.steps) largest = std::max(largest, step->elements());
    speedup_ = std::clamp(largest / LEAST_SHARED_ELEMENTS, 1.0, std::min(threads_, std::sqrt(2 * threads_)));
    AT("kernels.library_fusion") += 1;
    AT("kernels.split") += speedup_ > 1;
    AT("launch.parts") = std::max(AT("launch.parts"), speedup_);
    for (const Step* step : kernel.steps) count_step(*step);
    count_traffic(kernel, kernels);
  }

 private:
  void count_step(const Step& step) {
    const Int length = row_length(step);
    const double elements = step.elements() / speedup_, rows = elements / double(length);
    const double width = step.is_wide ? 2 : 1;
    AT("library_fusion.ops") += 1;
    if (!step.to_result) {
      AT("library_fusion.rows") += rows;
      AT("library_fusion.short_rows_work") += length < ROW_LANES ? rows * step.cost : 0;
      AT("library_fusion.elements") += elements * width;
      AT("library_fusion.work") += elements * step.cost * width;
    } else {
      const bool is_along_rows = along(step.to_result.axes, 1) == 0;
      row[is_along_rows ? COLUMN("library_fusion.folded_rows") : COLUMN("library_fusion.added_rows")] += rows;
      AT("library_fusion.folded") += elements * width;
    }
    for (const Read& read : step.reads) {
      const Int stride = along(read.access.axes, 1);
      if (stride > 1) AT("library_fusion.strided") += elements;
      if (stride == 0 && read.access.axes->moves) AT("library_fusion.spread_rows") += rows;
    }
    describe(step, length, rows + elements / ROW_LANES);
  }

  void count_traffic(const Kernel& kernel, Kernels& kernels) {
    List<Touched> loads;
    for (const Step* step : kernel.steps) {
      for (const Read& read : step->reads) {
        if (read.value->is_immediate || kernels.inlined(read.value)) continue;
        add_move(loads, *workspace_.move(read.value, read.access), 1, workspace_);
      }
      if (step == &kernel.root()) continue;
      for (const Value* value : step->outputs) AT("library_fusion.passed_bytes") += value->bytes() / speedup_;
    }
    for (const Touched& read : loads) count_bytes(row, COLUMN("bytes.read"), read, workspace_);
    for (const Value* value : kernel.root().outputs) {
      count_bytes(row, COLUMN("bytes.written"), {value, value->bytes()}, workspace_);
    }
  }

  // By the op, and the reduction, that do the most.
  void describe(const Step& step, Int length, double work) {
    if (step.to_result && work > most_folded_) {
      most_folded_ = work;
      AT("reduction.extent") = double(step.extent);
      AT("reduction.inner") = along(step.to_result.axes, 1) == 0;
    }
    if (work <= most_work_) return;
    most_work_ = work;
    AT("main.size") = step.elements();
    AT("main.inner") = double(length);
    AT("main.cost") = step.cost;
    AT("main.item_bytes") = step.is_wide ? 8 : 4;
  }

  Row row;
  Workspace& workspace_;
  double threads_, speedup_ = 1, most_work_ = 0, most_folded_ = 0;
};

}  // namespace fusecost::xla
