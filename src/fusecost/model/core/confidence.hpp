// A prediction's interval, and whether its row needs a closer look.
#pragma once

#include "analytical.hpp"

namespace fusecost {

struct Interval {
  double low, high;
};

// calibration.py explains the fields of the interval.
struct Confidence : Owned {
  Int width;  // of a row
  std::vector<double> log_times, lower, upper;
  std::vector<double> library;  // empty, or the lower and upper end for library calls
  Int library_column;
  std::vector<Int> bounded_columns;
  std::vector<double> bounds;  // the most that an ordinary row has of each

  Confidence(Int its_width, Doubles times, Doubles lows, Doubles highs, Doubles of_library, Int column, Ints bounded,
             Doubles most)
      : width(its_width),
        log_times(times.copy()),
        lower(lows.copy()),
        upper(highs.copy()),
        library(of_library.copy()),
        library_column(column),
        bounded_columns(checked_columns(bounded, width)),
        bounds(most.copy()) {
    require(!log_times.empty() && lower.size() == log_times.size() && upper.size() == log_times.size(),
            "each band needs a time and two ends");
    require(library.empty() || library.size() == 2, "library calls need two ends or none");
    require(0 <= library_column && library_column < width, "a column is outside the row");
    require(bounds.size() == bounded_columns.size(), "each bounded column needs a bound");
  }

  bool stands_out(const float* row) const {
    for (std::size_t at = 0; at < bounds.size(); ++at) {
      if (row[bounded_columns[at]] > bounds[at]) return true;
    }
    return false;
  }

  Interval interval(const float* row, double time) const {
    const Interval in_logs = spread(row, std::log(time));
    return {time * std::exp(in_logs.low), time * std::exp(in_logs.high)};
  }

 private:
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
