// Finds names by their text. A text is several names, each with a zero after it.
#pragma once

#include <cstring>
#include <string_view>

#include "support/native/boundary.hpp"
#include "support/native/key_table.hpp"

namespace fusecost {

class NameTable : public Owned {
 public:
  NameTable(Bytes text, Ints numbers) : text_(text.begin(), text.end()) {
    for_names(text_, [&](std::string_view name, Hash hash) {
      places_.add(hash, Int(entries_.size()));
      entries_.push_back({name, numbers[Int(entries_.size())]});
    });
  }

  // Leaves the number of a name that it misses as it is. It may miss one of two names with the same hash.
  void look_up(Bytes text, IntsOut numbers) const {
    Int at = 0;
    for_names({reinterpret_cast<const char*>(text.data), std::size_t(text.size)},
              [&](std::string_view name, Hash hash) {
                const Int place = places_.find(hash);
                if (place != KeyTable::ABSENT && entries_[place].name == name) numbers[at] = entries_[place].number;
                ++at;
              });
  }

 private:
  struct Entry {
    std::string_view name;
    Int number;
  };

  template <class Take>
  static void for_names(std::string_view text, Take take) {
    for (std::size_t start = 0, end; (end = text.find('\0', start)) != text.npos; start = end + 1) {
      const std::string_view name = text.substr(start, end - start);
      take(name, std::hash<std::string_view>()(name));
    }
  }

  const std::string text_;
  std::vector<Entry> entries_;
  KeyTable places_;
};

}  // namespace fusecost
