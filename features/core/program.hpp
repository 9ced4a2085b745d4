// A whole graph's steps, read from the integers that features/encoding.py writes. Once read, it never changes.
#pragma once

#include "signature.hpp"
#include "support/native/numbers.hpp"

namespace fusecost {

// Of a tensor as the graph has it. Several can be one value, where a composite's result is a view.
struct Use {
  Int writer = -1;  // none, for an input
  Int readers = 0;
  bool is_result = false;
};

struct Program {
  AxesTable axes;
  Arena arena;  // holds the values and the steps, and all their lists
  std::vector<Value*> values;
  Int step_count = 0;
  std::vector<Node> nodes;
  std::vector<Read> places;       // each tensor, as a value seen through views
  std::vector<Use> uses;          // by tensor
  std::vector<Int> node_tensors;  // those that each node takes, and then those that it offers

  Ints taken_by(const Node& node) const { return {node_tensors.data() + node.first_tensor, Int(node.takes.size())}; }
  Ints offered_by(const Node& node) const { return {taken_by(node).end(), Int(node.offers.size())}; }
};

class ProgramReader {
 public:
  static std::unique_ptr<const Program> read(Ints numbers, Int node_count) {
    require(HAS_VOCABULARY, "the vocabulary is not set");
    require(0 <= node_count && node_count <= numbers.size, "the count of nodes is out of range");
    auto program = std::make_unique<Program>();
    program->nodes.resize(node_count);
    ProgramReader reader(numbers, *program);
    while (reader.next_.has_more()) reader.read_record();
    return program;
  }

 private:
  ProgramReader(Ints numbers, Program& program) : next_(numbers), program_(program) {}

  void read_record() {
    using Reader = ProgramReader;
    static constexpr std::array BY_KIND = {
        &Reader::read_tensor,      &Reader::read_view,       &Reader::read_step,
        &Reader::read_node,        &Reader::read_instead,    &Reader::read_elementwise,
        &Reader::read_opaque_body, &Reader::read_of_library, &Reader::read_loop_tally};
    Scratch::mine().reset();
    (this->*BY_KIND[next_.index(BY_KIND.size())])();
  }

  std::size_t read_node_number() { return next_.index(program_.nodes.size()); }
  std::size_t read_tensor_number() { return next_.index(program_.places.size()); }
  Read& read_place() { return program_.places[read_tensor_number()]; }
  Value& value_of(std::size_t tensor) { return *program_.values[program_.places[tensor].value->id]; }

  Access read_optional_access() {
    if (!next_.flag()) return {};
    List<Axis> axes(next_.count());
    const Int offset = next_.integer();
    const Int copies = next_.amount();
    const bool masked = next_.flag();
    for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
      axis->first = next_.integer();
      axis->second = next_.integer();
    }
    return {program_.axes.find(axes), offset, copies, masked};
  }

  Access read_access() {
    const Access access = read_optional_access();
    require(bool(access), "an access is missing");
    return access;
  }

  Read read_through_views(bool is_view) {
    const Read& place = read_place();
    return through_views(place, read_access(), is_view);
  }

  Read through_views(const Read& place, Access access, bool is_view) {
    if (place.access != place.value->own) access = program_.axes.compose(access, place.access);
    const bool overlaps = is_view && access.distinct() > std::max<Int>(place.value->size, 1);
    return {place.value, access, place.repeated || access.axes->is_broadcast || overlaps, place.is_viewed || is_view};
  }

  void read_tensor() {
    Value& value = *program_.values.emplace_back(&arena_.make<Value>());
    value.id = Int(program_.places.size());
    value.size = next_.amount();
    value.row = std::max<Int>(next_.amount(), 1);
    value.rows = std::max<Int>(next_.amount(), 1);
    value.ends_in_one = next_.flag();
    value.dtype = &DTYPES[next_.index(DTYPES.size())];
    value.format_column = int(next_.index(COLUMNS.size()));
    value.is_immediate = next_.flag();
    value.own = program_.axes.identity(value.size);
    const Access layout = read_optional_access();
    value.layout = layout ? layout : value.own;
    program_.places.push_back({&value, value.own});
    program_.uses.emplace_back();
  }

  void read_view() {
    Read& place = read_place();
    place = read_through_views(true);
  }

  void read_step() {
    const std::size_t node = read_node_number();
    program_.nodes[node].steps.push_back(arena_, &read_fields(node, std::nullopt));
  }

