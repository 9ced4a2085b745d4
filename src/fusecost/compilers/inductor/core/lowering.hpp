// Predicts which values Inductor stores as buffers, and what it inlines into each.
//
//     x [4096, 1] -> sin -> add -> y [4096, 512]     One buffer, y. Its body holds sin under a broadcast,
//                     b ----/                        so sin is evaluated 512 times per element of x.
//
// Every decision looks at all of a value's readers at once, so the order of the steps does not matter.
#pragma once

#include "context.hpp"

namespace fusecost::inductor {

constexpr double MAX_REUSED_READS = 4, MAX_BODY_OPS = 100;
constexpr std::size_t MAX_INLINED_PIECES = 8;
constexpr double TRACED_OPS_OF_MASK = 8, TRACED_OPS_OF_SELECTING = 3;

// A body as Inductor traces it, which is what decides its vectors. A value that is used twice is there twice.
struct Trace {
  double ops = 0, masks = 0;
  double chain = 0;                            // the cost of the longest run of ops that each need the one before
  List<std::pair<const Move*, double>> loads;  // each with how often

  void add_load(const Move* move, double times) {
    const auto known = std::find_if(loads.begin(), loads.end(), [&](auto& each) { return each.first == move; });
    if (known == loads.end()) {
      loads.emplace_back(move, times);
    } else {
      known->second += times;
    }
  }
};

// All that one iteration evaluates and loads. Being sets, they share common subexpressions.
struct Body {
  List<const Evaluation*> ops;
  List<const Move*> loads;
  Trace trace;
};

struct Buffer {
  const Step* step;
  Int size;  // iterations
  const Body* body;
  List<const Value*> values;
  Access place;               // from iterations to the elements of `values`
  Access space{};             // for a reduction or scan: from iterations to rows
  bool stands_alone = false;  // nothing that reads it can share its kernel
};

class Lowering {
 public:
  explicit Lowering(Context& context)
      : workspace_(context.workspace), codegen_(context.codegen), states_(context.states) {}

  List<Buffer> lower(const Group& group) {
    buffers_.reserve(4);
    for (const Step* step : group.steps) {
      for (const Read& read : step->reads) states_[read.value].uses.push_back({step, &read});
      if (step->form != Form::SCATTER) continue;
      for (const Read& piece : step->pieces) states_[piece.value].uses.push_back({step, &piece});
    }
    for (const Step* step : group.steps) {
      if (step->form == Form::CONCAT && !inlines_concat(*step)) {
        store_pieces(*step);
      } else if (step->form == Form::SCATTER) {
        store_pieces(*step);
        scatter(*step);
      } else {
        lower_step(*step);
      }
    }
    for (Buffer& buffer : buffers_) {
      buffer.stands_alone |= any(buffer.values, [&](auto* value) { return workspace_.role(value).mark == CUT; });
    }
    return std::move(buffers_);
  }

 private:
  bool must_store(const Value* value) {
    const Role& role = workspace_.role(value);
    return role.is_written || role.mark != INLINE;
  }

  // Whether a library runs the step, so that its inputs and outputs must be in memory.
  bool is_call(const Step& step) const {
    return step.form == Form::LIBRARY || (step.form == Form::SCAN && !codegen_.is_triton);
  }

  // A buffer that only this group needs is simply allocated inside the result. It can be in only one such place.
  bool allocate_in_result(const Read& piece, const Value* result, const Access& place) {
    State& state = states_[piece.value];
    const bool is_fixed =
        codegen_.is_traced ? piece.is_viewed || workspace_.role(piece.value).is_written : must_store(piece.value);
    if (!state.is_stored || is_fixed || piece.access != piece.value->own) return false;
    if (state.is_part_of_another) return false;
    const auto is_written_view = [&](Use use) {
      return use.step->form == Form::VIEW && any(use.step->outputs, [&](auto* value) { return must_store(value); });
    };
    if (codegen_.is_complete && any(state.uses, is_written_view)) return false;
    state.is_part_of_another = codegen_.is_complete;
    if (codegen_.is_traced) std::tie(state.home, state.place_at_home) = std::tie(result, place);
    return true;
  }

  static bool is_direct(const Read& read) { return !read.is_viewed && !read.repeated; }

  // Null if the value is loaded. One that itself loads nothing is computed again even if it is stored, unless it is
  // read through a view or a broadcast.
  const Body* inlined_by(const Read& read) {
    const State& state = states_[read.value];
    return !state.is_stored || is_direct(read) ? state.inlined : nullptr;
  }

