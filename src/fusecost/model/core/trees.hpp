// Evaluates LightGBM's trees, with the same results.
//
// This is QuickScorer (Lucchese et al., 2015). Each split that sends a row right rules out the leaves on its left, and
// the row ends in the leftmost leaf that is left. With a bit per leaf, what a feature's value rules out in every tree
// is one row of a table, so a prediction is an AND over one table row per feature.
#pragma once

#include <cstring>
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
  Int blocks;                      // of TREES_AT_ONCE trees
  std::vector<Int> inputs;         // those that a split tests
  std::vector<Int> starts;         // of each one's thresholds, and then their end
  std::vector<double> thresholds;  // rising within an input
  std::vector<TableRow> table;     // by block and threshold
  std::vector<double> leaves;      // by tree and leaf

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
  // Returns each split's place among them.
  std::vector<std::size_t> list_thresholds(const std::vector<Split>& splits) {
    std::vector<std::size_t> places;
    for (const Split& split : splits) {
      const bool is_new_input = inputs.empty() || inputs.back() != split.input;
      if (is_new_input) {
        inputs.push_back(split.input);
        starts.push_back(Int(thresholds.size()));
      }
      if (is_new_input || thresholds.back() != split.threshold) thresholds.push_back(split.threshold);
      places.push_back(thresholds.size() - 1);
    }
    starts.push_back(Int(thresholds.size()));
    return places;
  }

  // A value above a threshold is above all the lower ones too, so each row takes in the one before it.
  void fill_table(const std::vector<Split>& splits, const std::vector<std::size_t>& places) {
    TableRow everything;
    std::fill_n(everything.alive, TREES_AT_ONCE, ~Leaves{});
    table.assign(blocks * thresholds.size(), everything);
    for (std::size_t at = 0; at < splits.size(); ++at) {
      const Split& split = splits[at];
      TableRow& row = table[split.tree / TREES_AT_ONCE * thresholds.size() + places[at]];
      row.alive[split.tree % TREES_AT_ONCE] &= split.alive;
    }
    for (Int block = 0; block < blocks; ++block) {
      TableRow* rows = table.data() + block * thresholds.size();
      for (std::size_t input = 0; input < inputs.size(); ++input) {
        for (Int at = starts[input] + 1; at < starts[input + 1]; ++at) {
          for (Int tree = 0; tree < TREES_AT_ONCE; ++tree) rows[at].alive[tree] &= rows[at - 1].alive[tree];
        }
      }
    }
  }
};

// Several rows, which go through one block of trees after another so that its part of the table stays in cache.
class ForestBatch {
 public:
  std::vector<double> sums;

  explicit ForestBatch(const Forest& forest) : forest_(forest) {}

  void clear() {
    sums.clear();
    passed_.clear();
    ends_.clear();
  }

  void add(const float* inputs) {
    for (std::size_t at = 0; at < forest_.inputs.size(); ++at) {
      const double value = inputs[forest_.inputs[at]];
      const double* below = forest_.thresholds.data() + forest_.starts[at];
      if (!(*below < value)) continue;  // most inputs rule out nothing
      // A binary search with no branch to mispredict.
      for (Int left = forest_.starts[at + 1] - forest_.starts[at]; left > 1; left -= left / 2) {
        below += (below[left / 2] < value) * (left / 2);
      }
      passed_.push_back(std::uint32_t(below - forest_.thresholds.data()));
    }
    ends_.push_back(passed_.size());
    sums.push_back(0);
  }

#if defined(__x86_64__) && defined(__GNUC__) && !defined(__clang__)
  void predict() {
    if (__builtin_cpu_supports("avx2")) return add_leaves_with_avx2();
    add_leaves();
  }

 private:
  [[gnu::target("avx2,bmi")]] void add_leaves_with_avx2() { add_leaves(); }
#else
  void predict() { add_leaves(); }

 private:
#endif

  [[gnu::always_inline]] void add_leaves() {
    using Lanes = Leaves __attribute__((vector_size(32)));
    constexpr int LANES = sizeof(Lanes) / sizeof(Leaves), VECTORS = TREES_AT_ONCE / LANES;
    for (Int block = 0; block < forest_.blocks; ++block) {
      const TableRow* table = forest_.table.data() + block * forest_.thresholds.size();
      const double* leaves = forest_.leaves.data() + block * TREES_AT_ONCE * MAX_LEAVES;
      std::size_t next = 0;
      for (std::size_t row = 0; row < sums.size(); ++row) {
        Lanes alive[VECTORS];
#pragma GCC unroll 8
        for (int at = 0; at < VECTORS; ++at) alive[at] = ~Lanes{};
        for (; next < ends_[row]; ++next) {
#pragma GCC unroll 8
          for (int at = 0; at < VECTORS; ++at) {
            Lanes allowed;
            std::memcpy(&allowed, table[passed_[next]].alive + at * LANES, sizeof allowed);
            alive[at] &= allowed;
          }
        }
        Leaves bits[TREES_AT_ONCE];
#pragma GCC unroll 8
        for (int at = 0; at < VECTORS; ++at) {
          const Lanes lanes = alive[at];  // a copy, since taking its address would keep `alive` out of registers
          std::memcpy(bits + at * LANES, &lanes, sizeof lanes);
        }
        // One by one, as LightGBM adds them. No split rules out a tree's last leaf, so a bit is always left.
        double sum = sums[row];
        for (Int tree = 0; tree < TREES_AT_ONCE; ++tree) sum += leaves[tree * MAX_LEAVES + __builtin_ctz(bits[tree])];
        sums[row] = sum;
      }
    }
  }

  const Forest& forest_;
  std::vector<std::uint32_t> passed_;  // the greatest threshold below each value
  std::vector<std::size_t> ends_;      // of each row's
};

}  // namespace fusecost
