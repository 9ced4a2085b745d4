// A directed acyclic graph whose vertices are groups of nodes. A group goes by the number of one of its nodes.
//
// The invariant: every edge climbs in rank. So a path between two vertices stays between their ranks.
#pragma once

#include <array>
#include <vector>

#include "support/native/boundary.hpp"
#include "support/native/disjoint_sets.hpp"

namespace fusecost::search {

using Vertex = std::int32_t;
using Vertices = std::vector<Vertex>;

enum Way { FORWARD, BACKWARD };

inline Way opposite(Way way) { return way == FORWARD ? BACKWARD : FORWARD; }

// A set of vertices that is emptied in one step.
class Stamps {
 public:
  explicit Stamps(std::size_t size) : stamps_(size) {}

  void clear() { ++current_; }
  bool has(Vertex vertex) const { return stamps_[vertex] == current_; }

  // Whether it is new.
  bool add(Vertex vertex) { return std::exchange(stamps_[vertex], current_) != current_; }

 private:
  std::vector<Int> stamps_;
  Int current_ = 1;
};

class Dag {
 public:
  static constexpr std::size_t MAX_NODES = 1 << 25;  // so that a double can tell that many ranks apart between two

  std::vector<double> rank;

  // The groups come in an order in which they can run, and each goes by its first node. `producers` is by node.
  Dag(const std::vector<Vertices>& groups, const std::vector<Vertices>& producers)
      : rank(producers.size()), merged_(producers.size()), listed_(producers.size()) {
    for (auto& edges : edges_) edges.resize(size());
    for (std::size_t place = 0; place < groups.size(); ++place) add_vertex(groups[place], double(place));
    for (Vertex node = 0; node < Vertex(size()); ++node) require(listed_.has(node), "a node is in no group");
    for (Vertex node = 0; node < Vertex(size()); ++node) {
      for (const Vertex producer : producers[node]) add_edge(vertex_of(producer), vertex_of(node));
    }
  }

  // In nodes.
  std::size_t size() const { return rank.size(); }

  Vertex vertex_of(Vertex node) { return merged_.root(node); }

  // A node of each vertex that an edge leads to. Some may be of the same one.
  const Vertices& edges(Way way, Vertex vertex) const { return edges_[way][vertex]; }

  // The vertices that an edge leads to, each once.
  const Vertices& neighbours(Way way, Vertex vertex) {
    Vertices& list = edges_[way][vertex];
    listed_.clear();
    listed_.add(vertex);
    std::size_t kept = 0;
    for (const Vertex node : list) {
      const Vertex other = vertex_of(node);
      if (listed_.add(other)) list[kept++] = other;
    }
    list.resize(kept);
    return list;
  }

  // It rises along the way.
  double progress(Way way, Vertex vertex) const { return way == FORWARD ? rank[vertex] : -rank[vertex]; }

  void sort(Way way, Vertices& vertices) const {
    std::sort(vertices.begin(), vertices.end(),
              [&](Vertex a, Vertex b) { return std::pair(progress(way, a), a) < std::pair(progress(way, b), b); });
  }

  Vertices order() const {
    Vertices vertices;
    for (Vertex node = 0; node < Vertex(size()); ++node) {
      if (merged_.is_root(node)) vertices.push_back(node);
    }
    sort(FORWARD, vertices);
    return vertices;
  }

  // The caller has given `kept` a rank that suits the edges of both.
  void join(Vertex kept, Vertex absorbed) {
    merged_.join(kept, absorbed);
    for (const Way way : {FORWARD, BACKWARD}) {
      const Vertices taken = std::move(edges_[way][absorbed]);
      edges_[way][kept].insert(edges_[way][kept].end(), taken.begin(), taken.end());
      neighbours(way, kept);  // drops the edges between the two
    }
  }

 private:
  void add_vertex(const Vertices& nodes, double its_rank) {
    require(!nodes.empty(), "a group is empty");
    rank[nodes[0]] = its_rank;
    for (const Vertex node : nodes) {
      require(listed_.add(node), "a node is in two groups");
      merged_.join(nodes[0], node);
    }
  }

  void add_edge(Vertex from, Vertex to) {
    if (from == to) return;
    require(rank[from] < rank[to], "a group comes before one that it needs");
    edges_[FORWARD][from].push_back(to);
    edges_[BACKWARD][to].push_back(from);
  }

  DisjointSets<Vertices> merged_;
  std::array<std::vector<Vertices>, 2> edges_;  // by way
  Stamps listed_;
};

}  // namespace fusecost::search
