// The analytical estimate of a row, and what the trees see of it; see analytical.py and tree_inputs.py.
#pragma once

#include "../../native/support.hpp"

namespace fusecost {

constexpr int RESOURCES = 4;  // overhead, memory, compute and latency

// Its arrays belong to the Python object that made it.
struct Roofline {
  Int width;          // of a row
  const Int* starts;  // of each resource's terms, and then their end
  const double* prices;
  double overlap;
  Int count_inputs;  // columns that the trees see as they are
  const Int* count_columns;

  Int input_width() const { return count_inputs + starts[RESOURCES] - starts[1] + RESOURCES + 1; }

  // Microseconds: each resource's, and then the total.
  void break_down(const float* row, double* parts) const {
    double bound = 0;
    for (int resource = 0; resource < RESOURCES; ++resource) {
      double time = 0;
      for (Int term = starts[resource]; term < starts[resource + 1]; ++term) time += row[term] * prices[term];
      parts[resource] = time;
      if (resource && time) bound += std::pow(time, overlap);
    }
    parts[RESOURCES] = parts[0] + std::pow(bound, 1 / overlap);
  }

  // Amounts become shares of the estimate, so that what is learned at one size carries over to others.
  void tree_inputs(const float* row, const double* parts, float* inputs) const {
    const double total = parts[RESOURCES];
    for (Int at = 0; at < count_inputs; ++at) *inputs++ = row[count_columns[at]];
    for (Int term = starts[1]; term < starts[RESOURCES]; ++term) *inputs++ = float(row[term] * prices[term] / total);
    for (int resource = 0; resource < RESOURCES; ++resource) *inputs++ = float(parts[resource] / total);
    *inputs = float(total);
  }
};

}  // namespace fusecost
