// A whole graph's steps, read from the integers that features/program.py writes, and one group of its nodes at a time.
#pragma once

#include <deque>
#include <mutex>

#include "steps.hpp"

namespace fusecost {

struct Numbers {
  const Int* next;
  Int operator()() { return std::clamp(*next++, -LARGEST, LARGEST); }
};

struct Group {
  List<Int> nodes;
  List<Step*> steps;
  List<Value*> written;  // that it must leave in memory
  List<Value*> marked;
};

class Program {
 public:
  std::mutex lock;  // groups are worked on one at a time
  AxesTable axes;

  Program(const Int* numbers, Int count, Int node_count) : nodes_(node_count) {
    for (Numbers read{numbers}; read.next < numbers + count;) {
      Scratch::mine().reset();
      const Int record = read();
      record == TENSOR ? read_tensor(read)
      : record == VIEW ? read_view(read)
      : record == STEP ? read_step(read)
                       : read_node(read);
    }
  }

  Local& local(Value* value) {
    if (value->group != group_) value->group = group_, value->local = scratch_copy(Local{});
    return *value->local;
  }

  const Move* move(Value* value, const Access& access) {
    if (value->whole && access == value->own) return value->whole;
    const auto [entry, is_new] = moves_.try_emplace(mixed(access.hash(), value->id));
    if (is_new) {
      const Access address = value->layout == value->own ? access : axes.compose(access, value->layout);
      const double bytes = value->dtype->bytes, used = double(std::min(address.distinct(), value->size)) * bytes;
      const double lines = double(with_lines(address, Int(LINE_BYTES / bytes))) * bytes;
      entry->second = {value, access, address, double(access.copies), used, lines};
      if (access == value->own) value->whole = &entry->second;
    }
    return &entry->second;
  }

  const Evaluation* evaluation(Step* step, const Access& access) {
    if (step->in_place && access == step->own) return step->in_place;
    const auto [entry, is_new] = evaluations_.try_emplace(mixed(access.hash(), std::uintptr_t(step)));
    if (is_new) {
      const Access mask = step->guard ? axes.compose(access, step->guard) : Access{};
      entry->second = {step, access, mask, double(access.copies), step->cost * double(access.copies)};
      if (access == step->own) step->in_place = &entry->second;
    }
    return &entry->second;
  }

  // Forgets the group before it.
  Group read_group(Numbers& read) {
    Scratch::mine().reset();
    ++group_;
    Group group;
    group.nodes.resize(read());
    for (Int& number : group.nodes) {
      const Node& node = nodes_.at(number = read());
      group.steps.insert(group.steps.end(), node.steps.begin(), node.steps.end());
      for (Value* value : node.takes) ++local(value).readers;
    }
    const Int writes = read();  // -1: those used outside it
    for (Int count = writes; count > 0; --count) local(value_of(read())).is_written = true;
    for (Int count = read(); count > 0; --count) {
      group.marked.push_back(value_of(read()));
      local(group.marked.back()).mark = Mark(read());
    }
    for (const Int number : group.nodes) {
      for (Value* value : nodes_[number].offers) {
        Local& state = local(value);
        state.is_written |= writes < 0 && (value->is_result || state.readers < value->readers);
        if (state.is_written) group.written.push_back(value);
      }
    }
    return group;
  }

  // Two groups of this graph share it only if they are the same computation.
  std::uint64_t structure(const Group& group) {
    std::uint64_t hash = 0;
    Int places = 0;
    for (const Int number : group.nodes) {
      hash = mixed(hash, nodes_[number].signature);
      for (const auto* values : {&nodes_[number].takes, &nodes_[number].offers}) {
        for (Value* value : *values) {
          Local& state = local(value);
          state.place = state.place ? state.place : ++places;
          hash = mixed(hash, state.place << 3 | state.mark << 1 | state.is_written);
        }
      }
    }
    return hash;
  }

 private:
  enum Record { TENSOR, VIEW, STEP, NODE };

  struct Node {
    std::vector<Step*> steps;
    std::vector<Value*> takes, offers;
    std::uint64_t signature = 0;
  };

  Value* value_of(Int tensor) { return places_.at(tensor).value; }

