// A table from hashes to numbers, in one array. The keys are well mixed already, so their low bits are their places.
#pragma once

#include <vector>

#include "arithmetic.hpp"
#include "prefetch.hpp"

namespace fusecost {

class KeyTable {
 public:
  static constexpr Int ABSENT = -1;

  Int find(Hash key) const { return entries_[place_of(key)].number; }

  void prefetch_place(Hash key) const { prefetch(&entries_[key & (entries_.size() - 1)]); }

  // Returns the number that the key then has, which is an earlier one if it had any.
  Int add(Hash key, Int number) {
    if (2 * size_ >= entries_.size()) grow();
    Entry& entry = entries_[place_of(key)];
    if (entry.number == ABSENT) {
      entry = {key, number};
      ++size_;
    }
    return entry.number;
  }

  Int size() const { return Int(size_); }

 private:
  struct Entry {
    Hash key = 0;
    Int number = ABSENT;
  };

  std::size_t place_of(Hash key) const {
    const std::size_t mask = entries_.size() - 1;
    std::size_t place = key & mask;
    while (entries_[place].number != ABSENT && entries_[place].key != key) place = (place + 1) & mask;
    return place;
  }

  void grow() {
    std::vector<Entry> old(2 * entries_.size());
    old.swap(entries_);
    for (const Entry& entry : old) {
      if (entry.number != ABSENT) entries_[place_of(entry.key)] = entry;
    }
  }

  std::vector<Entry> entries_ = std::vector<Entry>(16);
  std::size_t size_ = 0;
};

}  // namespace fusecost
