// What search/ calls.

#include "features/core/workspace.hpp"
#include "greedy.hpp"
#include "known_times.hpp"
#include "partitions.hpp"
#include "support/native/exact_sum.hpp"

using namespace fusecost;
using namespace fusecost::search;

namespace {

// The nodes of each list follow those of the one before.
std::vector<Vertices> read_lists(Ints sizes, Ints nodes, std::size_t node_count) {
  std::vector<Vertices> lists;
  lists.reserve(sizes.size);
  Numbers next(nodes);
  for (const Int size : sizes) {
    require(0 <= size && size <= nodes.size, "a list is longer than all of them");
    for (Vertex& node : lists.emplace_back(size)) node = Vertex(next.index(node_count));
  }
  require(!next.has_more(), "there are nodes in no list");
  return lists;
}

}  // namespace

// `tries` is by node. There are three sets of lists, each as their sizes and then their nodes.
EXPORTED(new_merging, Ints producer_counts, Ints producers, Ints group_sizes, Ints groups, Ints sibling_counts,
         Ints siblings, Doubles costs, Ints tries, Ints loners, Int max_nodes, HandleOut merging) {
  const auto count = std::size_t(producer_counts.size);
  require(count <= Dag::MAX_NODES, "the graph has too many nodes");
  require(tries.size == producer_counts.size && costs.size == group_sizes.size, "the arrays differ in length");
  Problem problem{read_lists(producer_counts, producers, count),
                  read_lists(group_sizes, groups, count),
                  costs.copy(),
                  read_lists(sibling_counts, siblings, count),
                  tries.copy(),
                  std::vector<bool>(count),
                  max_nodes};
  for (const Vertices& nodes : problem.groups) {
    require(std::is_sorted(nodes.begin(), nodes.end()), "a group's nodes do not rise");
  }
  for (Numbers next(loners); next.has_more();) problem.is_loner[next.index(count)] = true;
  *merging = new Locked<Greedy>(std::move(problem));
}

// `room` takes how many pairs it proposes next, and how many numbers their unions take.
EXPORTED(advance_merging, Handle merging, Int may_propose, IntsOut room) {
  const auto [lock, greedy] = locked<Greedy>(merging);
  greedy.advance(may_propose != 0);
  room[0] = Int(greedy.proposed().size());
  room[1] = 0;
  for (const Pair& pair : greedy.proposed()) room[1] += greedy.size_of(pair) + PLAIN_NUMBERS;
}

// The union of each pair, and the costs of its two sides. `is_left` goes with the numbers, and starts as zeros.
EXPORTED(proposed_pairs, Handle merging, IntsOut numbers, IntsOut starts, BytesOut is_left, DoublesOut costs) {
  const auto [lock, greedy] = locked<Greedy>(merging);
  GroupWriter writer(numbers, starts);
  Int side = 0;
  for (const auto& [left, right] : greedy.proposed()) {
    Int at = writer.write(greedy.members(left), greedy.members(right));
    for (const Vertex node : greedy.members(left)) {
      while (numbers[at] != node) ++at;
      is_left[at] = 1;
    }
    costs[side++] = greedy.cost(left);
    costs[side++] = greedy.cost(right);
  }
}

// Some of the proposed pairs, by their indices, each with its cost as one group and its priority.
EXPORTED(enqueue_pairs, Handle merging, Ints indices, Doubles costs, Ints priorities) {
  const auto [lock, greedy] = locked<Greedy>(merging);
  const Span<const Pair> proposed{greedy.proposed().data(), Int(greedy.proposed().size())};
  for (Int at = 0; at < indices.size; ++at) {
    greedy.enqueue(proposed[indices[at]], costs[at], std::clamp(priorities[at], -LARGEST, LARGEST));
  }
}

// In an order in which they can run. There must be room for as many as it started with.
EXPORTED(merged_groups, Handle merging, IntsOut numbers, IntsOut starts, DoublesOut costs, IntsOut count) {
  const auto [lock, greedy] = locked<Greedy>(merging);
  GroupWriter writer(numbers, starts);
  count[0] = 0;
  for (const Vertex group : greedy.groups()) {
    writer.write(greedy.members(group), {});
    costs[count[0]++] = greedy.cost(group);
  }
}

