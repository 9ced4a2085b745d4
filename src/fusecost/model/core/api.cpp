// What model/ calls.

#include "confidence.hpp"
#include "trees.hpp"

using namespace fusecost;

namespace {

constexpr Int ROWS_AT_ONCE = 256;

// Calls `take` with the roofline, and with each row, the costs of its terms and its index.
template <class Take>
void for_rows(Handle roofline, Floats rows, Take take) {
  const Roofline& its = as<Roofline>(roofline);
  std::vector<double> costs(its.terms());
  for (Int index = 0, count = rows.rows(its.width); index < count; ++index) {
    its.costs(rows.row(index, its.width), costs.data());
    take(its, rows.row(index, its.width), costs.data(), index);
  }
}

// Calls `take` with each row's index, its analytical time, and the trees' correction to that in logs. `see` is called
// with the index before that, while the row is in the cache.
template <class See, class Take>
void predict(const Roofline& roofline, const Forest& forest, Floats rows, See see, Take take) {
  require(forest.input_width == roofline.input_width(), "the trees are for other inputs");
  const Int count = rows.rows(roofline.width);
  std::vector<float> inputs(roofline.input_width());
  std::vector<double> costs(roofline.terms());
  ForestBatch batch(forest);
  double analytical[ROWS_AT_ONCE];
  for (Int start = 0; start < count; start += ROWS_AT_ONCE) {
    const Int size = std::min(count - start, ROWS_AT_ONCE);
    batch.clear();
    for (Int at = 0; at < size; ++at) {
      const float* row = rows.row(start + at, roofline.width);
      roofline.costs(row, costs.data());
      const Breakdown parts = roofline.break_down(costs.data());
      analytical[at] = parts[TOTAL];
      roofline.tree_inputs(row, costs.data(), parts, inputs.data());
      batch.add(inputs.data());
      see(start + at);
    }
    batch.predict();
    for (Int at = 0; at < size; ++at) take(start + at, analytical[at], batch.sums[at]);
  }
}

template <std::size_t WIDTH>
void store_row(DoublesOut table, Int index, const std::array<double, WIDTH>& row) {
  std::copy(row.begin(), row.end(), table.row(index, WIDTH));
}

}  // namespace

EXPORTED(new_roofline, Int width, Ints starts, Doubles prices, double overlap, Ints count_columns, Ints scaling_columns,
         Doubles scaling_weights, Ints scaling_of_term, HandleOut roofline) {
  const Scalings scalings(width, scaling_columns, scaling_weights);
  *roofline = new Roofline(width, starts, prices, overlap, count_columns, scalings, scaling_of_term);
}

// The four arrays after the width have an entry for each split.
EXPORTED(new_forest, Int input_width, Ints inputs, Doubles thresholds, Ints trees, Ints alive, Doubles leaves,
         HandleOut forest) {
  std::vector<Split> splits;
  for (Int at = 0; at < inputs.size; ++at) splits.push_back({inputs[at], thresholds[at], trees[at], Leaves(alive[at])});
  *forest = new Forest(input_width, std::move(splits), leaves);
}

EXPORTED(new_confidence, Int width, Doubles log_times, Doubles lower, Doubles upper, Doubles library,
         Int library_column, Ints bounded_columns, Doubles bounds, HandleOut confidence) {
  *confidence = new Confidence(width, log_times, lower, upper, library, library_column, bounded_columns, bounds);
}

// A Breakdown for each row.
EXPORTED(break_down, Handle roofline, Floats rows, DoublesOut parts) {
  for_rows(roofline, rows, [&](auto& its, auto*, auto* costs, Int at) { store_row(parts, at, its.break_down(costs)); });
}

EXPORTED(term_costs, Handle roofline, Floats rows, DoublesOut costs) {
  for_rows(roofline, rows, [&](auto& its, auto*, auto* by_term, Int at) {
    std::copy_n(by_term, its.terms(), costs.row(at, its.terms()));
  });
}

EXPORTED(tree_inputs, Handle roofline, Floats rows, FloatsOut inputs) {
  for_rows(roofline, rows, [&](auto& its, auto* row, auto* costs, Int at) {
    its.tree_inputs(row, costs, its.break_down(costs), inputs.row(at, its.input_width()));
  });
}

// For each row of the forest's own inputs, the sum of its trees.
EXPORTED(add_leaves, Handle forest, Floats inputs, DoublesOut sums) {
  const Forest& its = as<Forest>(forest);
  const Int count = inputs.rows(its.input_width);
  ForestBatch batch(its);
  for (Int index = 0; index < count; ++index) batch.add(inputs.row(index, its.input_width));
  batch.predict();
  for (Int index = 0; index < count; ++index) sums[index] = batch.sums[index];
}

// For each row: the analytical time, the trees' correction in logs, and the learned time.
EXPORTED(predict, Handle roofline, Handle forest, Floats rows, DoublesOut times) {
  const auto store = [&](Int index, double analytical, double correction) {
    store_row<3>(times, index, {analytical, correction, analytical * std::exp(correction)});
  };
  predict(as<Roofline>(roofline), as<Forest>(forest), rows, [](Int) {}, store);
}

// For each row: the analytical time, the learned one and its interval; and whether it stands out.
EXPORTED(estimate, Handle roofline, Handle forest, Handle confidence, Floats rows, DoublesOut times,
         BytesOut stands_out) {
  const Confidence& judge = as<Confidence>(confidence);
  const auto see = [&](Int index) { stands_out[index] = judge.stands_out(rows.row(index, judge.width)); };
  predict(as<Roofline>(roofline), as<Forest>(forest), rows, see, [&](Int index, double analytical, double correction) {
    const double learned = analytical * std::exp(correction);
    const float* row = rows.row(index, judge.width);
    const Interval interval = judge.interval(row, learned);
    store_row<4>(times, index, {analytical, learned, interval.low, interval.high});
  });
}
