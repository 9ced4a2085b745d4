// The times that a scorer has given, by the structure of their groups. Each has a place, in the order of their coming.
#pragma once

#include "support/native/boundary.hpp"
#include "support/native/key_table.hpp"

namespace fusecost::search {

class KnownTimes {
 public:
  // Fills in the places and times of the keys that it knows. `unknown` takes the index of the first of each other key.
  Int look_up(Ints keys, IntsOut places, DoublesOut times, IntsOut unknown) const {
    KeyTable missed;
    for (Int index = 0; index < keys.size; ++index) {
      if (index + KEYS_AHEAD < keys.size) places_.prefetch_place(Hash(keys[index + KEYS_AHEAD]));
      const Hash key = Hash(keys[index]);
      places[index] = places_.find(key);
      if (places[index] != KeyTable::ABSENT) {
        times[index] = times_[places[index]];
      } else if (missed.add(key, index) == index) {
        unknown[missed.size() - 1] = index;
      }
    }
    return missed.size();
  }

  // Each takes the next place, even if another thread has added its key meanwhile.
  void add(Ints keys, Doubles times) {
    for (Int index = 0; index < keys.size; ++index) {
      times_.push_back(times[index]);
      places_.add(Hash(keys[index]), Int(times_.size()) - 1);
    }
  }

 private:
  static constexpr Int KEYS_AHEAD = 8;

  KeyTable places_;
  std::vector<double> times_;
};

}  // namespace fusecost::search
