// Reads the partitions that a caller proposes. They share most of their groups, so each group is written only once.
#pragma once

#include "graph/core/schedule.hpp"
#include "group_writer.hpp"
#include "screening.hpp"
#include "support/native/key_table.hpp"

namespace fusecost::search {

constexpr Int UNKNOWN_NAME = -1;  // any other negative number stands for a view

// Each comes with three lists. Unless it runs, only the first has anything.
enum Outcome {
  RUNS,     // the groups that it proposes, by their indices plus the count of nodes; the nodes alone; the other nodes
  UNKNOWN,  // nothing
  REPEATS,  // a node that is in several groups, where none may be
  CYCLES    // the two ends of each edge of a cycle
};

class PartitionReader {
 public:
  Lists lists;               // of the latest partition
  std::vector<bool> passes;  // by group, whether the screen knows that the rules allow it

  // `tensors` has the program's number for each of the wiring's.
  PartitionReader(const Wiring& wiring, Ints tensors, Screen& screen, bool may_recompute, GroupWriter& writer)
      : node_count_(wiring.size()),
        tensors_(tensors),
        may_recompute_(may_recompute),
        screen_(screen),
        writer_(writer),
        schedule_(wiring) {}

  // Takes the size of each of its groups from one stream, and their nodes from the other.
  Outcome read(Int group_count, Numbers& sizes, Numbers& nodes) {
    lists.clear();
    given_.clear();
    has_unknown_ = false;
    for (Int group = 0; group < group_count; ++group) read_group(sizes.amount(), nodes);
    if (has_unknown_) return refuse(UNKNOWN, {});
    if (const Int node = may_recompute_ ? Schedule::NONE : first_repeated(); node != Schedule::NONE) {
      return refuse(REPEATS, {node});
    }
    sort_groups();
    if (!schedule_.run()) return refuse(CYCLES, schedule_.cycle());
    list_groups();
    return RUNS;
  }

 private:
  void read_group(Int size, Numbers& next) {
    nodes_.clear();
    for (Int at = 0; at < size; ++at) {
      const Int node = next.integer();
      require(node < node_count_, "an index is out of range");
      has_unknown_ |= node == UNKNOWN_NAME;
      if (node >= 0) nodes_.push_back(node);
    }
    make_distinct(nodes_);
    for (const Int node : nodes_) given_.add(node);
    if (!nodes_.empty()) given_.end_list();
  }

  Int first_repeated() const {
    std::vector<bool> is_listed(node_count_);
    for (Int group = 0; group < given_.size(); ++group) {
      for (const Int node : given_[group]) {
        if (is_listed[node]) return node;
        is_listed[node] = true;
      }
    }
    return Schedule::NONE;
  }

  // Which group writes a recomputed value depends on their order, so that must not be the caller's.
  void sort_groups() {
    sorted_.clear();
    for (Int group = 0; group < given_.size(); ++group) sorted_.push_back(given_[group]);
    std::sort(sorted_.begin(), sorted_.end(), [](Ints a, Ints b) {
      return a.size != b.size ? a.size < b.size : std::lexicographical_compare(a.begin(), a.end(), b.begin(), b.end());
    });
    schedule_.groups.clear();
    for (const Ints group : sorted_) {
      for (const Int node : group) schedule_.groups.add(node);
      schedule_.groups.end_list();
    }
  }

  Outcome refuse(Outcome outcome, const std::vector<Int>& nodes) {
    for (const Int node : nodes) lists.add(node);
    for (int list = 0; list < 3; ++list) lists.end_list();
    return outcome;
  }

  // Once anything is recomputed, even a node alone may have less to write.
  void list_groups() {
    const Lists& groups = schedule_.groups;
    const auto is_alone = [&](Int group) { return groups[group].size == 1 && !schedule_.recomputes(); };
    for (Int group = 0; group < groups.size(); ++group) {
      if (!is_alone(group)) lists.add(node_count_ + index_of(group));
    }
    lists.end_list();
    is_alone_.assign(node_count_, false);
    for (Int group = 0; group < groups.size(); ++group) {
      if (!is_alone(group)) continue;
      lists.add(groups[group][0]);
      is_alone_[groups[group][0]] = true;
    }
    lists.end_list();
    for (Int node = 0; node < node_count_; ++node) {
      if (!is_alone_[node]) lists.add(node);
    }
    lists.end_list();
  }

  Int index_of(Int group) {
    const Ints nodes = schedule_.groups[group];
    writes_.clear();
    if (schedule_.recomputes()) schedule_.for_writes(group, [&](Int tensor) { writes_.push_back(tensors_[tensor]); });
    Hash key = hash_of(nodes.size, schedule_.recomputes());
    for (const Int node : nodes) key = mixed(key, node);
    for (const Int tensor : writes_) key = mixed(key, tensor);
    const Int index = indices_.add(key, Int(passes.size()));
    if (index == Int(passes.size())) {
      writer_.write(nodes, {}, schedule_.recomputes() ? &writes_ : nullptr);
      passes.push_back(nodes.size == 1 || screen_.allows(nodes));
    }
    return index;
  }

  const Int node_count_;
  const Ints tensors_;
  const bool may_recompute_;
  Screen& screen_;
  GroupWriter& writer_;
  Schedule schedule_;
  KeyTable indices_;
  Lists given_;
  std::vector<Ints> sorted_;
  std::vector<Int> nodes_, writes_;
  std::vector<std::uint8_t> is_alone_;
  bool has_unknown_ = false;
};

}  // namespace fusecost::search
