// What all the compiled code shares: arithmetic that cannot trap, scratch memory, and columns by name.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <unordered_map>
#include <vector>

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
inline Int power_of_two(Int least) { return least > 1 ? Int{1} << (64 - __builtin_clzll(least - 1)) : 1; }

inline std::uint64_t mixed(std::uint64_t hash, std::uint64_t value) {  // SplitMix64's finalizer
  hash = (hash + 0x9e3779b97f4a7c15) ^ (value * 0xd6e8feb86659fd93);
  hash = (hash ^ (hash >> 30)) * 0xbf58476d1ce4e5b9;
  hash = (hash ^ (hash >> 27)) * 0x94d049bb133111eb;
  return hash ^ (hash >> 31);
}

template <class... Values>
std::uint64_t hash_of(Values... values) {
  std::uint64_t hash = 0;
  return ((hash = mixed(hash, (std::uint64_t)values)), ...);
}

// Memory for the work on one group. Nothing in it is freed or destroyed until the next group starts.
class Scratch {
 public:
  static Scratch& mine() {
    thread_local Scratch* known = nullptr;  // cheaper to reach than an object with a constructor
    if (!known) {
      thread_local Scratch scratch;
      known = &scratch;
    }
    return *known;
  }

  void* take(std::size_t bytes) {
    bytes = (bytes + 15) & ~std::size_t{15};
    if (bytes > left_) next_ = blocks_.emplace_back(new char[left_ = std::max(bytes, BLOCK)]).get();
    left_ -= bytes;
    return (next_ += bytes) - bytes;
  }

  void reset() {
    blocks_.resize(1);
    next_ = blocks_[0].get();
    left_ = BLOCK;
  }

 private:
  static constexpr std::size_t BLOCK = 1 << 18;
  Scratch() { take(1); }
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

template <class T>
T* scratch_copy(T value) {
  return new (Scratch::mine().take(sizeof(T))) T(std::move(value));
}

template <class T>
void make_distinct(List<T>& items) {
  std::sort(items.begin(), items.end());
  items.erase(std::unique(items.begin(), items.end()), items.end());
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

// features/schema.py names the columns, and hands them over when the library loads.
inline std::unordered_map<std::string, int> COLUMNS;

inline int column(const std::string& name) {
  const auto found = COLUMNS.find(name);
  if (found == COLUMNS.end()) throw std::logic_error("the schema has no column " + name);
  return found->second;
}

using Row = double*;

// The column of that name, looked up once.
#define COLUMN(name)                                   \
  ([] {                                                \
    static const int index = ::fusecost::column(name); \
    return index;                                      \
  }())
#define AT(name) row[COLUMN(name)]

// The columns with this prefix and suffix around each name, looked up once.
template <class Names>
std::vector<int> columns(const std::string& prefix, const Names& names, const std::string& suffix = "") {
  std::vector<int> found;
  for (const auto& name : names) found.push_back(column(prefix + name + suffix));
  return found;
}
#define COLUMNS_OF(...)                                           \
  (*[] {                                                          \
    static const auto indices = ::fusecost::columns(__VA_ARGS__); \
    return &indices;                                              \
  }())

using Names = std::vector<std::string>;

}  // namespace fusecost