  void scatter(const Step& step) {
    Body* body = body_of({step.reads.data(), Int(step.reads.size())});
    body->ops.push_back(workspace_.evaluation(&step, step.own));
    const List<const Value*> values(step.outputs.begin(), step.outputs.end());
    // This load is never counted. It puts the loop after those that fill the result.
    for (const Value* value : values) body->loads.push_back(workspace_.move(value, step.to_result));
    for (const Value* value : values) states_[value].is_needed_anyway |= step.pieces.empty();
    buffers_.push_back({&step, step.size, body, values, step.to_result, {}, true});
  }

  void store_pieces(const Step& step) {
    const List<const Value*> values(step.outputs.begin(), step.outputs.end());
    for (std::size_t at = 0; at < step.pieces.size(); ++at) {
      const Read& piece = step.pieces[at];
      const Access& place = step.places[at];
      if (allocate_in_result(piece, values.empty() ? nullptr : values[0], place)) continue;
      buffers_.push_back({&step, place.distinct(), body_of({&piece, 1}), values, place, {}, true});
    }
    for (const Value* value : step.outputs) states_[value].is_stored = true;
  }

  void lower_step(const Step& step) {
    const Form form = step.form;
    const bool is_unrolled = codegen_.is_traced && form == Form::REDUCE && !step.to_result;
    Body* body = body_of({step.reads.data(), Int(step.reads.size())}, is_unrolled);
    if (form != Form::VIEW) body->ops.push_back(workspace_.evaluation(&step, step.own));
    if (codegen_.is_traced) trace(step, body->trace);
    const bool is_loop_of_its_own = step.to_result || form == Form::LIBRARY;
    List<const Value*> kept;
    for (const Value* value : step.outputs) {
      State& state = states_[value];
      if (state.uses.empty() && !must_store(value)) continue;
      state.is_stored = is_loop_of_its_own || is_stored(step, *body, value);
      const bool is_free = codegen_.is_traced && !is_loop_of_its_own && body->loads.empty() && !step.op->is("random") &&
                           count_ops(*body) <= MAX_BODY_OPS;
      if (is_free && !workspace_.role(value).is_written) {
        state.is_stored &= any(state.uses, [&](Use use) { return is_call(*use.step) || !is_direct(*use.read); });
      }
      if (state.is_stored) kept.push_back(value);
      if (!state.is_stored || is_free) state.inlined = body;
    }
    if (is_loop_of_its_own) {
      const Access place = step.to_result && form != Form::SCAN ? step.to_result : step.own;
      buffers_.push_back({&step, step.size, body, std::move(kept), place, step.to_result, is_call(step)});
    } else if (!kept.empty()) {
      const Access place = kept[0]->own;
      buffers_.push_back({&step, step.size, body, std::move(kept), place});
    }
  }

  bool is_stored(const Step& step, const Body& body, const Value* value) {
    const bool only_loads = step.form == Form::VIEW && body.ops.empty() && body.loads.size() == 1;
    const bool is_alias =
        only_loads && body.loads[0]->value == step.reads[0].value && body.loads[0]->access == value->own;
    if (is_alias) {
      states_[step.reads[0].value].is_needed_anyway |= codegen_.is_complete && workspace_.role(value).is_written;
      return false;
    }
    const bool is_random = step.form != step.op->form && step.op->is("random");  // Inductor never repeats a draw
    return is_random || must_store(value) || is_worth_storing(body, states_[value].uses);
  }

  static void trace(const Step& step, Trace& trace) {
    if (step.form == Form::VIEW || step.op->is("fill", "copy")) return;
    const double copies = double(step.own.copies),
                 folds = step.form == Form::REDUCE && copies > 1 ? copies - 1 : copies;
    const bool is_power = step.op->is("square"), masks = step.op->is("where") || step.guard;
    const double of_guard = step.op->is("select_scatter") ? TRACED_OPS_OF_SELECTING : TRACED_OPS_OF_MASK;
    trace.ops += folds * (is_power ? step.cost : step.guard ? of_guard : 1);
    trace.masks += copies * masks;
    trace.chain += folds * step.cost;
    // Arithmetic on the loop's count is folded.
    if (step.work == INDEX && trace.loads.empty() && !trace.masks) trace.ops = 1;
  }

  Body* body_of(Span<const Read> reads, bool is_unrolled = false) {
    Body* body = scratch_copy(Body{});
    std::size_t ops = 1, loads = reads.size;
    for (const Read& read : reads) {
      const Body* source = inlined_by(read);
      ops += source ? source->ops.size() : 0;
      loads += source ? source->loads.size() : 0;
    }
    body->ops.reserve(ops);
    body->loads.reserve(loads);
    body->trace.loads.reserve(loads);
    for (const Read& read : reads) add_read(*body, read, is_unrolled);
    const bool may_repeat = reads.size > 1 || (reads.size == 1 && reads[0].access != reads[0].value->own);
    if (may_repeat) {
      make_distinct(body->ops);
      make_distinct(body->loads);
    }
    return body;
  }

