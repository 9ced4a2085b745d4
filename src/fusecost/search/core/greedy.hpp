// Greedy merging by predicted gain.
//
// Every legal pair of neighbouring groups waits in a queue by its gain. A merge outdates the pairs around it. They keep
// their places, and are scored again only when they come to the top. A round goes once through the queue, and lets each
// group take part in one pair; then all the outdated pairs that it took are scored in one batch. When the queue is
// empty, the groups that have changed are offered to all their neighbours, and at last to their siblings, until nothing
// changes.
//
// It never calls out. It proposes a batch of pairs, and its caller says which of them gain, so any scorer and any rules
// can drive it.
#pragma once

#include <cmath>
#include <tuple>

#include "contraction.hpp"
#include "support/native/key_table.hpp"

namespace fusecost::search {

struct Problem {
  std::vector<Vertices> producers;  // by node
  std::vector<Vertices> groups;     // to start from, in an order in which they can run. The nodes of each rise
  std::vector<double> costs;        // of those
  std::vector<Vertices> siblings;   // the readers of each tensor that is worth sharing
  std::vector<Int> tries;           // by node, how many pairs it may be in; negative for any number
  std::vector<bool> is_loner;       // by node
  Int max_nodes;
};

// Two groups, each by its lowest node.
using Pair = std::pair<Vertex, Vertex>;

class Greedy {
 public:
  explicit Greedy(Problem problem)
      : dag_(problem.groups, problem.producers),
        contraction_(dag_),
        members_(dag_.size()),
        costs_(dag_.size()),
        shared_(std::move(problem.siblings)),
        tries_left_(std::move(problem.tries)),
        is_loner_(std::move(problem.is_loner)),
        max_nodes_(problem.max_nodes),
        listed_(dag_.size()),
        waiters_(dag_.size()) {
    for (std::size_t at = 0; at < problem.groups.size(); ++at) {
      const Vertex group = problem.groups[at][0];
      members_[group] = std::move(problem.groups[at]);
      costs_[group] = problem.costs[at];
      changed_.push_back(group);
    }
  }

  // Merges until it has new pairs to propose, or has finished. If it may not propose, it makes the merges that it
  // knows.
  void advance(bool may_propose) {
    proposed_.clear();
    while (proposed_.empty()) {
      if (!queue_.empty()) {
        std::vector<Pair> outdated = take_round();
        if (may_propose) propose(std::move(outdated));
      } else if (!may_propose || (changed_.empty() && shared_.empty())) {
        return;
      } else if (changed_.empty()) {
        introduce_siblings();
      } else {
        propose(pairs_of_changed());
      }
    }
  }

  // None closes a cycle, or has too many nodes.
  const std::vector<Pair>& proposed() const { return proposed_; }

  // Of a proposed pair, whose groups cost this much as one. Higher priorities are merged first, whatever they gain.
  void enqueue(const Pair& pair, double cost, Int priority) {
    const double loss = cost - costs_[pair.first] - costs_[pair.second];
    if (loss < 0) queue_.push_back({-priority, loss, pair, size_of(pair), cost});
  }

  Vertices groups() const { return dag_.order(); }
  const Vertices& members(Vertex group) const { return members_[group]; }
  double cost(Vertex group) const { return costs_[group]; }
  Int size_of(const Pair& pair) const { return Int(members_[pair.first].size() + members_[pair.second].size()); }

 private:
  // These keep a tensor with thousands of readers from making the search quadratic.
  static constexpr std::size_t SIBLINGS_EACH_WAY = 2, MAX_NEIGHBOURS = 24;

  static constexpr std::size_t PAIRS_AHEAD = 8;  // whose places in a large table are fetched

  struct Merge {
    Int lateness;
    double loss;
    Pair pair;
    Int size;  // when it was scored
    double cost;

    bool operator<(const Merge& other) const {
      return std::tie(lateness, loss, pair, size) < std::tie(other.lateness, other.loss, other.pair, other.size);
    }
  };

  // Lists, for some nodes, nodes of nearby groups that read a tensor that they read too.
  void introduce_siblings() {
    siblings_.resize(dag_.size());
    for (const Vertices& readers : std::exchange(shared_, {})) {
      const Vertices groups = distinct_groups(readers);
      if (groups.size() < 2) continue;
      for (std::size_t at = 0; at < groups.size(); ++at) {
        const auto first = groups.begin() + (at - std::min(at, SIBLINGS_EACH_WAY));
        const auto last = groups.begin() + std::min(at + SIBLINGS_EACH_WAY + 1, groups.size());
        siblings_[groups[at]].insert(siblings_[groups[at]].end(), first, last);
        changed_.push_back(groups[at]);
      }
    }
  }

  Vertices distinct_groups(const Vertices& nodes) {
    Vertices groups;
    listed_.clear();
    add_groups(nodes, groups);
    return groups;
  }

  void add_groups(const Vertices& nodes, Vertices& groups) {
    for (const Vertex node : nodes) {
      const Vertex group = dag_.vertex_of(node);
      if (listed_.add(group)) groups.push_back(group);
    }
  }

