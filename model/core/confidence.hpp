// A prediction's interval, and the ways in which its row goes beyond the model's timings.
#pragma once

#include "analytical.hpp"

namespace fusecost {

constexpr double FAR = 2;  // times the most that was timed
// A guess, as nothing out there has been timed: each doubling beyond the timings widens the interval by this, in logs.
constexpr double WIDENING = 0.15, MAX_DOUBLINGS = 6;

struct Interval {
  double low, high;
};

// calibration.py and reach.py explain the fields.
struct Confidence : Owned {
  Int width;  // of a row
  std::vector<double> log_times, lower, upper;
  std::vector<double> library;  // empty, or the lower and upper end for library calls
  Int library_column;
  std::vector<Int> watched_columns;
  std::vector<double> limits;
  std::vector<Int> untimed_columns;

  void check() const {
    require(!log_times.empty() && lower.size() == log_times.size() && upper.size() == log_times.size(),
            "each band needs a time and two ends");
    require(library.empty() || library.size() == 2, "library calls need two ends or none");
    require(0 <= library_column && library_column < width, "a column is outside the row");
    require(limits.size() == watched_columns.size(), "each watched column needs a limit");
  }

  Int flag_count() const { return Int(watched_columns.size() + untimed_columns.size()); }

  // `flags` gets a byte for each watched column and then each untimed one, which is set if the column stands out.
  Interval judge(const float* row, double time, std::uint8_t* flags) const {
    double worst = 1;
    for (std::size_t at = 0; at < watched_columns.size(); ++at) {
      const double ratio = times_beyond(row[watched_columns[at]], limits[at]);
      worst = std::max(worst, ratio);
      *flags++ = ratio > FAR;
    }
    for (const Int column : untimed_columns) *flags++ = row[column] != 0;
    const double widening = worst > FAR ? WIDENING * std::min(std::log2(worst), MAX_DOUBLINGS) : 0;
    const Interval in_logs = spread(row, std::log(time));
    return {time * std::exp(in_logs.low - widening), time * std::exp(in_logs.high + widening)};
  }

 private:
  static double times_beyond(double value, double limit) {
    if (value == 0) return 0;
    return limit > 0 ? value / std::max(limit, 1.0) : 2 * FAR;
  }

  Interval spread(const float* row, double log_time) const {
    if (!library.empty() && row[library_column] > 0) return {library[0], library[1]};
    return {interpolated(lower, log_time), interpolated(upper, log_time)};
  }

  double interpolated(const std::vector<double>& side, double log_time) const {
    const std::size_t after = std::upper_bound(log_times.begin(), log_times.end(), log_time) - log_times.begin();
    if (after == 0) return side.front();
    if (after == side.size()) return side.back();
    const double slope = (side[after] - side[after - 1]) / (log_times[after] - log_times[after - 1]);
    return slope * (log_time - log_times[after - 1]) + side[after - 1];
  }
};

}  // namespace fusecost
