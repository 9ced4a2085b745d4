// Integer arithmetic that cannot trap, and hashing.
#pragma once

#include <algorithm>
#include <cstdint>

namespace fusecost {

// Sizes come from users' graphs, so integers saturate and a division by zero gives zero. Amounts are doubles.
using Int = std::int64_t;
constexpr Int LARGEST = (Int{1} << 62) - 1;

inline Int plus(Int a, Int b) { return std::clamp(a + b, -LARGEST, LARGEST); }

inline Int times(Int a, Int b) {
  Int product;
  if (__builtin_mul_overflow(a, b, &product)) return (a < 0) != (b < 0) ? -LARGEST : LARGEST;
  return std::clamp(product, -LARGEST, LARGEST);
}

inline Int floor_div(Int a, Int b) { return b > 0 ? a / b - (a % b < 0) : 0; }
inline Int floor_mod(Int a, Int b) { return b > 0 ? a - floor_div(a, b) * b : 0; }
inline Int ceil_div(Int a, Int b) { return -floor_div(-a, b); }

// The smallest one that is not below `least`.
inline Int power_of_two(Int least) { return least > 1 ? Int{1} << (64 - __builtin_clzll(least - 1)) : 1; }

using Hash = std::uint64_t;

inline Hash mixed(Hash hash, Hash value) {  // SplitMix64's finalizer
  hash = (hash + 0x9e3779b97f4a7c15) ^ (value * 0xd6e8feb86659fd93);
  hash = (hash ^ (hash >> 30)) * 0xbf58476d1ce4e5b9;
  hash = (hash ^ (hash >> 27)) * 0x94d049bb133111eb;
  return hash ^ (hash >> 31);
}

template <class... Values>
Hash hash_of(Values... values) {
  Hash hash = 0;
  for (const Hash value : {Hash(values)...}) hash = mixed(hash, value);
  return hash;
}

}  // namespace fusecost
