// A sum that is rounded only once, and so equals Python's `fsum` (Shewchuk, 1997).
#pragma once

#include <cmath>
#include <utility>
#include <vector>

namespace fusecost {

// Two doubles nearly always hold the whole sum. What they lose is kept as parts.
class ExactSum {
 public:
  void add(double value) {
    const double lost = add_to(low_, add_to(high_, value));
    if (lost != 0 && std::isfinite(high_)) add_part(parts_, lost);
  }

  double total() const {
    if (!std::isfinite(high_)) return high_;
    if (parts_.empty()) return high_ + low_;
    std::vector<double> parts = parts_;
    for (const double value : {low_, high_}) add_part(parts, value);
    return rounded(parts);
  }

 private:
  // Returns what rounding has left out.
  static double add_to(double& sum, double value) {
    const double before = std::exchange(sum, sum + value), taken = sum - before;
    return (before - (sum - taken)) + (value - taken);
  }

  // The parts rise in size, and have no bit in common.
  static void add_part(std::vector<double>& parts, double value) {
    std::size_t kept = 0;
    for (const double part : parts) {
      parts[kept] = add_to(value, part);
      kept += parts[kept] != 0;
    }
    parts.resize(kept);
    parts.push_back(value);
  }

  static double rounded(const std::vector<double>& parts) {
    double high = 0, low = 0;
    std::size_t left = parts.size();
    while (left > 0 && low == 0) low = add_to(high, parts[--left]);
    // If that rounding was a tie, the smaller parts break it.
    const bool leans = left > 0 && (low < 0) == (parts[left - 1] < 0);
    return leans && (high + 2 * low) - high == 2 * low ? high + 2 * low : high;
  }

  double high_ = 0, low_ = 0;
  std::vector<double> parts_;
};

// Of the values at these indices.
template <class Values, class Indices>
double exact_sum(const Values& values, const Indices& indices) {
  ExactSum sum;
  for (const auto index : indices) sum.add(values[index]);
  return sum.total();
}

}  // namespace fusecost