  std::vector<Pair> pairs_of_changed() {
    std::vector<Pair> pairs;
    Vertices nearby;
    for (const Vertex group : distinct_groups(std::exchange(changed_, {}))) {
      if (is_loner_[group]) continue;
      find_neighbours(group, nearby);
      for (const Vertex other : nearby) {
        if (other != group) pairs.push_back(std::minmax(group, other));
      }
    }
    return pairs;
  }

  void find_neighbours(Vertex group, Vertices& nearby) {
    nearby.clear();
    listed_.clear();
    for (const Way way : {FORWARD, BACKWARD}) add_groups(dag_.edges(way, group), nearby);
    if (!siblings_.empty()) {
      for (const Vertex node : members_[group]) add_groups(siblings_[node], nearby);
    }
    if (nearby.size() > MAX_NEIGHBOURS) keep_nearest(group, nearby);
  }

  void keep_nearest(Vertex group, Vertices& nearby) const {
    const auto is_too_large = [&](Vertex other) { return size_of({group, other}) > max_nodes_; };
    nearby.erase(std::remove_if(nearby.begin(), nearby.end(), is_too_large), nearby.end());
    if (nearby.size() <= MAX_NEIGHBOURS) return;
    const auto distance = [&](Vertex other) { return std::pair(std::abs(dag_.rank[other] - dag_.rank[group]), other); };
    const auto is_nearer = [&](Vertex a, Vertex b) { return distance(a) < distance(b); };
    std::nth_element(nearby.begin(), nearby.begin() + MAX_NEIGHBOURS, nearby.end(), is_nearer);
    nearby.resize(MAX_NEIGHBOURS);
  }

  void propose(std::vector<Pair> pairs) {
    const auto is_barred = [&](const Pair& pair) {
      return size_of(pair) > max_nodes_ || is_loner_[pair.first] || is_loner_[pair.second];
    };
    pairs.erase(std::remove_if(pairs.begin(), pairs.end(), is_barred), pairs.end());
    std::sort(pairs.begin(), pairs.end());
    pairs.erase(std::unique(pairs.begin(), pairs.end()), pairs.end());
    for (std::size_t at = 0; at < pairs.size(); ++at) {
      if (at + PAIRS_AHEAD < pairs.size()) offered_.prefetch_place(key_of(pairs[at + PAIRS_AHEAD]));
      const Pair& pair = pairs[at];
      if (is_new(pair) && takes_a_try(pair) && contraction_.can_merge(pair.first, pair.second)) {
        proposed_.push_back(pair);
      }
    }
  }

  // Groups only grow, so a pair of the same size is of the same nodes.
  Hash key_of(const Pair& pair) const { return hash_of(pair.first, pair.second, size_of(pair)); }

  bool is_new(const Pair& pair) {
    const Int count = offered_.size();
    return offered_.add(key_of(pair), count) == count;
  }

  // Whether all its nodes had one left.
  bool takes_a_try(const Pair& pair) {
    bool had_one = true;
    for (const Vertex group : {pair.first, pair.second}) {
      for (const Vertex node : members_[group]) {
        if (tries_left_[node] == 0) had_one = false;
        if (tries_left_[node] > 0) --tries_left_[node];
      }
    }
    return had_one;
  }

  // Makes the merges that are the best for both their groups, and returns the pairs to score again.
  std::vector<Pair> take_round() {
    std::vector<Pair> outdated;
    std::vector<Merge> merges = std::exchange(queue_, {});
    std::sort(merges.begin(), merges.end());
    Stamps& spoken_for = listed_;
    spoken_for.clear();
    for (const Merge& merge : merges) {
      const Vertex a = dag_.vertex_of(merge.pair.first), b = dag_.vertex_of(merge.pair.second);
      if (a == b) continue;
      if (spoken_for.has(a) || spoken_for.has(b)) {
        const Vertex busy = spoken_for.has(a) ? a : b;
        if (++waiters_[busy] <= MAX_NEIGHBOURS) queue_.push_back(merge);
      } else if (size_of({a, b}) != merge.size) {
        outdated.push_back(std::minmax(a, b));
        for (const Vertex group : {a, b}) {
          spoken_for.add(group);
          waiters_[group] = 0;
        }
      } else if (contraction_.merge(a, b)) {
        absorb(a, b, merge.cost);
      }
    }
    return outdated;
  }

  void absorb(Vertex kept, Vertex absorbed, double cost) {
    const Vertices ours = std::move(members_[kept]), theirs = std::move(members_[absorbed]);
    members_[kept].resize(ours.size() + theirs.size());
    std::merge(ours.begin(), ours.end(), theirs.begin(), theirs.end(), members_[kept].begin());
    costs_[kept] = cost;
    changed_.push_back(kept);
  }

  Dag dag_;
  Contraction contraction_;
  std::vector<Vertices> members_;
  std::vector<double> costs_;
  std::vector<Vertices> shared_;    // until the siblings are introduced
  std::vector<Vertices> siblings_;  // from then on, by node
  std::vector<Int> tries_left_;
  const std::vector<bool> is_loner_;
  const Int max_nodes_;

  Vertices changed_;  // nodes of the groups that have yet to be offered to their neighbours
  KeyTable offered_;
  std::vector<Pair> proposed_;
  std::vector<Merge> queue_;
  Stamps listed_;
  std::vector<std::size_t> waiters_;  // by group that is spoken for, how many of its merges wait
};

}  // namespace fusecost::search