  Access read_access(Numbers& read) {
    const Int rank = read();
    if (rank < 0) return {};
    const Int offset = read(), copies = read(), masked = read();
    List<Axis> list(rank);
    for (auto axis = list.rbegin(); axis != list.rend(); ++axis) axis->first = read(), axis->second = read();
    return {axes.find(list), offset, copies, masked != 0};
  }

  Read read_through_views(Numbers& read, bool is_view = false) {
    const Read& place = places_.at(read());
    Access access = read_access(read);
    if (place.access != place.value->own) access = axes.compose(access, place.access);
    const bool overlaps = is_view && access.distinct() > std::max<Int>(place.value->size, 1);
    return {place.value, access, place.repeated || access.axes->is_broadcast || overlaps};
  }

  void read_tensor(Numbers& read) {
    const Int id = read(), size = read(), dtype = read(), format = read(), is_immediate = read();
    const Access own = axes.identity(size), layout = read_access(read);
    values_.push_back({id, size, &DTYPES.at(dtype), int(format), is_immediate != 0, own, layout ? layout : own});
    places_.resize(std::max<std::size_t>(places_.size(), id + 1));
    places_[id] = {&values_.back(), own};
  }

  void read_view(Numbers& read) {
    const Int tensor = read();
    places_.at(tensor) = read_through_views(read, true);
  }

  void read_step(Numbers& read) {
    Step& step = steps_.emplace_back();
    nodes_.at(step.node = read()).steps.push_back(&step);
    step.op = &OPS.at(read());
    step.work = WORK_BY_NUMBER.at(read());
    step.cost = double(read());
    step.own = axes.identity(step.size = read());
    step.own.copies = read();
    step.is_wide = read();
    step.outputs.resize(read());
    for (Value*& value : step.outputs) value = value_of(read());
    step.reads.resize(read());
    for (Read& each : step.reads) each = read_through_views(read, step.op->form == Form::VIEW);
    if (!(step.extent = read())) {  // most steps end here
      step.extent = 1;
      return;
    }
    step.to_result = read_access(read);
    step.guard = read_access(read);
    step.pieces.resize(read());
    for (Read& piece : step.pieces) piece = read_through_views(read), step.places.push_back(read_access(read));
    step.operations = double(read());
    step.product = ProductKind(read());
    for (double& size : step.product_sizes) size = double(read());
  }

  void read_node(Numbers& read) {
    Node& node = nodes_.at(read());
    node.takes.resize(read());
    for (Value*& value : node.takes) ++(value = value_of(read()))->readers;
    node.offers.resize(read());
    for (Value*& value : node.offers) value = value_of(read()), value->is_result = read();
    node.signature = signature_of(node);
  }

  std::uint64_t signature_of(const Node& node) {
    ++group_;
    std::uint64_t hash = hash_of(node.takes.size(), node.offers.size());
    Int places = 0;
    const auto add = [&](Value* value) {
      Local& state = local(value);
      const Int traits = (value->dtype - DTYPES.data()) << 20 | value->format_column << 1 | value->is_immediate;
      hash =
          hash_of(hash, state.place = state.place ? state.place : ++places, value->size, value->layout.hash(), traits);
    };
    std::for_each(node.takes.begin(), node.takes.end(), add);
    std::for_each(node.offers.begin(), node.offers.end(), add);
    for (const Step* step : node.steps) {
      hash = hash_of(hash, step->op->column, step->own.hash(), step->work, Int(step->cost), step->extent);
      hash = hash_of(hash, step->to_result.hash(), step->guard.hash(), Int(step->operations), step->product);
      for (const double size : step->product_sizes) hash = mixed(hash, Int(size));
      for (const Access& place : step->places) hash = mixed(hash, place.hash());
      for (const auto* reads : {&step->reads, &step->pieces}) {
        for (const Read& each : *reads) add(each.value), hash = hash_of(hash, each.access.hash(), each.repeated);
      }
      std::for_each(step->outputs.begin(), step->outputs.end(), add);
    }
    return hash;
  }

  std::deque<Value> values_;
  std::deque<Step> steps_;
  std::vector<Node> nodes_;
  std::vector<Read> places_;  // each tensor, as a value seen through views
  std::unordered_map<std::uint64_t, Move> moves_;
  std::unordered_map<std::uint64_t, Evaluation> evaluations_;
  Int group_ = 0;
};

}  // namespace fusecost
