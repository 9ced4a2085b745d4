// Evaluates LightGBM's trees, with the same results.
//
// This is QuickScorer (Lucchese et al., 2015). Each split that sends a row right rules out the leaves on its left, and
// the row ends in the leftmost leaf that is left. With a bit per leaf, what a feature's value rules out in every tree
// is one row of a table, so a prediction is an AND over one table row per feature.
#pragma once

#include <cstring>
#include <limits>
#include <tuple>

#include "analytical.hpp"

namespace fusecost {

constexpr Int MAX_LEAVES = 32, TREES_AT_ONCE = 64;

using Leaves = std::uint32_t;  // a bit for each, from the left

struct Split {
  Int input;
  double threshold;
  Int tree;
  Leaves alive;  // that a greater value can reach

  auto key() const { return std::tie(input, threshold); }
};

// What one threshold leaves alive in a block of trees.
struct alignas(64) TableRow {
  Leaves alive[TREES_AT_ONCE];
};

struct Forest : Owned {
  Int input_width;
  Int blocks;                       // of TREES_AT_ONCE trees
  std::vector<Int> inputs;          // those that a split tests
  std::vector<Int> starts;          // of each one's thresholds, and then their end
  std::vector<float> thresholds;    // rising within an input
  std::vector<float> lowest;        // of each one's
  std::vector<TableRow> table;      // the first rules out nothing; then those of each block
  std::vector<std::uint32_t> rows;  // in the table, by block and threshold. Most thresholds add nothing in a block
  std::vector<double> leaves;       // by tree and leaf

  Forest(Int width, std::vector<Split> splits, Doubles leaf_values)
      : input_width(width), blocks(ceil_div(leaf_values.rows(MAX_LEAVES), TREES_AT_ONCE)), leaves(leaf_values.copy()) {
    leaves.resize(blocks * TREES_AT_ONCE * MAX_LEAVES);
    for (const Split& split : splits) {
      require(0 <= split.input && split.input < width, "a split tests an input that does not exist");
      require(0 <= split.tree && split.tree < blocks * TREES_AT_ONCE, "a split is of a tree that does not exist");
      require(!std::isnan(split.threshold), "a threshold is not a number");
      require(split.alive >> (MAX_LEAVES - 1), "a split rules out the last leaf");
    }
    std::sort(splits.begin(), splits.end(), [](const Split& a, const Split& b) { return a.key() < b.key(); });
    fill_table(splits, list_thresholds(splits));
  }

 private:
  // The same floats are above it as above the threshold.
  static float rounded_down(double threshold) {
    constexpr float MOST = std::numeric_limits<float>::max(), ENDLESS = std::numeric_limits<float>::infinity();
    if (std::isinf(threshold)) return float(threshold);
    const auto nearest = float(std::clamp<double>(threshold, -MOST, MOST));
    return nearest > threshold ? std::nextafter(nearest, -ENDLESS) : nearest;
  }

  // Returns each split's place among them.
  std::vector<std::size_t> list_thresholds(const std::vector<Split>& splits) {
    std::vector<std::size_t> places;
    for (const Split& split : splits) {
      const float threshold = rounded_down(split.threshold);
      const bool is_new_input = inputs.empty() || inputs.back() != split.input;
      if (is_new_input) {
        inputs.push_back(split.input);
        starts.push_back(Int(thresholds.size()));
        lowest.push_back(threshold);
      }
      if (is_new_input || thresholds.back() != threshold) thresholds.push_back(threshold);
      places.push_back(thresholds.size() - 1);
    }
    starts.push_back(Int(thresholds.size()));
    return places;
  }

  // A value above a threshold is above all the lower ones too, so each row takes in the one before it.
  void fill_table(const std::vector<Split>& splits, const std::vector<std::size_t>& places) {
    TableRow everything;
    std::fill_n(everything.alive, TREES_AT_ONCE, ~Leaves{});
    table.reserve(splits.size() + 1);
    table.push_back(everything);
    rows.resize(blocks * thresholds.size());
    std::vector<std::vector<std::size_t>> by_block(blocks);
    for (std::size_t at = 0; at < splits.size(); ++at) by_block[splits[at].tree / TREES_AT_ONCE].push_back(at);
    for (Int block = 0; block < blocks; ++block) {
      auto next = by_block[block].begin();
      for (std::size_t input = 0; input < inputs.size(); ++input) {
        std::size_t row = 0;
        for (auto place = std::size_t(starts[input]); place < std::size_t(starts[input + 1]); ++place) {
          const auto has_split = [&] { return next != by_block[block].end() && places[*next] == place; };
          if (has_split()) table.push_back(table[std::exchange(row, table.size())]);
          for (; has_split(); ++next) table[row].alive[splits[*next].tree % TREES_AT_ONCE] &= splits[*next].alive;
          rows[block * thresholds.size() + place] = std::uint32_t(row);
        }
      }
    }
  }
};

// Several rows, which go through one block of trees after another so that its part of the table stays in cache.
class ForestBatch {
 public:
  std::vector<double> sums;  // by row; there may be a few more

