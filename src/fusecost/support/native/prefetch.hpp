// Has the processor fetch an object into its cache, without waiting for that.
#pragma once

#include <cstdint>

namespace fusecost {

template <class T>
void prefetch(const T* object) {
  constexpr std::uintptr_t LINE = 64;
  const auto start = reinterpret_cast<std::uintptr_t>(object);
  for (auto at = start / LINE * LINE; at < start + sizeof(T); at += LINE)
    __builtin_prefetch(reinterpret_cast<void*>(at));
  asm volatile("");  // or GCC drops the calls of a function that does nothing else
}

}  // namespace fusecost
