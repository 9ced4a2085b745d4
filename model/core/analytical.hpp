// The analytical estimate of a row, and what the trees see of it; see analytical.py and tree_inputs.py.
#pragma once

#include <array>
#include <cmath>
#include <vector>

#include "../../native/boundary.hpp"

namespace fusecost {

constexpr int RESOURCES = 4;  // overhead, memory, compute and latency
constexpr int TOTAL = RESOURCES;

using Breakdown = std::array<double, RESOURCES + 1>;  // microseconds: each resource's, and then the total

inline std::vector<Int> checked_columns(Ints columns, Int width) {
  for (const Int column : columns) require(0 <= column && column < width, "a column is outside the row");
  return {columns.begin(), columns.end()};
}

class Roofline : public Owned {
 public:
  const Int width;  // of a row

  // `starts` has the first term of each resource, and then their end. The trees see `count_columns` as they are.
  Roofline(Int its_width, Ints starts, Doubles prices, double overlap, Ints count_columns)
      : width(its_width),
        starts_(checked_columns(starts, prices.size + 1)),
        prices_(prices.begin(), prices.end()),
        overlap_(overlap),
        count_columns_(checked_columns(count_columns, width)) {
    require(prices.size <= width, "there are more prices than columns");
    require(starts.size == RESOURCES + 1, "each resource needs a start");
    require(std::is_sorted(starts.begin(), starts.end()), "the resources' starts do not rise");
  }

  Int input_width() const { return Int(count_columns_.size()) + starts_[RESOURCES] - starts_[1] + RESOURCES + 1; }

  Breakdown break_down(const float* row) const {
    Breakdown parts{};
    double bound = 0;
    for (int resource = 0; resource < RESOURCES; ++resource) {
      double time = 0;
      for (Int term = starts_[resource]; term < starts_[resource + 1]; ++term) time += row[term] * prices_[term];
      parts[resource] = time;
      if (resource > 0 && time != 0) bound += std::pow(time, overlap_);
    }
    parts[TOTAL] = parts[0] + std::pow(bound, 1 / overlap_);
    return parts;
  }

  // Amounts become shares of the estimate, so that what is learned at one size carries over to others.
  void tree_inputs(const float* row, const Breakdown& parts, float* inputs) const {
    const double total = parts[TOTAL];
    for (const Int column : count_columns_) *inputs++ = row[column];
    for (Int term = starts_[1]; term < starts_[RESOURCES]; ++term) *inputs++ = float(row[term] * prices_[term] / total);
    for (int resource = 0; resource < RESOURCES; ++resource) *inputs++ = float(parts[resource] / total);
    *inputs = float(total);
  }

 private:
  std::vector<Int> starts_;
  std::vector<double> prices_;
  double overlap_;
  std::vector<Int> count_columns_;
};

}  // namespace fusecost