  explicit ForestBatch(const Forest& forest) : forest_(forest), above_(forest.inputs.size()) {}

  void clear() {
    sums.clear();
    passed_.clear();
    ends_.clear();
  }

  // With no branch on a value, since those are mispredicted.
  void add(const float* inputs) {
    std::size_t count = 0;  // most inputs rule out nothing
    for (std::size_t at = 0; at < above_.size(); ++at) {
      above_[count] = at;
      count += forest_.lowest[at] < inputs[forest_.inputs[at]];
    }
    const std::size_t first = passed_.size();
    passed_.resize(first + count);
    for (std::size_t found = 0; found < count; ++found) {
      const std::size_t at = above_[found];
      const float value = inputs[forest_.inputs[at]];
      auto below = std::size_t(forest_.starts[at]);
      for (std::size_t left = forest_.starts[at + 1] - below; left > 1; left -= left / 2) {
        below += left / 2 & -std::size_t(forest_.thresholds[below + left / 2] < value);
      }
      passed_[first + found] = std::uint32_t(below);
    }
    ends_.push_back(passed_.size());
    sums.push_back(0);
  }

#if defined(__x86_64__) && defined(__GNUC__) && !defined(__clang__)
  void predict() {
    if (__builtin_cpu_supports("avx512f")) return add_leaves_with_avx512();
    if (__builtin_cpu_supports("avx2")) return add_leaves_with_avx2();
    add_leaves<Lanes8>();
  }

 private:
  [[gnu::target("avx512f,bmi")]] void add_leaves_with_avx512() { add_leaves<Lanes16>(); }
  [[gnu::target("avx2,bmi")]] void add_leaves_with_avx2() { add_leaves<Lanes8>(); }
#else
  void predict() { add_leaves<Lanes8>(); }

 private:
#endif

  using Lanes8 = Leaves __attribute__((vector_size(32)));
  using Lanes16 = Leaves __attribute__((vector_size(64)));

  static constexpr std::size_t ROWS_SIDE_BY_SIDE = 4;  // since each addition to a sum waits for the one before

  template <class Lanes>
  [[gnu::always_inline]] void add_leaves() {
    const std::size_t count = sums.size();
    while (sums.size() % ROWS_SIDE_BY_SIDE) {
      sums.push_back(0);
      ends_.push_back(passed_.size());
    }
    for (Int block = 0; block < forest_.blocks; ++block) {
      const double* leaves = forest_.leaves.data() + block * TREES_AT_ONCE * MAX_LEAVES;
      for (std::size_t first = 0; first < count; first += ROWS_SIDE_BY_SIDE) {
        TableRow left[ROWS_SIDE_BY_SIDE];
        double totals[ROWS_SIDE_BY_SIDE];
        for (std::size_t row = 0; row < ROWS_SIDE_BY_SIDE; ++row) rule_out<Lanes>(block, first + row, left[row]);
        std::copy_n(&sums[first], ROWS_SIDE_BY_SIDE, totals);
        // One by one, as LightGBM adds them. No split rules out a tree's last leaf, so a bit is always left.
        for (Int tree = 0; tree < TREES_AT_ONCE; ++tree) {
#pragma GCC unroll 4
          for (std::size_t row = 0; row < ROWS_SIDE_BY_SIDE; ++row) {
            totals[row] += leaves[tree * MAX_LEAVES + unsigned(__builtin_ctz(left[row].alive[tree]))];
          }
        }
        std::copy_n(totals, ROWS_SIDE_BY_SIDE, &sums[first]);
      }
    }
  }

  template <class Lanes>
  [[gnu::always_inline]] void rule_out(Int block, std::size_t row, TableRow& left) const {
    constexpr int LANES = sizeof(Lanes) / sizeof(Leaves), VECTORS = TREES_AT_ONCE / LANES;
    const std::uint32_t* rows = forest_.rows.data() + block * forest_.thresholds.size();
    Lanes alive[VECTORS];
#pragma GCC unroll 8
    for (int at = 0; at < VECTORS; ++at) alive[at] = ~Lanes{};
    for (std::size_t next = row ? ends_[row - 1] : 0; next < ends_[row]; ++next) {
      const TableRow& entry = forest_.table[rows[passed_[next]]];
#pragma GCC unroll 8
      for (int at = 0; at < VECTORS; ++at) {
        Lanes allowed;
        std::memcpy(&allowed, entry.alive + at * LANES, sizeof allowed);
        alive[at] &= allowed;
      }
    }
#pragma GCC unroll 8
    for (int at = 0; at < VECTORS; ++at) {
      const Lanes lanes = alive[at];  // a copy, since taking its address would keep `alive` out of registers
      std::memcpy(left.alive + at * LANES, &lanes, sizeof lanes);
    }
  }

  const Forest& forest_;
  std::vector<std::size_t> above_;     // the inputs of one row that are above a threshold
  std::vector<std::uint32_t> passed_;  // the greatest threshold below each value
  std::vector<std::size_t> ends_;      // of each row's
};

}  // namespace fusecost
