// The columns, ops and dtypes, as encoding.py hands them over. They are set once, before any other work.
#pragma once

#include <atomic>
#include <mutex>
#include <sstream>
#include <string_view>

#include "columns.hpp"
#include "support/native/boundary.hpp"

namespace fusecost {

// As in graph/ops/kinds.py; each enum is in the order of its names.
enum class Form {
  POINTWISE,
  FILL,
  VIEW,
  CONCAT,
  INSERT,
  LOOKUP,
  WINDOW,
  SPREAD,
  REDUCE,
  SCAN,
  COMPOSITE,
  LIBRARY,
  SCATTER
};
inline const Names FORMS = {"pointwise", "fill",   "view", "concat",    "insert",  "lookup", "window",
                            "spread",    "reduce", "scan", "composite", "library", "scatter"};
enum Work { SIMPLE, COMPARE, SELECT, CONVERT, INDEX, DIVIDE, EXP, LOG, TRIG, TANH, ERF, SPECIAL };
inline const Names WORKS = {"simple", "compare", "select", "convert", "index", "divide",
                            "exp",    "log",     "trig",   "tanh",    "erf",   "special"};

struct Op {
  std::string name;
  Form form;
  bool is_cube, is_reshape;
  int column, category_column;  // a composite has no column of its own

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

// Each in the order in which Python numbers them.
inline std::vector<Op> OPS;
inline std::vector<Dtype> DTYPES;
inline std::vector<Work> WORK_BY_NUMBER;
inline std::vector<int> TIER_COLUMNS;
inline std::atomic<bool> HAS_VOCABULARY{false};

inline int place_in(const Names& names, const std::string& name) {
  const auto found = std::find(names.begin(), names.end(), name);
  if (found == names.end()) throw std::logic_error("the compiled code does not know " + name);
  return int(found - names.begin());
}

inline void read_entry(const std::string& kind, const std::string& name, std::istream& rest) {
  if (kind == "column") {
    COLUMNS.emplace(name, int(COLUMNS.size()));
  } else if (kind == "op") {
    std::string form, category, compute;
    rest >> form >> category >> compute;
    const int own = form == "composite" ? -1 : column("op." + name);
    OPS.push_back({name, Form(place_in(FORMS, form)), category == "cube", compute == "reshape", own,
                   column("category." + category)});
  } else if (kind == "dtype") {
    double bytes = 0;
    rest >> bytes;
    require(bytes > 0, "a dtype has no size");
    DTYPES.push_back({name, bytes, column("dtype." + name)});
  } else if (kind == "tier") {
    TIER_COLUMNS.push_back(column("bytes.beyond_" + name));
  } else {
    require(kind == "work", "the vocabulary has an unknown kind of entry");
    WORK_BY_NUMBER.push_back(Work(place_in(WORKS, name)));
  }
}

// An entry a line, the columns first. Only the first call counts, and others wait for it.
inline void set_vocabulary(const std::string& text) {
  static std::mutex setting;
  const std::lock_guard<std::mutex> lock(setting);
  if (HAS_VOCABULARY) return;
  std::istringstream words(text);
  words.imbue(std::locale::classic());
  std::string kind, name;
  while (words >> kind >> name) read_entry(kind, name, words);
  HAS_VOCABULARY = true;
}

}  // namespace fusecost