  // What is broadcast along the axis that an unrolled reduction folds is the same in all its copies.
  Access composed(const Access& outer, const Access& inner, bool is_unrolled) {
    Access access = workspace_.axes.compose(outer, inner);
    if (is_unrolled) access.copies = std::clamp<Int>(inner.distinct() / access.axes->touched, 1, access.copies);
    return access;
  }

  void trace_read(Trace& trace, const Read& read, bool is_unrolled) {
    const double copies = double(read.access.copies);
    if (const Body* source = inlined_by(read)) {
      trace.ops += copies * source->trace.ops;
      trace.masks += copies * source->trace.masks;
      trace.chain = std::max(trace.chain, source->trace.chain);
      for (const auto& [move, times] : source->trace.loads) {
        const bool is_whole = read.access == read.value->own;
        const Move* seen =
            is_whole ? move : workspace_.move(move->value, composed(read.access, move->access, is_unrolled));
        trace.add_load(seen, copies * times);
      }
    } else if (!read.value->is_immediate) {
      trace.ops += copies * (read.value->dtype->bytes == 2 ? 2 : 1);
      trace.add_load(workspace_.move(read.value, read.access), copies);
    }
  }

  void add_read(Body& body, const Read& read, bool is_unrolled) {
    const Body* source = inlined_by(read);
    if (codegen_.is_traced) trace_read(body.trace, read, is_unrolled);
    if (!source) {
      const Access access = is_unrolled ? composed(read.access, read.value->own, true) : read.access;
      if (!read.value->is_immediate) body.loads.push_back(workspace_.move(read.value, access));
    } else if (read.access == read.value->own) {
      append(body.ops, source->ops);
      append(body.loads, source->loads);
    } else {
      for (const Evaluation* op : source->ops) {
        body.ops.push_back(workspace_.evaluation(op->step, composed(read.access, op->access, is_unrolled)));
      }
      for (const Move* move : source->loads) {
        body.loads.push_back(workspace_.move(move->value, composed(read.access, move->access, is_unrolled)));
      }
    }
  }

  // Roughly Inductor's own count, which includes loads, their conversions, and constants.
  static double count_ops(const Body& body) {
    const auto with_conversion = [](auto* move) { return move->copies * (move->value->dtype->bytes == 2 ? 2 : 1); };
    const auto with_constant = [](auto* op) {
      return op->copies * (op->step->reads.size() == 1 && op->step->cost == 1 ? 2 : 1);
    };
    return sum(body.loads, with_conversion) + sum(body.ops, with_constant);
  }

  bool is_worth_storing(const Body& body, const List<Use>& uses) const {
    const double reads = sum(body.loads, [](auto* move) { return move->copies; });
    const Use& first = uses.front();
    const bool is_shared = any(uses, [&](Use use) { return use.step != first.step || !(*use.read == *first.read); });
    bool is_repeated = is_shared;
    for (const auto& [step, read] : uses) {
      const bool is_window = step->form == Form::WINDOW || step->form == Form::SPREAD;
      if (is_call(*step) || (is_window && reads > 1)) return true;
      is_repeated |= read->repeated;
    }
    if (reads > codegen_.max_inlined_reads() || (is_shared && reads > MAX_REUSED_READS)) return true;
    const auto is_heavy = [&](auto* op) {
      if (codegen_.is_traced && op->step->op->is("hyperbolic")) return false;
      return op->step->work == EXP || op->step->work == LOG || op->step->work == TANH;
    };
    // C++ stores these rather than repeat them.
    if (is_repeated && !codegen_.is_triton && any(body.ops, is_heavy)) return true;
    return count_ops(body) > (is_repeated || reads > 1 ? codegen_.max_inlined_ops() : MAX_BODY_OPS);
  }

  // Triton may compute every piece under a mask in one loop. Otherwise each piece gets a loop of its own.
  bool inlines_concat(const Step& step) {
    if (step.pieces.size() <= 1) return true;
    if (!codegen_.is_triton || step.pieces.size() > MAX_INLINED_PIECES) return false;
    const Value* result = step.outputs.at(0);
    const auto is_other = [](Use use) { return use.step->form != Form::POINTWISE && use.step->form != Form::CONCAT; };
    if (!must_store(result) && !any(states_[result].uses, is_other)) {
      return any(step.pieces, [&](const Read& piece) { return !states_[piece.value].is_stored; });
    }
    const auto needs_stored_value = [&](const Read& piece) {
      const State& state = states_[piece.value];
      if (state.is_stored) return true;
      return state.inlined && any(state.inlined->loads, [&](auto* move) { return states_[move->value].is_stored; });
    };
    return !any(step.pieces, needs_stored_value);
  }

  Workspace& workspace_;
  const Codegen& codegen_;
  PerValue<State>& states_;
  List<Buffer> buffers_;
};

}  // namespace fusecost::inductor
