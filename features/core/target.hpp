// What a row depends on besides its group and its compiler.
#pragma once

#include <cmath>

#include "vocabulary.hpp"

namespace fusecost {

// targets/device.py explains the fields.
struct Device {
  Int cores, threads, vector_bytes;
  std::vector<double> tier_bytes;  // for each of TIER_COLUMNS, rising

  Int lanes() const { return vector_bytes / 4; }  // of float32
};

struct Target : Owned {
  Device device;
  Int schema_version;

  Target(Device its_device, Int version) : device(std::move(its_device)), schema_version(version) {
    constexpr Int MOST = Int{1} << 31;  // so that small multiples need no saturation
    require(HAS_VOCABULARY, "the vocabulary is not set");
    require(0 < device.cores && device.cores <= MOST, "a device's cores are out of range");
    require(0 < device.threads && device.threads <= MOST, "a device's threads are out of range");
    require(4 <= device.vector_bytes && device.vector_bytes <= MOST, "a device's vectors are out of range");
    require(device.tier_bytes.size() == TIER_COLUMNS.size(), "a device needs a size for each tier");
  }
};

// Timings repeat a group with warm caches, so what decides its bandwidth is all the memory that it touches.
inline void count_cache_misses(Row row, const Device& device) {
  const double moved = AT("bytes.read") + AT("bytes.written") + AT("bytes.overfetched");
  const double footprint = AT("footprint");
  for (std::size_t tier = 0; tier < TIER_COLUMNS.size(); ++tier) {
    const double capacity = device.tier_bytes[tier];
    if (footprint <= capacity) return;
    const double missed = footprint > 2 * capacity ? moved : moved * std::min(2 * std::log2(footprint / capacity), 1.0);
    row[TIER_COLUMNS[tier]] = missed;
    if (TIER_COLUMNS[tier] == COLUMN("bytes.beyond_32M")) {  // narrow elements keep fewer bytes in flight
      AT("bytes.narrow_beyond_32M") = missed * std::min(AT("iterations") * 4 / (moved ? moved : 1), 2.0);
    }
  }
}

}  // namespace fusecost
