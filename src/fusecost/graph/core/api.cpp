// What graph/ calls.

#include "names.hpp"
#include "schedule.hpp"

using namespace fusecost;

EXPORTED(new_name_table, Bytes text, Ints numbers, HandleOut table) { *table = new NameTable(text, numbers); }

EXPORTED(look_up_names, Handle table, Bytes text, IntsOut numbers) { as<NameTable>(table).look_up(text, numbers); }

// There are two sets of lists by node, each as their sizes and then their items.
EXPORTED(new_wiring, Ints producer_counts, Ints producers, Ints read_counts, Ints reads, Ints output_counts,
         Bytes is_result, HandleOut wiring) {
  *wiring = new Wiring(producer_counts, producers, read_counts, reads, output_counts, is_result);
}

// The groups must hold every node. If they can run, `order` takes how, and `writers` takes the group that writes each
// tensor that is written. If not, `cycle` takes the two ends of each edge. What is left of the three stays as it is.
EXPORTED(schedule_groups, Handle wiring, Ints sizes, Ints nodes, IntsOut order, IntsOut writers, IntsOut cycle) {
  Schedule schedule(as<Wiring>(wiring));
  schedule.groups = Lists(sizes, nodes, as<Wiring>(wiring).size());
  if (!schedule.run()) {
    Int at = 0;
    for (const Int node : schedule.cycle()) cycle[at++] = node;
    return;
  }
  for (Int group = 0; group < schedule.groups.size(); ++group) {
    order[group] = schedule.order[group];
    schedule.for_writes(group, [&](Int tensor) { writers[tensor] = group; });
  }
}
