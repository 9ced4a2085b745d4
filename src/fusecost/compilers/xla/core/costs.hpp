// Counts what a group's kernels do.
#pragma once

#include "features/core/library_calls.hpp"
#include "library_fusions.hpp"
#include "threads.hpp"

namespace fusecost::xla {

// In additions. The op table's costs are those of vector code.
inline double call_cost(const Step& step) {
  if (step.op->is("mod") || step.op->is("atan")) return 192;
  return std::max(step.cost, 24.0);
}

struct Setting {
  Int threads;
  bool is_early;
  bool is_revised;  // from schema 4 on: chains of ops count, and folds by their kind
};

class Counter {
 public:
  Counter(Row its_row, Workspace& workspace, const Setting& setting)
      : row(its_row),
        workspace_(workspace),
        threads_(setting.threads),
        is_early_(setting.is_early),
        is_revised_(setting.is_revised) {}

  void count(const Kernel& kernel, Kernels& kernels) {
    AT("kernels") += 1;
    if (kernel.root().form == Form::LIBRARY) return count_library_call(kernel.root());
    if (kernel.is_library_fusion) return LibraryFusionCounter(row, workspace_, threads_).count(kernel, kernels);
    const Nest nest(kernel, kernels, workspace_);
    const List<Body> bodies = bodies_of(kernel, nest, is_early_);
    const Int parts = parts_of(kernel, nest, bodies, threads_);
    is_tiled_ = kernel.is_tiled;
    // Beyond two threads nothing is measured. XLA itself expects most loops to gain only the root of their number.
    speedup_ = std::min(double(parts), std::sqrt(2.0 * double(parts)));
    AT("kernels.split") += parts > 1;
    AT("launch.parts") = std::max(AT("launch.parts"), double(parts));
    if (is_tiled_) count_tiles(nest.loops[0], bodies[0]);
    AT("loops") += double(nest.loops.size());
    AT("reduction.broadcast") += double(nest.broadcast_folds);
    AT("reduction.repeated") += double(nest.repeated_folds);
    for (std::size_t at = 0; at < bodies.size(); ++at) count_loop(nest.loops[at], bodies[at]);
    for (const Evaluated& op : nest.ops) count_op(op, nest.loops[op.use.loop], bodies[op.use.loop]);
    for (const Moved& load : nest.loads) count_load(load, nest.loops[load.use.loop], bodies[load.use.loop]);
    for (const Moved& store : nest.stores) count_store(store, nest.loops[store.use.loop], bodies[store.use.loop]);
    if (is_revised_) {
      for (std::size_t at = 0; at < bodies.size(); ++at) count_slow_folds(nest.loops[at], bodies[at]);
      count_chains(nest, bodies);
    }
    count_traffic(kernel, nest);
    describe(kernel, nest, bodies);
  }

 private:
  void count_library_call(const Step& step) {
    const bool is_half = any(step.reads, [](const Read& read) { return read.value->dtype->bytes == 2; });
    count_operations(row, step, is_half);
    if (step.product) count_product(row, step, is_half);
    for (const Read& read : step.reads) {
      if (!read.value->is_immediate)
        count_bytes(row, COLUMN("bytes.read"), {read.value, read.value->bytes()}, workspace_);
    }
    for (const Value* value : step.outputs)
      count_bytes(row, COLUMN("bytes.written"), {value, value->bytes()}, workspace_);
  }

  // How often a thread runs this code. Vector code runs both sides of a branch on its own axis.
  double runs(const Use& use, const Loop& loop, const Body& body) const {
    const double share = body.is_vector && use.is_varying ? 1 : use.share;
    return loop.iterations * share * use.copies / speedup_;
  }

  void count_tiles(const Loop& loop, const Body& body) {
    AT("kernels.tiled") += 1;
    const bool keeps_short_rows = loop.unrolled > 1 && (is_early_ || body.strided);
    const Int lanes = keeps_short_rows ? loop.unrolled : std::min<Int>(loop.trips, 16);
    AT("iterations.tiled") += loop.iterations / speedup_ / double(body.is_vector ? lanes : 1);
  }

  void count_loop(const Loop& loop, const Body& body) {
    const double iterations = loop.iterations / speedup_;
    const double rows = iterations / double(loop.trips) / double(loop.unrolled);
    AT("iterations.outer") += rows;
    if (!body.is_vector) AT("iterations") += iterations;
    if (body.is_vector) AT("iterations.tail") += rows * double(loop.trips % 8) * body.cost / 8;
    if (!loop.fold) return;
    AT("kernels.reduction") += 1;
    if (loop.fold->form == Form::WINDOW) {
      AT("fold.windows") += iterations;
    } else if (body.is_vector) {
      AT("fold.inner") += iterations;
    } else {
      row[loop.span == 1 ? COLUMN("fold.scalar") : COLUMN("fold.outer")] += iterations;
    }
  }

