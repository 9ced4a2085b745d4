// Evaluates LightGBM's trees from the tables that trees.py makes of them.
#pragma once

#include <cstring>

#include "../../native/support.hpp"

namespace fusecost {

constexpr Int MAX_LEAVES = 32, TREES_AT_ONCE = 64;

// Its arrays belong to the Python object that made it.
struct Forest {
  Int blocks;  // of TREES_AT_ONCE trees
  Int feature_count;
  const Int* features;         // the place of each among the inputs
  const Int* starts;           // of each feature's thresholds, and then their end
  const double* thresholds;    // rising within a feature
  const std::uint32_t* alive;  // by block, threshold and tree: the leaves that a greater value can reach
  const double* leaves;
};

// Several rows, which go through one block of trees after another so that its part of the table stays in cache.
class ForestBatch {
 public:
  std::vector<double> sums;

  explicit ForestBatch(const Forest& forest) : forest_(forest) {}

  void clear() { sums.clear(), passed_.clear(), ends_.clear(); }

  void add(const float* inputs) {
    for (Int feature = 0; feature < forest_.feature_count; ++feature) {
      const double value = inputs[forest_.features[feature]];
      const double* below = forest_.thresholds + forest_.starts[feature];
      if (!(*below < value)) continue;  // most features rule out nothing
      for (Int left = forest_.starts[feature + 1] - forest_.starts[feature]; left > 1; left -= left / 2) {
        below += (below[left / 2] < value) * (left / 2);
      }
      passed_.push_back(std::uint32_t((below - forest_.thresholds) * TREES_AT_ONCE));
    }
    ends_.push_back(passed_.size());
    sums.push_back(0);
  }

#if defined(__x86_64__) && defined(__GNUC__) && !defined(__clang__)
  void predict() { __builtin_cpu_supports("avx2") ? add_leaves_with_avx2() : add_leaves(); }

 private:
  [[gnu::target("avx2,bmi")]] void add_leaves_with_avx2() { add_leaves(); }
#else
  void predict() { add_leaves(); }

 private:
#endif

  [[gnu::always_inline]] void add_leaves() {
    using Lanes = std::uint32_t __attribute__((vector_size(32)));
    constexpr int LANES = sizeof(Lanes) / sizeof(std::uint32_t), VECTORS = TREES_AT_ONCE / LANES;
    for (Int block = 0; block < forest_.blocks; ++block) {
      const std::uint32_t* table = forest_.alive + block * forest_.starts[forest_.feature_count] * TREES_AT_ONCE;
      const double* leaves = forest_.leaves + block * TREES_AT_ONCE * MAX_LEAVES;
      for (std::size_t row = 0, next = 0; row < sums.size(); ++row) {
        Lanes alive[VECTORS], allowed;
#pragma GCC unroll 8
        for (int at = 0; at < VECTORS; ++at) alive[at] = ~Lanes{};
        for (; next < ends_[row]; ++next) {
#pragma GCC unroll 8
          for (int at = 0; at < VECTORS; ++at) {
            std::memcpy(&allowed, table + passed_[next] + at * LANES, sizeof allowed);
            alive[at] &= allowed;
          }
        }
        std::uint32_t bits[TREES_AT_ONCE];
#pragma GCC unroll 8
        for (int at = 0; at < VECTORS; ++at) std::memcpy(bits + at * LANES, &(allowed = alive[at]), sizeof allowed);
        // One by one, as LightGBM adds them. No split rules out a tree's last leaf, so a bit is always left.
        double sum = sums[row];
        for (Int tree = 0; tree < TREES_AT_ONCE; ++tree) sum += leaves[tree * MAX_LEAVES + __builtin_ctz(bits[tree])];
        sums[row] = sum;
      }
    }
  }

  const Forest& forest_;
  std::vector<std::uint32_t> passed_;  // the greatest threshold below each value, as a place in a block's table
  std::vector<std::size_t> ends_;      // of each row's
};

}  // namespace fusecost
