// The analytical estimate of a row, and what the trees see of it; see analytical.py and tree_inputs.py.
#pragma once

#include <array>
#include <cmath>
#include <numeric>
#include <vector>

#include "support/native/boundary.hpp"

namespace fusecost {

constexpr int RESOURCES = 4;  // overhead, memory, compute and latency
constexpr int TOTAL = RESOURCES;

using Breakdown = std::array<double, RESOURCES + 1>;  // microseconds: each resource's, and then the total

inline std::vector<Int> checked_columns(Ints columns, Int width) {
  for (const Int column : columns) require(0 <= column && column < width, "a column is outside the row");
  return columns.copy();
}

constexpr Int MOST_SCALINGS = 32;

// What multiplies the prices of a row's terms; see targets/scalings.py.
class Scalings {
 public:
  using Factors = std::array<double, MOST_SCALINGS + 1>;  // the first is for the terms that have no scaling

  // `columns` has that of the threads' parts, and then those of the rates. `weights` has a row like it for each
  // scaling, whose first entry says whether threads share the work.
  Scalings(Int width, Ints columns, Doubles weights)
      : columns_(checked_columns(columns, width)), count_(weights.rows(columns.size)), weights_(weights.copy()) {
    require(count_ <= MOST_SCALINGS, "there are too many scalings");
  }

  Int count() const { return count_; }

  Factors of(const float* row) const {
    Factors factors;
    factors[0] = 1;
    const double parts = std::max<double>(row[columns_[0]], 1);
    for (Int scaling = 0; scaling < count_; ++scaling) {
      const double* weights = weights_.data() + scaling * columns_.size();
      factors[scaling + 1] = by_rates(row, weights) / (weights[0] ? parts : 1);
    }
    return factors;
  }

 private:
  double by_rates(const float* row, const double* weights) const {
    double factor = 0;
    for (std::size_t at = 1; at < columns_.size(); ++at) {
      if (!weights[at]) continue;
      if (!(row[columns_[at]] > 0)) return 1;
      factor += weights[at] * row[columns_[at]];
    }
    return factor ? factor : 1;
  }

  std::vector<Int> columns_;
  Int count_;
  std::vector<double> weights_;
};

class Roofline : public Owned {
 public:
  const Int width;  // of a row

  // `starts` has the first term of each resource, and then their end. The trees see `count_columns` as they are.
  // `scaling_of_term` counts the scalings from 1.
  Roofline(Int its_width, Ints starts, Doubles prices, double overlap, Ints count_columns, Scalings scalings,
           Ints scaling_of_term)
      : width(its_width),
        starts_(checked_columns(starts, prices.size + 1)),
        prices_(prices.copy()),
        overlap_(overlap),
        count_columns_(checked_columns(count_columns, width)),
        scalings_(std::move(scalings)),
        scaling_of_term_(checked_columns(scaling_of_term, scalings_.count() + 1)) {
    require(scaling_of_term.size == prices.size, "each price needs a scaling");
    require(prices.size <= width, "there are more prices than columns");
    require(starts.size == RESOURCES + 1, "each resource needs a start");
    require(std::is_sorted(starts.begin(), starts.end()), "the resources' starts do not rise");
  }

  Int terms() const { return Int(prices_.size()); }
  Int input_width() const { return Int(count_columns_.size()) + starts_[RESOURCES] - starts_[1] + RESOURCES + 1; }

  // Microseconds for each term.
  void costs(const float* row, double* by_term) const {
    const Scalings::Factors factors = scalings_.of(row);
    for (Int term = 0, count = terms(); term < count; ++term) {
      by_term[term] = row[term] * prices_[term] * factors[scaling_of_term_[term]];
    }
  }

  Breakdown break_down(const double* by_term) const {
    Breakdown parts{};
    double bound = 0;
    for (int resource = 0; resource < RESOURCES; ++resource) {
      const double time = std::accumulate(by_term + starts_[resource], by_term + starts_[resource + 1], 0.0);
      parts[resource] = time;
      if (resource > 0 && time != 0) bound += std::pow(time, overlap_);
    }
    parts[TOTAL] = parts[0] + std::pow(bound, 1 / overlap_);
    return parts;
  }

  // Amounts become shares of the estimate, so that what is learned at one size carries over to others.
  void tree_inputs(const float* row, const double* by_term, const Breakdown& parts, float* inputs) const {
    const double total = parts[TOTAL];
    for (const Int column : count_columns_) *inputs++ = row[column];
    for (Int term = starts_[1], end = starts_[RESOURCES]; term < end; ++term) *inputs++ = float(by_term[term] / total);
    for (int resource = 0; resource < RESOURCES; ++resource) *inputs++ = float(parts[resource] / total);
    *inputs = float(total);
  }

 private:
  std::vector<Int> starts_;
  std::vector<double> prices_;
  double overlap_;
  std::vector<Int> count_columns_;
  Scalings scalings_;
  std::vector<Int> scaling_of_term_;
};

}  // namespace fusecost
