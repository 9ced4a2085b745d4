// Reads a stream of integers that Python wrote. Nothing in it is taken on trust.
#pragma once

#include "boundary.hpp"

namespace fusecost {

class Numbers {
 public:
  explicit Numbers(Ints all) : next_(all.begin()), end_(all.end()) {}

  bool has_more() const { return next_ != end_; }

  Int integer() {
    require(has_more(), "the numbers end too soon");
    return std::clamp(*next_++, -LARGEST, LARGEST);
  }

  bool flag() { return index(2) == 1; }

  Int amount() {
    const Int number = integer();
    require(number >= 0, "an amount is negative");
    return number;
  }

  // Into something of this size.
  std::size_t index(std::size_t size) {
    const auto number = std::size_t(amount());
    require(number < size, "an index is out of range");
    return number;
  }

  // Of items that follow, each of at least one number.
  std::size_t count() {
    const Int number = amount();
    require(number <= end_ - next_, "a count is larger than what follows it");
    return std::size_t(number);
  }

 private:
  const Int *next_, *end_;
};

}  // namespace fusecost
