// The one exported function that belongs to no other part.

#include "boundary.hpp"

using namespace fusecost;

EXPORTED fusecost_delete(Handle handle) {
  delete handle;
  return nullptr;
}
