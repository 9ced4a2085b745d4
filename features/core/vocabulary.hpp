// The op table, the dtypes and the code generators, as Python hands them over when the library loads.
#pragma once

#include <sstream>

#include "../../native/support.hpp"

namespace fusecost {

// As in graph/ops.py; each enum is in the order of its names.
enum class Form { POINTWISE, FILL, VIEW, CONCAT, INSERT, LOOKUP, WINDOW, SPREAD, REDUCE, SCAN, COMPOSITE, LIBRARY };
inline const Names FORMS = {"pointwise", "fill",   "view",   "concat", "insert",    "lookup",
                            "window",    "spread", "reduce", "scan",   "composite", "library"};
enum Work { SIMPLE, COMPARE, SELECT, CONVERT, INDEX, DIVIDE, EXP, LOG, TRIG, TANH, ERF, SPECIAL };
inline const Names WORKS = {"simple", "compare", "select", "convert", "index", "divide",
                            "exp",    "log",     "trig",   "tanh",    "erf",   "special"};

struct Op {
  std::string name;
  Form form;
  bool is_cube, is_reshape;
  int column, category_column;

  template <class... Others>
  bool is(Others... names) const {
    return ((name == std::string_view(names)) || ...);
  }
};

struct Dtype {
  std::string name;
  double bytes;
  int column;
};

inline std::vector<Op> OPS;
inline std::vector<Dtype> DTYPES;
inline std::vector<Work> WORK_BY_NUMBER;
inline std::vector<std::pair<int, double>> CACHE_TIERS;  // the column, and the capacity in bytes

struct Codegen {  // see features/codegen.py
  Int is_gpu, max_inlined_ops, max_inlined_reads, lanes, version, is_tiled;
};

inline int place_in(const Names& names, const std::string& name) {
  const auto found = std::find(names.begin(), names.end(), name);
  if (found == names.end()) throw std::logic_error("the compiled code does not know " + name);
  return int(found - names.begin());
}

// A line for each column, and then for each op, dtype, work class and cache tier.
inline void read_vocabulary(const std::string& text) {
  std::istringstream words(text);
  words.imbue(std::locale::classic());
  for (std::string kind, name; words >> kind >> name;) {
    double bytes;
    if (kind == "column") {
      COLUMNS.emplace(name, int(COLUMNS.size()));
    } else if (std::string form, category, compute; kind == "op" && words >> form >> category >> compute) {
      const int own = form == "composite" ? -1 : column("op." + name);
      OPS.push_back({name, Form(place_in(FORMS, form)), category == "cube", compute == "reshape", own,
                     column("category." + category)});
    } else if (kind == "dtype" && words >> bytes) {
      DTYPES.push_back({name, bytes, column("dtype." + name)});
    } else if (kind == "tier" && words >> bytes) {
      CACHE_TIERS.emplace_back(column("bytes.beyond_" + name), bytes);
    } else {
      WORK_BY_NUMBER.push_back(Work(place_in(WORKS, name)));
    }
  }
}

}  // namespace fusecost
