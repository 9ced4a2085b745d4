// A prediction's interval, and the ways in which its row goes beyond the model's timings.
#pragma once

#include "../../native/support.hpp"

namespace fusecost {

constexpr double FAR = 2;  // times the most that was timed
// A guess, as nothing out there has been timed: each doubling beyond the timings widens the interval by this, in logs.
constexpr double WIDENING = 0.15, MAX_DOUBLINGS = 6;

// Its arrays belong to the Python object that made it; see calibration.py and reach.py.
struct Confidence {
  Int bands;
  const double *log_times, *lower, *upper;
  const double* library;  // null, or the lower and upper end for library calls
  Int watched;
  const Int* watched_columns;
  const double* limits;
  Int untimed;
  const Int* untimed_columns;

  // `flags` gets a byte for each watched and each untimed column that stands out. Returns whether any does.
  bool judge(const float* row, double time, double* interval, std::uint8_t* flags) const {
    double worst = 1;
    bool stands_out = false;
    for (Int at = 0; at < watched; ++at) {
      const double value = row[watched_columns[at]];
      const double ratio = !value ? 0 : limits[at] > 0 ? value / std::max(limits[at], 1.0) : 2 * FAR;
      worst = std::max(worst, ratio);
      stands_out |= * flags++ = ratio > FAR;
    }
    for (Int at = 0; at < untimed; ++at) stands_out |= * flags++ = row[untimed_columns[at]] != 0;
    const double widening = worst > FAR ? WIDENING * std::min(std::log2(worst), MAX_DOUBLINGS) : 0;
    const bool is_library = library && row[COLUMN("kernels.library")] > 0;
    const double log_time = std::log(time);
    interval[0] = time * std::exp((is_library ? library[0] : interpolated(lower, log_time)) - widening);
    interval[1] = time * std::exp((is_library ? library[1] : interpolated(upper, log_time)) + widening);
    return stands_out;
  }

  double interpolated(const double* side, double log_time) const {
    const Int after = std::upper_bound(log_times, log_times + bands, log_time) - log_times;
    if (after == 0 || after == bands) return side[after ? bands - 1 : 0];
    const double slope = (side[after] - side[after - 1]) / (log_times[after] - log_times[after - 1]);
    return slope * (log_time - log_times[after - 1]) + side[after - 1];
  }
};

}  // namespace fusecost
