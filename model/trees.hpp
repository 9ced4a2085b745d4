// Evaluates LightGBM's trees from the tables that trees.py makes of them.
#pragma once

#include <cstring>

#include "../native/support.hpp"

namespace fusecost {

constexpr Int MAX_LEAVES = 32, TREES_AT_ONCE = 64;

// Its arrays belong to the Python object that made it.
struct Forest {
  Int trees;  // a multiple of TREES_AT_ONCE
  Int feature_count;
  const Int* features;         // the place of each among the inputs
  const Int* starts;           // of each feature's thresholds, and then their end
  const double* thresholds;    // rising within a feature
  const std::uint32_t* alive;  // for each threshold and tree, the leaves that a greater value can reach
  const double* leaves;
};

[[gnu::always_inline]] inline double add_leaves(const Forest& forest, const std::uint32_t* const* tables, Int count) {
  using Lanes = std::uint32_t __attribute__((vector_size(32)));
  constexpr int VECTORS = TREES_AT_ONCE * sizeof(std::uint32_t) / sizeof(Lanes);
  double total = 0;
  for (Int first = 0; first < forest.trees; first += TREES_AT_ONCE) {
    Lanes alive[VECTORS], allowed;
#pragma GCC unroll 8
    for (int at = 0; at < VECTORS; ++at) alive[at] = ~Lanes{};
    for (Int table = 0; table < count; ++table) {
#pragma GCC unroll 8
      for (int at = 0; at < VECTORS; ++at) {
        std::memcpy(&allowed, tables[table] + first + at * (TREES_AT_ONCE / VECTORS), sizeof allowed);
        alive[at] &= allowed;
      }
    }
    std::uint32_t bits[TREES_AT_ONCE];
    std::memcpy(bits, alive, sizeof bits);
    // One by one, as LightGBM adds them. No split rules out a tree's last leaf, so a bit is always left.
    for (Int tree = 0; tree < TREES_AT_ONCE; ++tree)
      total += forest.leaves[(first + tree) * MAX_LEAVES + __builtin_ctz(bits[tree])];
  }
  return total;
}

#if defined(__x86_64__) && defined(__GNUC__) && !defined(__clang__)
[[gnu::target("avx2")]] inline double add_leaves_with_avx2(const Forest& forest, const std::uint32_t* const* tables,
                                                           Int count) {
  return add_leaves(forest, tables, count);
}
#define FUSECOST_MAY_HAVE_AVX2
#endif

// `tables` is room for a pointer per feature.
inline double predict(const Forest& forest, const float* inputs, const std::uint32_t** tables) {
  Int count = 0;
  for (Int feature = 0; feature < forest.feature_count; ++feature) {
    const double value = inputs[forest.features[feature]];
    const double* below = forest.thresholds + forest.starts[feature];
    if (!(*below < value)) continue;  // most features rule out nothing
    for (Int left = forest.starts[feature + 1] - forest.starts[feature]; left > 1; left -= left / 2) {
      below += below[left / 2] < value ? left / 2 : 0;
    }
    tables[count++] = forest.alive + (below - forest.thresholds) * forest.trees;
  }
#ifdef FUSECOST_MAY_HAVE_AVX2
  if (__builtin_cpu_supports("avx2")) return add_leaves_with_avx2(forest, tables, count);
#endif
  return add_leaves(forest, tables, count);
}

}  // namespace fusecost
