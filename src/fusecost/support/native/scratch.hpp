// Containers for the work on one group. Their memory is the thread's own, and is all given back at once.
#pragma once

#include <algorithm>
#include <map>
#include <vector>

#include "arena.hpp"

namespace fusecost {

class Scratch : public Arena {
 public:
  static Scratch& mine() {
    thread_local Scratch* known = nullptr;  // cheaper to reach than an object with a constructor
    if (!known) known = &first_use();
    return *known;
  }

 private:
  Scratch() : Arena(1 << 18) {}

  [[gnu::noinline]] static Scratch& first_use() {
    thread_local Scratch scratch;
    return scratch;
  }
};

template <class T>
struct InScratch {
  using value_type = T;
  InScratch() = default;
  template <class Other>
  InScratch(const InScratch<Other>&) {}
  T* allocate(std::size_t count) { return static_cast<T*>(Scratch::mine().take(count * sizeof(T))); }
  void deallocate(T*, std::size_t) {}
  bool operator==(const InScratch&) const { return true; }
  bool operator!=(const InScratch&) const { return false; }
};

template <class T>
using List = std::vector<T, InScratch<T>>;

template <class Key, class Mapped>
using Map = std::map<Key, Mapped, std::less<Key>, InScratch<std::pair<const Key, Mapped>>>;

template <class T>
T* scratch_copy(T value) {
  return &Scratch::mine().make(std::move(value));
}

template <class Range>
void make_distinct(Range& items) {
  std::sort(items.begin(), items.end());
  items.erase(std::unique(items.begin(), items.end()), items.end());
}

template <class T, class Range>
void append(List<T>& list, const Range& items) {
  list.insert(list.end(), items.begin(), items.end());
}

template <class Range, class Test>
bool any(const Range& items, Test test) {
  return std::any_of(items.begin(), items.end(), test);
}

template <class Range, class Amount>
double sum(const Range& items, Amount amount) {
  double total = 0;
  for (const auto& item : items) total += amount(item);
  return total;
}

}  // namespace fusecost
