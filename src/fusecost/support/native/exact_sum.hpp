// A sum that is rounded only once, and so equals Python's `fsum` (Shewchuk, 1997).
#pragma once

#include <cmath>
#include <vector>

namespace fusecost {

class ExactSum {
 public:
  void clear() {
    parts_.clear();
    rounded_ = 0;
  }

  void add(double value) {
    rounded_ += value;
    if (!std::isfinite(rounded_)) return;
    std::size_t kept = 0;
    for (const double part : parts_) {
      const double high = value + part, taken = high - value, low = (value - (high - taken)) + (part - taken);
      parts_[kept] = low;
      kept += low != 0;
      value = high;
    }
    parts_.resize(kept);
    parts_.push_back(value);
  }

  double total() const {
    if (!std::isfinite(rounded_)) return rounded_;
    double high = 0, low = 0;
    std::size_t left = parts_.size();
    while (left > 0 && low == 0) {
      const double before = high, part = parts_[--left];
      high = before + part;
      low = part - (high - before);
    }
    // If that rounding was a tie, the smaller parts break it.
    const bool leans = left > 0 && (low < 0) == (parts_[left - 1] < 0);
    return leans && (high + 2 * low) - high == 2 * low ? high + 2 * low : high;
  }

 private:
  std::vector<double> parts_;  // rising in size, and with no bit in common
  double rounded_ = 0;
};

}  // namespace fusecost
