// Finds names by their text. A text is several names, each with a zero after it.
#pragma once

#include <string_view>

#include "support/native/boundary.hpp"
#include "support/native/key_table.hpp"

namespace fusecost {

class NameTable : public Owned {
 public:
  NameTable(Bytes text, Ints numbers) {
    for (const auto& [name, hash] : names_in(text)) {
      places_.add(hash, Int(entries_.size()));
      entries_.push_back({std::string(name), numbers[Int(entries_.size())]});
    }
  }

  // Leaves the number of a name that it misses as it is. It may miss one of two names with the same hash.
  void look_up(Bytes text, IntsOut numbers) const {
    const std::vector<Name> names = names_in(text);
    std::vector<Int> places(names.size());
    for (std::size_t at = 0; at < names.size(); ++at) {
      if (at + AHEAD < names.size()) places_.prefetch_place(names[at + AHEAD].hash);
      places[at] = std::max<Int>(places_.find(names[at].hash), 0);
    }
    for (std::size_t at = 0; at < names.size() && !entries_.empty(); ++at) {
      if (at + AHEAD < names.size()) prefetch(&entries_[places[at + AHEAD]]);
      if (entries_[places[at]].name == names[at].text) numbers[Int(at)] = entries_[places[at]].number;
    }
  }

 private:
  static constexpr std::size_t AHEAD = 16;  // names whose memory is on its way

  struct Name {
    std::string_view text;
    Hash hash;
  };

  struct Entry {
    std::string name;
    Int number;
  };

  static std::vector<Name> names_in(Bytes bytes) {
    const std::string_view text(reinterpret_cast<const char*>(bytes.data), bytes.size);
    std::vector<Name> names;
    names.reserve(std::count(text.begin(), text.end(), '\0'));
    for (std::size_t start = 0, end; (end = text.find('\0', start)) != text.npos; start = end + 1) {
      const std::string_view name = text.substr(start, end - start);
      names.push_back({name, std::hash<std::string_view>()(name)});
    }
    return names;
  }

  std::vector<Entry> entries_;
  KeyTable places_;
};

}  // namespace fusecost
