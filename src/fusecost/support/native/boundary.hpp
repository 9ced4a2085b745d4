// All that passes between Python and the core: integers, doubles, spans and handles. core.py is the other side.
//
// An exported function checks what it is given, and throws what is wrong with it.
#pragma once

#include <mutex>
#include <new>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "arithmetic.hpp"

#ifdef _WIN32
#define VISIBLE __declspec(dllexport)
#else
#define VISIBLE __attribute__((visibility("default")))
#endif

// Starts the definition of what Python calls as `CORE.name`. Python takes the types of its parameters from their text.
#define EXPORTED(name, ...)                                                                                      \
  static void name##_body(__VA_ARGS__);                                                                          \
  extern "C" VISIBLE const Export<const char*(__VA_ARGS__)> fusecost_##name{guarded<name##_body>, #__VA_ARGS__}; \
  static void name##_body(__VA_ARGS__)

namespace fusecost {

inline void require(bool holds, const char* problem) {
  if (!holds) throw std::invalid_argument(problem);
}

// An array that the caller owns.
template <class T>
struct Span {
  T* data;
  Int size;

  T* begin() const { return data; }
  T* end() const { return data + size; }
  auto copy() const { return std::vector<std::remove_const_t<T>>(begin(), end()); }

  T& operator[](Int at) const {
    require(0 <= at && at < size, "an index is outside its array");
    return data[at];
  }

  Span stretch(Int start, Int stop) const {
    require(0 <= start && start <= stop && stop <= size, "a stretch is outside its array");
    return {data + start, stop - start};
  }

  // Of a table with this many columns.
  Int rows(Int width) const {
    require(width > 0 && size % width == 0, "an array is not whole rows");
    return size / width;
  }

  T* row(Int index, Int width) const {
    require(index >= 0 && times(index + 1, width) <= size, "a row is outside its array");
    return data + index * width;
  }
};

using Ints = Span<const Int>;
using Doubles = Span<const double>;
using Floats = Span<const float>;
using Bytes = Span<const std::uint8_t>;
using IntsOut = Span<Int>;
using DoublesOut = Span<double>;
using FloatsOut = Span<float>;
using BytesOut = Span<std::uint8_t>;

// An object that Python holds. Several threads may use it at once, so unless it is Locked they never see it change.
struct Owned {
  virtual ~Owned() = default;
};

using Handle = const Owned*;
using HandleOut = const Owned**;

template <class Kind>
const Kind& as(Handle handle) {
  const Kind* found = dynamic_cast<const Kind*>(handle);
  require(found != nullptr, "a handle is of the wrong kind");
  return *found;
}

// An object that does change.
template <class State>
struct Locked : Owned {
  mutable std::mutex mutex;
  mutable State state;

  template <class... Arguments>
  explicit Locked(Arguments&&... arguments) : state(std::forward<Arguments>(arguments)...) {}
};

// Its state, which is this thread's alone for as long as the lock lives.
template <class State>
std::pair<std::unique_lock<std::mutex>, State&> locked(Handle handle) {
  const auto& its = as<Locked<State>>(handle);
  return {std::unique_lock(its.mutex), its.state};
}

template <class Function>
struct Export {
  Function* function;
  const char* parameters;
};

// Returns null, or what went wrong.
template <auto BODY, class... Parameters>
const char* guarded(Parameters... arguments) {
  thread_local std::string message;
  try {
    BODY(arguments...);
    return nullptr;
  } catch (const std::bad_alloc&) {
    return "out of memory";
  } catch (const std::exception& error) {
    message = error.what();
    return message.c_str();
  }
}

}  // namespace fusecost