// Writes each list of nodes as a plain group, and says whether that is plainly legal. A negative node is unknown.
EXPORTED(screen_groups, Handle program, Ints circles, Int max_nodes, Int by_shared_inputs, Ints sizes, Ints nodes,
         IntsOut numbers, IntsOut starts, BytesOut passes) {
  const Program& its = as<SharedProgram>(program).program();
  Screen screen(its, circles, max_nodes, by_shared_inputs != 0);
  GroupWriter writer(numbers, starts);
  Numbers next(nodes);
  std::vector<Int> group;
  for (Int index = 0; index < sizes.size; ++index) {
    require(0 <= sizes[index] && sizes[index] <= nodes.size, "a list is longer than all of them");
    group.resize(sizes[index]);
    for (Int& node : group) node = next.integer();
    std::sort(group.begin(), group.end());
    writer.write(group, {});
  }
  Lookahead lookahead(its, {numbers.data, starts[sizes.size]});
  for (Int index = 0; index < sizes.size; ++index) {
    if (index % Lookahead::GROUPS == 0) screen.prefetch_nodes(lookahead.next_nodes());
    passes[index] = screen.allows({&numbers[starts[index] + 1], sizes[index]}) && !screen.may_have_detour();
  }
}

// Writes the different groups of some partitions, with whether the screen allows each. `outcomes` takes each
// partition's Outcome, and then the count of those groups. Their lists go to `parts`, and `bounds` takes a row for
// each: where its three lists start, and where they end.
EXPORTED(schedule_partitions, Handle wiring, Ints tensors, Handle program, Ints circles, Int max_nodes,
         Int by_shared_inputs, Int may_recompute, Ints group_counts, Ints sizes, Ints nodes, IntsOut numbers,
         IntsOut starts, BytesOut passes, IntsOut outcomes, IntsOut parts, IntsOut bounds) {
  Screen screen(as<SharedProgram>(program).program(), circles, max_nodes, by_shared_inputs != 0);
  GroupWriter writer(numbers, starts);
  PartitionReader reader(as<Wiring>(wiring), tensors, screen, may_recompute != 0, writer);
  Numbers next_size(sizes), next_node(nodes);
  const Int count = group_counts.size;
  for (Int place = 0, listed = 0; place < count; ++place) {
    outcomes[place] = reader.read(group_counts[place], next_size, next_node);
    bounds[4 * place] = listed;
    for (Int list = 0; list < reader.lists.size(); ++list) {
      for (const Int part : reader.lists[list]) parts[listed++] = part;
      bounds[4 * place + list + 1] = listed;
    }
  }
  outcomes[count] = Int(reader.passes.size());
  for (Int group = 0; group < outcomes[count]; ++group) passes[group] = reader.passes[group];
}

// `times` has a row of each part's time, and two of the ends of its interval. For each partition, `sums` takes those
// three, and then the time of its groups and that of their nodes alone. `present` takes the different kinds of its
// parts in their order, and `counts` how many those are.
EXPORTED(add_up_partitions, Doubles times, Ints kinds, Ints parts, Ints bounds, DoublesOut sums, IntsOut counts,
         IntsOut present) {
  const auto row = [&](Int at) { return times.stretch(at * kinds.size, (at + 1) * kinds.size); };
  std::vector<Int> places(kinds.size, -1);
  const IntsOut last_seen{places.data(), kinds.size};  // by kind
  for (Int place = 0, listed = 0; place < counts.size; ++place) {
    const Int* const its = bounds.row(place, 4);
    const Ints whole = parts.stretch(its[0], its[2]);
    double* const totals = sums.row(place, 5);
    for (Int at = 0; at < 3; ++at) totals[at] = exact_sum(row(at), whole);
    totals[3] = exact_sum(row(0), parts.stretch(its[0], its[1]));
    totals[4] = exact_sum(row(0), parts.stretch(its[2], its[3]));
    const Int first = listed;
    for (const Int part : whole) {
      if (std::exchange(last_seen[kinds[part]], place) != place) present[listed++] = kinds[part];
    }
    counts[place] = listed - first;
  }
}

EXPORTED(new_known_times, HandleOut known) { *known = new Locked<KnownTimes>(); }

// The last entry of `unknown` takes how many there are.
EXPORTED(look_up_times, Handle known, Ints keys, IntsOut places, DoublesOut times, IntsOut unknown) {
  const auto [lock, its] = locked<KnownTimes>(known);
  unknown[keys.size] = its.look_up(keys, places, times, unknown);
}

EXPORTED(add_times, Handle known, Ints keys, Doubles times) {
  const auto [lock, its] = locked<KnownTimes>(known);
  its.add(keys, times);
}
