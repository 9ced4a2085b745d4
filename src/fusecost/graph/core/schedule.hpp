// Runs each group of a partition once all that it takes from others is computed.
//
// A node that is in several groups is at home in the first of them to run, which writes it to memory.
#pragma once

#include "wiring.hpp"

namespace fusecost {

// It can be used for one partition after another.
class Schedule {
 public:
  static constexpr Int NONE = -1;

  Lists groups;            // the caller's, each with its nodes in rising order; `run` adds the other nodes, each alone
  std::vector<Int> order;  // of those that can run

  explicit Schedule(const Wiring& wiring) : wiring_(wiring) {}

  // Whether all the groups can run.
  bool run() {
    add_the_rest_alone();
    find_needs();
    homes_.assign(wiring_.size(), NONE);
    for (std::size_t next = 0; next < order.size(); ++next) {
      for (const Int node : groups[order[next]]) {
        if (homes_[node] == NONE) compute(node, order[next]);
      }
    }
    return Int(order.size()) == groups.size();
  }

  bool recomputes() const { return groups.item_count() > wiring_.size(); }

  // Calls `take` with each tensor that the group must write, after a run in which all groups could.
  template <class Take>
  void for_writes(Int group, Take take) const {
    for (const Int node : groups[group]) {
      if (homes_[node] != group) continue;
      for (const Int tensor : wiring_.outputs[node]) {
        if (is_in_memory_[tensor]) take(tensor);
      }
    }
  }

  // The two ends of each edge of a cycle, after a run in which some groups could not.
  //
  // Every group that never ran waits for another such group, so following them back must come round.
  std::vector<Int> cycle() const {
    std::vector<Int> holders(wiring_.size()), visits(groups.size(), NONE), trail;
    Int first = NONE;
    for (Int group = 0; group < groups.size(); ++group) {
      for (const Int node : groups[group]) {
        holders[node] = group;
        if (first == NONE && homes_[node] == NONE) first = node;
      }
    }
    Int group = holders[first];
    while (visits[group] == NONE) {
      visits[group] = Int(trail.size());
      const auto [producer, waiter] = awaited_by(groups[group]);
      trail.insert(trail.end(), {waiter, producer});
      group = holders[producer];
    }
    return {trail.rbegin(), trail.rend() - visits[group]};
  }

 private:
  // A group's wait for a node. Those for one node are a list, in the order of the groups.
  struct Wait {
    Int group, next;
  };

  void add_the_rest_alone() {
    holders_.assign(wiring_.size(), NONE);
    for (Int group = 0; group < groups.size(); ++group) {
      for (const Int node : groups[group]) holders_[node] = group;
    }
    for (Int node = 0; node < wiring_.size(); ++node) {
      if (holders_[node] != NONE) continue;
      groups.add(node);
      groups.end_list();
    }
  }

  // Backwards, since a list of waits grows at its front.
  void find_needs() {
    waits_.clear();
    first_waits_.assign(wiring_.size(), NONE);
    missing_.assign(groups.size(), 0);
    holders_.assign(wiring_.size(), NONE);
    is_in_memory_ = wiring_.is_result;
    for (Int group = groups.size() - 1; group >= 0; --group) {
      for (const Int node : groups[group]) holders_[node] = group;
      for (const Int node : groups[group]) add_needs(node, group);
    }
    order.clear();
    for (Int group = 0; group < groups.size(); ++group) {
      if (!missing_[group]) order.push_back(group);
    }
  }

  void add_needs(Int node, Int group) {
    for (const Int producer : wiring_.producers[node]) {
      Int& first = first_waits_[producer];
      if (holders_[producer] == group || (first != NONE && waits_[first].group == group)) continue;
      waits_.push_back({group, std::exchange(first, Int(waits_.size()))});
      ++missing_[group];
    }
    for (const Int tensor : wiring_.reads[node]) is_in_memory_[tensor] |= holders_[wiring_.writers[tensor]] != group;
  }

  void compute(Int node, Int group) {
    homes_[node] = group;
    for (Int at = first_waits_[node]; at != NONE; at = waits_[at].next) {
      if (!--missing_[waits_[at].group]) order.push_back(waits_[at].group);
    }
  }

  // The first producer outside the group that was never computed, and the last of its nodes that waits for that.
  std::pair<Int, Int> awaited_by(Ints nodes) const {
    Int awaited = NONE, waiter = NONE;
    for (const Int node : nodes) {
      for (const Int producer : wiring_.producers[node]) {
        const bool is_missing = homes_[producer] == NONE && !std::binary_search(nodes.begin(), nodes.end(), producer);
        if (awaited == NONE && is_missing) awaited = producer;
        if (producer == awaited) waiter = node;
      }
    }
    require(awaited != NONE, "a group's nodes do not rise");
    return {awaited, waiter};
  }

  const Wiring& wiring_;
  std::vector<Int> holders_, homes_, first_waits_;  // by node
  std::vector<Int> missing_;                        // by group, how many of its waits are not over
  std::vector<Wait> waits_;
  std::vector<std::uint8_t> is_in_memory_;  // by tensor
};

}  // namespace fusecost
