// A graph's nodes as primitive steps that read values through index maps. Composites and free views are gone.
#pragma once

#include <array>
#include <optional>

#include "access.hpp"
#include "vocabulary.hpp"

namespace fusecost {

// A tensor that can be in memory.
struct Value {
  Int id;
  Int readers = 0;         // the nodes that read it
  bool is_result = false;  // written whatever is fused
  bool is_immediate;       // a constant scalar, which a compiler builds into the code
  bool ends_in_one;        // the innermost of all its axes has length 1
  int format_column;
  const Dtype* dtype;
  Int size;
  Int row, rows;  // the lengths of its two innermost axes in memory, leaving out those of length 1
  Access own;     // the identity on its elements
  Access layout;  // from its elements to their addresses

  double bytes() const { return double(size) * dtype->bytes; }
};

struct Read {
  const Value* value;
  Access access;           // from the step's iterations to the value's elements
  bool repeated = false;   // a broadcast or an overlapping view visits some elements again
  bool is_viewed = false;  // a view lies between, though it may only reshape

  bool operator==(const Read& other) const {
    return value == other.value && access == other.access && repeated == other.repeated;
  }
};

enum ProductKind { NO_PRODUCT, MATMUL, ATTENTION, CONVOLUTION, DEPTHWISE, CONVOLUTION_BACKWARD, DEPTHWISE_BACKWARD };
inline const Names PRODUCTS = {"matmul_dots",       "matmul",    "attention",  // the first is a layout of the second
                               "convolution",       "depthwise", "convolution_backward",
                               "depthwise_backward"};

// features/steps.py explains the fields.
struct Step {
  Int id, node;
  const Op* op;
  Form form;  // its op's, unless it is a generated loop
  Work work;
  double cost;
  Int size, extent = 1;
  Access own, to_result, guard;
  bool is_wide;
  Items<const Value*> outputs;
  Items<Read> reads, pieces;
  Items<Access> places;
  double operations = 0;
  ProductKind product = NO_PRODUCT;
  std::array<double, 3> product_sizes{};

  double elements() const { return double(size) * double(own.copies); }
};

struct Node {
  Items<const Value*> takes, offers;
  std::size_t first_tensor = 0;  // where the program lists the tensors of those
  Hash signature = 0;            // equal for nodes that are the same computation
  Items<const Step*> steps;
  // For a compiler that generates a loop in their place; see generated_loops.py.
  std::optional<Items<const Step*>> instead;
  bool is_opaque_body = false;  // its steps are those of a branch, a loop or a library's fusion
  // Of a library's fusion whose ops are nodes of their own: one of its reductions or its root, and its root.
  bool is_of_library = false, ends_library_fusion = false;
  // Of a loop whose kernels are not in the graph: amounts by column, as the compiler runs it and as one kernel.
  Items<std::pair<Int, Int>> tally, whole_tally;

  const Items<const Step*>& steps_for(bool generates_loops) const {
    return generates_loops && instead ? *instead : steps;
  }
};

}  // namespace fusecost
