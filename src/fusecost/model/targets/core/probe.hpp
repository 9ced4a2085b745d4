// Small loops whose speeds describe a processor. A time is the least of many short trials, so that most noise misses
// it.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include "support/native/boundary.hpp"

#define INLINED inline __attribute__((always_inline))

namespace fusecost::probe {

enum Loop { STREAM, VECTOR, VECTOR_FUNCTION, SCALAR, SCALAR_FUNCTION, LOOPS };

constexpr Int BLOCK = 64;                // elements, which is a whole number of the widest vectors
constexpr Int LEAST_ELEMENTS = 1 << 15;  // in a trial, so that reading the clock is a small part of it
constexpr Int LEAST_TRIALS = 3;
constexpr Int MEETINGS = 32;  // in a trial of a barrier

using Clock = std::chrono::steady_clock;

inline double nanoseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::nano>(Clock::now() - start).count();
}

inline Int widest_vectors() {
#if defined(__x86_64__)
  constexpr unsigned SAVES_AVX = 0x06, SAVES_AVX512 = 0xe6;  // the registers that the system keeps for a thread
  constexpr unsigned AVX512 = bit_AVX512F | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL;
  unsigned a, b, c, d, saved;
  if (!__get_cpuid(1, &a, &b, &c, &d) || !(c & bit_OSXSAVE)) return 16;
  __asm__ volatile("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
  if (!__get_cpuid_count(7, 0, &a, &b, &c, &d)) return 16;
  if ((b & AVX512) == AVX512 && (saved & SAVES_AVX512) == SAVES_AVX512) return 64;
  if ((b & bit_AVX2) && (saved & SAVES_AVX) == SAVES_AVX) return 32;
#endif
  return 16;
}

// Each loop maps values near 1 to values near 1, so it never meets a slow denormal.
template <Loop LOOP, class Vector>
INLINED void map_vectors(const float* from, float* to, Int size) {
  for (Int at = 0; at < size; at += sizeof(Vector) / sizeof(float)) {
    Vector x;
    std::memcpy(&x, from + at, sizeof x);
    Vector y = x * 0.5f + 0.25f;
    if (LOOP == VECTOR) y = (y * x + x) * (y - x * 0.25f);
    if (LOOP == VECTOR_FUNCTION) {  // a ratio of polynomials, as a library's vector functions are
      const Vector square = x * x;
      const Vector even = (square * 0.04f + 0.5f) * square + 1.0f;
      const Vector odd = ((square * 0.008f + 0.17f) * square + 1.0f) * x;
      y = (even + odd) / (even * y + odd);
    }
    std::memcpy(to + at, &y, sizeof y);
  }
}

template <class Vector>
INLINED void run_vectors(Loop loop, const float* from, float* to, Int size) {
  if (loop == STREAM) map_vectors<STREAM, Vector>(from, to, size);
  if (loop == VECTOR) map_vectors<VECTOR, Vector>(from, to, size);
  if (loop == VECTOR_FUNCTION) map_vectors<VECTOR_FUNCTION, Vector>(from, to, size);
}

inline void run_16_bytes(Loop loop, const float* from, float* to, Int size) {
  run_vectors<float __attribute__((vector_size(16)))>(loop, from, to, size);
}

#if defined(__x86_64__)
__attribute__((target("avx2"))) inline void run_32_bytes(Loop loop, const float* from, float* to, Int size) {
  run_vectors<float __attribute__((vector_size(32)))>(loop, from, to, size);
}

__attribute__((target("avx512f"))) inline void run_64_bytes(Loop loop, const float* from, float* to, Int size) {
  run_vectors<float __attribute__((vector_size(64)))>(loop, from, to, size);
}
#endif

// The stores are volatile, which keeps the compiler from making vectors of these.
inline void run_scalars(Loop loop, const float* from, volatile float* to, Int size) {
  if (loop == SCALAR) {
    for (Int at = 0; at < size; ++at) to[at] = (from[at] * 0.5f + 0.25f) * from[at ^ 5];
  } else {
    for (Int at = 0; at < size; ++at) to[at] = at % 2 ? std::exp(from[at]) : std::log(from[at]);
  }
}

inline void run(Loop loop, [[maybe_unused]] Int vector_bytes, const float* from, float* to, Int size) {
  if (loop == SCALAR || loop == SCALAR_FUNCTION) return run_scalars(loop, from, to, size);
#if defined(__x86_64__)
  if (vector_bytes >= 64) return run_64_bytes(loop, from, to, size);
  if (vector_bytes >= 32) return run_32_bytes(loop, from, to, size);
#endif
  run_16_bytes(loop, from, to, size);
}

// The loop reads the first half of the values, from a cache line's start, and writes the second.
inline double time_loop(Loop loop, Int vector_bytes, FloatsOut values, double seconds) {
  const Int skipped = Int(-reinterpret_cast<std::uintptr_t>(values.data) % 64 / sizeof(float));
  const Int size = std::max((values.size - skipped) / 2 / BLOCK * BLOCK, BLOCK / 2);
  const Int passes = std::max<Int>(LEAST_ELEMENTS / size, 1);
  float* const from = values.data + skipped;
  double least = std::numeric_limits<double>::infinity();
  const auto start = Clock::now();
  for (Int trial = 0; trial < LEAST_TRIALS || nanoseconds_since(start) < seconds * 1e9; ++trial) {
    const auto before = Clock::now();
    for (Int pass = 0; pass < passes; ++pass) {
      run(loop, vector_bytes, from, from + size, size);
      __asm__ volatile("" : : "r"(from) : "memory");  // or the compiler may drop all passes but one
    }
    least = std::min(least, nanoseconds_since(before));
  }
  return least / double(size * passes);
}

// Threads spin at it, as those of OpenMP do between the loops of a program.
struct Barrier : Owned {
  const Int threads;
  mutable std::atomic<Int> arrivals{0};

  explicit Barrier(Int its_threads) : threads(its_threads) {}
};

inline double time_barrier(const Barrier& barrier, double seconds) {
  constexpr Int SPINS_PER_LOOK = 4096;  // at the clock
  const auto start = Clock::now();
  const auto is_late = [&] { return nanoseconds_since(start) > seconds * 1e9; };
  double least = std::numeric_limits<double>::infinity();
  Int expected = 0;
  while (!is_late()) {
    const auto before = Clock::now();
    for (Int meeting = 0; meeting < MEETINGS; ++meeting) {
      expected += barrier.threads;
      ++barrier.arrivals;
      for (Int spins = 1; barrier.arrivals < expected; ++spins) {
        if (spins % SPINS_PER_LOOK == 0 && is_late()) return least;
      }
    }
    least = std::min(least, nanoseconds_since(before) / MEETINGS);
  }
  return least;
}

}  // namespace fusecost::probe

#undef INLINED
