// The one exported function that belongs to no other part.

#include "boundary.hpp"

using namespace fusecost;

using Address = Handle;  // of one that Python no longer holds

EXPORTED(delete_handle, Address handle) { delete handle; }