  // At most one step, of a form of its own.
  void read_instead() {
    const std::size_t node = read_node_number();
    auto& steps = program_.nodes[node].instead.emplace();
    if (next_.flag()) steps.push_back(arena_, &read_fields(node, Form(next_.index(FORMS.size()))));
  }

  // As far as its cost.
  Step& read_op(std::size_t node, std::optional<Form> form) {
    Step& step = arena_.make<Step>();
    step.id = program_.step_count++;
    step.node = Int(node);
    step.op = &OPS[next_.index(OPS.size())];
    require(step.op->form != Form::COMPOSITE, "a step is a composite");
    step.form = form.value_or(step.op->form);
    step.work = WORK_BY_NUMBER[next_.index(WORK_BY_NUMBER.size())];
    step.cost = double(next_.amount());
    return step;
  }

  const Step& read_fields(std::size_t node, std::optional<Form> form) {
    Step& step = read_op(node, form);
    step.size = next_.amount();
    step.own = program_.axes.identity(step.size);
    step.own.copies = next_.amount();
    step.is_wide = next_.flag();
    step.outputs.fill(arena_, next_.count(), [&] { return &value_of(read_tensor_number()); });
    step.reads.fill(arena_, next_.count(), [&] { return read_through_views(step.form == Form::VIEW); });
    if (step.form != Form::POINTWISE) read_loop(step);
    require(step.form != Form::SCATTER || step.to_result, "a scatter has no places");
    return step;
  }

  // What a pointwise step has none of.
  void read_loop(Step& step) {
    step.extent = next_.amount();
    step.to_result = read_optional_access();
    step.guard = read_optional_access();
    step.pieces.fill(arena_, next_.count(), [&] {
      const Read piece = read_through_views(false);
      step.places.push_back(arena_, read_access());
      return piece;
    });
    step.operations = double(next_.amount());
    step.product = ProductKind(next_.index(PRODUCTS.size()));
    for (double& size : step.product_sizes) size = double(next_.amount());
  }

  void read_node() {
    Node& node = program_.nodes[read_node_number()];
    read_tensors_of(node);
    node.signature = signature_of(node);
  }

  void read_opaque_body() { program_.nodes[read_node_number()].is_opaque_body = true; }

  void read_of_library() {
    Node& node = program_.nodes[read_node_number()];
    node.is_of_library = true;
    node.ends_library_fusion = next_.flag();
  }

  void read_loop_tally() {
    Node& node = program_.nodes[read_node_number()];
    for (auto* tally : {&node.tally, &node.whole_tally}) {
      tally->fill(arena_, next_.count(), [&] {
        const auto column = Int(next_.index(COLUMNS.size()));
        return std::pair(column, next_.amount());
      });
    }
  }

  void read_tensors_of(Node& node) {
    node.first_tensor = program_.node_tensors.size();
    node.takes.fill(arena_, next_.count(), [&] {
      const Int tensor = program_.node_tensors.emplace_back(read_tensor_number());
      ++program_.uses[tensor].readers;
      ++value_of(tensor).readers;
      return &value_of(tensor);
    });
    node.offers.fill(arena_, next_.count(), [&] {
      const Int tensor = program_.node_tensors.emplace_back(read_tensor_number());
      program_.uses[tensor].writer = &node - program_.nodes.data();
      program_.uses[tensor].is_result = next_.flag();
      value_of(tensor).is_result = program_.uses[tensor].is_result;
      return &value_of(tensor);
    });
  }

  // A node with its one step, which reads each of its tensors whole, and has the size of its result.
  void read_elementwise() {
    const std::size_t number = read_node_number();
    Node& node = program_.nodes[number];
    Step& step = read_op(number, Form::POINTWISE);
    step.is_wide = next_.flag();
    read_tensors_of(node);
    require(node.offers.size() == 1, "an elementwise node needs one result");
    step.outputs = node.offers;
    step.size = node.offers[0]->size;
    step.own = node.offers[0]->own;
    const Int* tensor = program_.taken_by(node).begin();
    step.reads.fill(arena_, node.takes.size(),
                    [&] { return through_views(program_.places[*tensor++], step.own, false); });
    node.steps.push_back(arena_, &step);
    node.signature = signature_of(node);
  }

  Numbers next_;
  Program& program_;
  Arena& arena_ = program_.arena;
};

}  // namespace fusecost
