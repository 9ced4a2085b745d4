// Containers for the work on one group. Their memory is the thread's own, and is all given back at once.
#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <vector>

namespace fusecost {

// Nothing in it is freed or destroyed until `reset`.
class Scratch {
 public:
  static Scratch& mine() {
    thread_local Scratch* known = nullptr;  // cheaper to reach than an object with a constructor
    if (!known) known = &first_use();
    return *known;
  }

  void* take(std::size_t bytes) {
    bytes = (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    if (bytes > left_ || EACH_APART) add_block(EACH_APART ? bytes : std::max(bytes, BLOCK));
    char* taken = next_;
    next_ += bytes;
    left_ -= bytes;
    return taken;
  }

  void reset() {
    blocks_.resize(1);
    next_ = blocks_[0].get();
    left_ = BLOCK;
  }

 private:
  static constexpr std::size_t BLOCK = 1 << 18, ALIGNMENT = 16;
#ifdef __SANITIZE_ADDRESS__
  static constexpr bool EACH_APART = true;  // or the sanitizer would see no overrun within a block
#else
  static constexpr bool EACH_APART = false;
#endif

  Scratch() { add_block(BLOCK); }

  [[gnu::noinline]] static Scratch& first_use() {
    thread_local Scratch scratch;
    return scratch;
  }

  [[gnu::noinline]] void add_block(std::size_t bytes) {
    blocks_.push_back(std::unique_ptr<char[]>(new char[bytes]));
    next_ = blocks_.back().get();
    left_ = bytes;
  }

  std::vector<std::unique_ptr<char[]>> blocks_;
  char* next_ = nullptr;
  std::size_t left_ = 0;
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
  return new (Scratch::mine().take(sizeof(T))) T(std::move(value));
}

template <class Items>
void make_distinct(Items& items) {
  std::sort(items.begin(), items.end());
  items.erase(std::unique(items.begin(), items.end()), items.end());
}

template <class T, class Items>
void append(List<T>& list, const Items& items) {
  list.insert(list.end(), items.begin(), items.end());
}

template <class Items, class Test>
bool any(const Items& items, Test test) {
  return std::any_of(items.begin(), items.end(), test);
}

template <class Items, class Amount>
double sum(const Items& items, Amount amount) {
  double total = 0;
  for (const auto& item : items) total += amount(item);
  return total;
}

}  // namespace fusecost
