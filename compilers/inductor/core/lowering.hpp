// Predicts which values a compiler stores as buffers, and what it inlines into each.
//
//     x [4096, 1] -> sin -> add -> y [4096, 512]     One buffer, y. Its body holds sin under a broadcast,
//                     b ----/                        so sin is evaluated 512 times per element of x.
//
// Every decision looks at all of a value's readers at once, so the order of the steps does not matter.
#pragma once

#include "../../../features/core/program.hpp"

namespace fusecost {

constexpr Int MAX_REUSED_READS = 4, MAX_BODY_OPS = 100;
constexpr std::size_t MAX_INLINED_PIECES = 8;

// All that one iteration evaluates and loads. Being sets, they share common subexpressions.
struct Body {
  List<const Evaluation*> ops;
  List<const Move*> loads;
};

struct Buffer {
  Step* step;
  Int size;  // iterations
  Body* body;
  List<Value*> values;
  Access place;               // from iterations to the elements of `values`
  Access space{};             // for a reduction or scan: from iterations to rows
  bool stands_alone = false;  // nothing that reads it can share its kernel
};

class Lowering {
 public:
  Lowering(Program& program, const Codegen& codegen) : program_(program), codegen_(codegen) {}

  List<Buffer> lower(const Group& group) {
    for (const Step* step : group.steps) {
      for (const Read& read : step->reads) local(read.value).uses.emplace_back(step, &read);
    }
    for (Step* step : group.steps) {
      step->op->form == Form::CONCAT && !inlines_concat(*step) ? store_pieces(*step) : lower_step(*step);
    }
    for (Buffer& buffer : buffers_) {
      buffer.stands_alone |= any(buffer.values, [&](Value* value) { return local(value).mark == CUT; });
    }
    return std::move(buffers_);
  }

 private:
  Local& local(Value* value) { return program_.local(value); }
  bool must_store(Value* value) { return local(value).is_written || local(value).mark != INLINE; }

  // Whether a library runs the step, so that its inputs and outputs must be in memory.
  bool is_call(const Step& step) const {
    return step.op->form == Form::LIBRARY || (step.op->form == Form::SCAN && !codegen_.is_gpu);
  }

  void store_pieces(Step& step) {
    for (std::size_t at = 0; at < step.pieces.size(); ++at) {
      const Read& read = step.pieces[at];
      // A buffer that only this group needs is simply allocated inside the result.
      if (!local(read.value).is_stored || must_store(read.value) || read.access != read.value->own) {
        const List<Value*> values(step.outputs.begin(), step.outputs.end());
        buffers_.push_back({&step, step.places[at].distinct(), body_of(&read, 1), values, step.places[at], {}, true});
      }
    }
    for (Value* value : step.outputs) local(value).is_stored = true;
  }

  void lower_step(Step& step) {
    const Form form = step.op->form;
    Body* body = body_of(step.reads.data(), step.reads.size());
    if (form != Form::VIEW) body->ops.push_back(program_.evaluation(&step, step.own));
    const bool is_loop_of_its_own = step.to_result || form == Form::LIBRARY;
    List<Value*> kept;
    for (Value* value : step.outputs) {
      Local& state = local(value);
      if (state.uses.empty() && !must_store(value)) continue;
      const bool is_alias = form == Form::VIEW && body->ops.empty() && body->loads.size() == 1 &&
                            body->loads[0]->value == step.reads[0].value && body->loads[0]->access == value->own;
      state.is_stored = is_loop_of_its_own || (!is_alias && (must_store(value) || is_worth_storing(*body, state)));
      state.is_stored ? kept.push_back(value) : void(state.inlined = body);
    }
    if (is_loop_of_its_own) {
      const Access place = step.to_result && form != Form::SCAN ? step.to_result : step.own;
      buffers_.push_back({&step, step.size, body, std::move(kept), place, step.to_result, is_call(step)});
    } else if (!kept.empty()) {
      const Access place = kept[0]->own;
      buffers_.push_back({&step, step.size, body, std::move(kept), place});
    }
  }

  Body* body_of(const Read* reads, std::size_t count) {
    Body* body = scratch_copy(Body{});
    body->ops.reserve(8), body->loads.reserve(4);
    for (const Read* read = reads; read < reads + count; ++read) {
      const Body* source = local(read->value).inlined;
      if (!source) {
        if (!read->value->is_immediate) body->loads.push_back(program_.move(read->value, read->access));
      } else if (read->access == read->value->own) {
        body->ops.insert(body->ops.end(), source->ops.begin(), source->ops.end());
        body->loads.insert(body->loads.end(), source->loads.begin(), source->loads.end());
      } else {
        for (const Evaluation* op : source->ops) {
          body->ops.push_back(program_.evaluation(op->step, program_.axes.compose(read->access, op->access)));
        }
        for (const Move* move : source->loads) {
          body->loads.push_back(program_.move(move->value, program_.axes.compose(read->access, move->access)));
        }
      }
    }
    if (count > 1 || (count && reads->access != reads->value->own))
      make_distinct(body->ops), make_distinct(body->loads);
    return body;
  }

  // Roughly the compiler's own count, which includes loads, their conversions, and constants.
  static double count_ops(const Body& body) {
    return sum(body.loads, [](auto* move) { return move->copies * (move->value->dtype->bytes == 2 ? 2 : 1); }) +
           sum(body.ops,
               [](auto* op) { return op->copies * (op->step->reads.size() == 1 && op->step->cost == 1 ? 2 : 1); });
  }

  bool is_worth_storing(const Body& body, const Local& value) const {
    const double reads = sum(body.loads, [](auto* move) { return move->copies; });
    const auto& first = value.uses.front();
    const bool shared =
        any(value.uses, [&](auto& use) { return use.first != first.first || !(*use.second == *first.second); });
    bool repeated = shared;
    for (const auto& [step, read] : value.uses) {
      const Form form = step->op->form;
      if (is_call(*step) || (reads > 1 && (form == Form::WINDOW || form == Form::SPREAD))) return true;
      repeated |= read->repeated;
    }
    if (reads > double(codegen_.max_inlined_reads) || (shared && reads > MAX_REUSED_READS)) return true;
    const auto is_heavy = [](auto* op) {
      return op->step->work == EXP || op->step->work == LOG || op->step->work == TANH;
    };
    if (repeated && !codegen_.is_gpu && any(body.ops, is_heavy))
      return true;  // C++ stores these rather than repeat them
    return count_ops(body) > double(repeated || reads > 1 ? codegen_.max_inlined_ops : MAX_BODY_OPS);
  }

  // Triton may compute every piece under a mask in one loop. Otherwise each piece gets a loop of its own.
  bool inlines_concat(const Step& step) {
    if (step.pieces.size() <= 1) return true;
    if (!codegen_.is_gpu || step.pieces.size() > MAX_INLINED_PIECES) return false;
    Value* result = step.outputs.at(0);
    const auto is_other = [](auto& use) {
      return use.first->op->form != Form::POINTWISE && use.first->op->form != Form::CONCAT;
    };
    if (!must_store(result) && !any(local(result).uses, is_other)) {
      return any(step.pieces, [&](const Read& piece) { return !local(piece.value).is_stored; });
    }
    return !any(step.pieces, [&](const Read& piece) {
      const Local& state = local(piece.value);
      return state.is_stored ||
             (state.inlined && any(state.inlined->loads, [&](auto* move) { return local(move->value).is_stored; }));
    });
  }

  Program& program_;
  const Codegen& codegen_;
  List<Buffer> buffers_;
};

}  // namespace fusecost