  void count_op(const Evaluated& op, const Loop& loop, const Body& body) {
    const Step& step = *op.step;
    const double count = runs(op.use, loop, body);
    row[step.cost > 8 ? COLUMN("code.heavy") : COLUMN("code.ops")] += op.use.copies;
    if (op.inner_tests || op.outer_tests) {
      row[body.is_vector ? COLUMN("masks.vector") : COLUMN("masks.scalar")] += count * double(op.inner_tests);
      row[body.is_vector ? COLUMN("masks.uniform") : COLUMN("work.branch.scalar")] += count * double(op.outer_tests);
    }
    if (step.guard) return;
    if (is_invariant(op.use.access, loop)) {
      row[COLUMNS_OF("work.", WORKS, ".uniform")[step.work]] += count * step.cost / double(loop.trips);
    } else if (is_call(step, is_early_) && step.work != TRIG) {
      AT("work.special.scalar") += count * call_cost(step) * parts_of_number(step);
    } else if (!body.is_vector || is_call(step, is_early_)) {
      row[COLUMNS_OF("work.", WORKS, ".scalar")[step.work]] += count * step.cost * parts_of_number(step);
    } else {
      const double width = step.is_wide ? 2 : 1;
      row[COLUMNS_OF("work.", WORKS, ".vector")[step.work]] += count * step.cost * width * parts_of_number(step);
      if (step.is_wide && step.work == DIVIDE) AT("work.wide_division.vector") += count;
    }
    if (step.is_wide && step.cost > 8) AT("work.wide.vector") += count * step.cost;
  }

  void count_load(const Moved& load, const Loop& loop, const Body& body) {
    const double count = runs(load.use, loop, body);
    const Access& address = load.move->address;
    const Int stride = along(address.axes, loop.span);
    const double bytes = load.move->value->dtype->bytes;
    AT("code.loads") += load.use.copies;
    AT("code.gathers") += address.axes->is_indirect * load.use.copies;
    if (is_invariant(address, loop)) {
      AT("load.broadcast") += count / double(loop.trips);
      return;
    }
    if (wraps(*load.move, loop, is_tiled_)) AT("load.irregular") += count;
    if (double(stride) * bytes >= LINE_BYTES * double(loop.unrolled)) AT("load.far") += count;
    if (stride > 0 && std::fmod(double(stride) * bytes, 1024) == 0) AT("load.aliased") += count;
    if (bytes == 2) AT("load.half") += count;
    if (stride == INDIRECT) {
      row[body.is_vector ? COLUMN("load.gathered") : COLUMN("load.indexed")] += count;
    } else if (!body.is_vector) {
      row[load.use.depth ? COLUMN("load.masked_scalar") : COLUMN("load.scalar")] += count;
    } else if (stride != 1) {
      AT("load.strided") += count;
    } else {
      row[load.use.is_varying ? COLUMN("load.masked") : COLUMN("load.contiguous")] += count * bytes / 4;
    }
  }

  void count_store(const Moved& store, const Loop& loop, const Body& body) {
    const double count = loop.iterations / speedup_;
    if (store.move->value->dtype->bytes == 2) AT("store.half") += count;
    if (!body.is_vector) {
      AT("store.scalar") += count;
    } else if (along(store.move->address.axes, loop.span) != 1) {
      AT("store.strided") += count;
    } else {
      AT("store.contiguous") += count * store.move->value->dtype->bytes / 4;
    }
  }

  // Each op comes before those that it reads. One that several loops evaluate counts as deep as it lies in any.
  void count_chains(const Nest& nest, const List<Body>& bodies) {
    PerValue<double> after(workspace_);
    List<double> longest(bodies.size());
    for (const Evaluated& op : nest.ops) {
      if (is_invariant(op.use.access, nest.loops[op.use.loop])) continue;
      double chain = 0;
      for (const Value* value : op.step->outputs) chain = std::max(chain, op.step->to_result ? 0 : after[value]);
      chain += op.step->cost;
      for (const Read& read : op.step->reads) after[read.value] = std::max(after[read.value], chain);
      longest[op.use.loop] = std::max(longest[op.use.loop], chain);
    }
    for (std::size_t at = 0; at < bodies.size(); ++at) {
      count_chain(row, nest.loops[at].iterations / speedup_, longest[at], bodies[at].cost, !bodies[at].is_vector);
    }
  }

