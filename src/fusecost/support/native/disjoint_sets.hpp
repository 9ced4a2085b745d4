// Sets of numbers that are joined, two at a time. Each set goes by one of its members, its root.
#pragma once

#include <numeric>

namespace fusecost {

template <class Parents>
class DisjointSets {
 public:
  using Item = typename Parents::value_type;

  explicit DisjointSets(std::size_t size) : parents_(size) { std::iota(parents_.begin(), parents_.end(), 0); }

  bool is_root(Item item) const { return parents_[item] == item; }

  Item root(Item item) {
    while (!is_root(item)) {
      parents_[item] = parents_[parents_[item]];  // halves the path
      item = parents_[item];
    }
    return item;
  }

  // Whether they were apart. The first one's root stays a root.
  bool join(Item kept, Item absorbed) {
    const Item ours = root(kept), theirs = root(absorbed);
    parents_[theirs] = ours;
    return ours != theirs;
  }

 private:
  Parents parents_;
};

}  // namespace fusecost