  void count_slow_folds(const Loop& loop, const Body& body) {
    const double iterations = loop.iterations / speedup_;
    AT("fold.tail") += iterations * body.tiny_folds;
    if (!loop.fold) return;
    if (loop.own_trips < ROW_LANES) AT("fold.short_rows") += iterations / double(std::max<Int>(loop.own_trips, 1));
    if (loop.fold->op->is("extremum")) AT("fold.extremum") += iterations;
    if (workspace_.program.nodes[loop.fold->node].is_of_library) AT("fold.cascade") += iterations;
  }

  void count_traffic(const Kernel& kernel, const Nest& nest) {
    List<Touched> loads;
    loads.reserve(nest.loads.size());
    for (const auto& [move, use] : nest.loads) add_move(loads, *move, use.copies, workspace_);
    for (const Touched& read : loads) count_bytes(row, COLUMN("bytes.read"), read, workspace_);
    for (const Value* value : kernel.root().outputs) {
      const double changed = kernel.root().form == Form::SCATTER ? double(kernel.root().size) : double(value->size);
      count_bytes(row, COLUMN("bytes.written"), {value, changed * value->dtype->bytes}, workspace_);
    }
  }

  // By the loop that does the most.
  void describe(const Kernel& kernel, const Nest& nest, const List<Body>& bodies) {
    const auto work = [&](std::size_t at) { return nest.loops[at].iterations * (bodies[at].cost + 1); };
    std::size_t main = 0;
    double total = 0, once = 0;
    for (std::size_t at = 0; at < bodies.size(); ++at) {
      total += work(at);
      if (work(at) > work(main)) main = at;
    }
    if (total < most_work_) return;
    most_work_ = total;
    const Loop& loop = nest.loops[main];
    const Body& body = bodies[main];
    for (const Step* step : kernel.steps) once += step->elements() * std::max(step->cost, 1.0);
    AT("evaluations.mean") = total / once;
    AT("evaluations.shared") = double(nest.shared);
    AT("main.size") = loop.iterations;
    if (is_revised_) {
      AT("main.tiny_folds") = body.tiny_folds;
      AT("main.own_inner") = double(loop.fold ? loop.own_trips : loop.unrolled > 1 ? loop.unrolled : loop.trips);
    }
    AT("main.inner") = double(loop.trips);
    AT("main.rows") = double(loop.rows);
    AT("main.alignment") = double(std::min<Int>(loop.trips & -loop.trips, 64));
    AT("main.copies") = double(loop.unrolled);
    AT("main.scalar") = !body.is_vector;
    AT("main.share") = work(main) / total;
    AT("main.cost") = body.cost;
    AT("main.loads") = body.loads;
    AT("main.stride") = body.stride;
    AT("main.item_bytes") = body.item_bytes;
    AT("main.strided") = body.strided;
    AT("main.gathers") = body.gathers;
    AT("main.irregular") = body.irregular;
    AT("main.invariant") = body.invariant;
    AT("main.calls") = body.calls;
    AT("main.folds") = body.folds;
    AT("branches.inner") = body.inner_tests;
    AT("branches.outer") = body.outer_tests;
    AT("branches.depth") = body.depth;
    AT("branches.loads") = body.guarded_loads;
    AT("branches.cost") = body.guarded_cost;
    AT("branches.pieces") = double(nest.pieces);
    AT("reduction.extent") = loop.fold ? double(loop.fold->extent) : 0;
    AT("reduction.inner") = loop.fold && loop.span == 1;
  }

  Row row;
  Workspace& workspace_;
  Int threads_;
  bool is_early_, is_revised_, is_tiled_ = false;
  double speedup_ = 1, most_work_ = 0;
};

inline void count_while(Row row, const Node& node, Workspace& workspace) {
  if (node.tally.empty()) return;
  AT("kernels") += 1;
  const bool is_whole = any(node.offers, [&](auto* value) { return workspace.role(value).mark == WHOLE; });
  for (const auto& [column, amount] : is_whole ? node.whole_tally : node.tally) row[column] += double(amount);
}

inline void count(Row row, const Group& group, Workspace& workspace, const Setting& setting) {
  AT("release.early") = setting.is_early;
  Kernels kernels(group, workspace);
  Counter counter(row, workspace, setting);
  for (const Kernel& kernel : kernels.all) counter.count(kernel, kernels);
  for (const Int node : group.nodes) count_while(row, workspace.program.nodes[node], workspace);
}

}  // namespace fusecost::xla
