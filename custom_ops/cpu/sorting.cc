#include "cpu/sorting.h"

#include <algorithm>
#include <utility>

#include "cpu/vectorized.h"

namespace caffe2onnx::cpu {
namespace {

constexpr size_t kMostForInsertion = 16;
constexpr size_t kMostBuckets = 1 << 14;

struct Range {
  Key least, greatest;
};

Range RangeOf(const Key* keys, size_t count) {
  Range range{keys[0], keys[0]};
  for (size_t i = 1; i < count; ++i) range = {Min(range.least, keys[i]), Max(range.greatest, keys[i])};
  return range;
}

void InsertionSort(Key* keys, size_t count) {
  for (size_t next = 1; next < count; ++next) {
    const Key key = keys[next];
    size_t at = next;
    for (; at > 0 && keys[at - 1] < key; --at) keys[at] = keys[at - 1];
    keys[at] = key;
  }
}

// Orders the keys by bucket, then does the same within each large bucket. The buckets span the keys' own range, so
// keys with equal scores spread out by their low bits in a later round.
void SortIntoBuckets(Key* keys, size_t count, Key* spare) {
  const Range range = RangeOf(keys, count);
  if (range.least == range.greatest) return;
  int shift = 0;
  while ((range.greatest - range.least) >> shift >= Min(2 * count, kMostBuckets)) ++shift;
  const auto bucket_of = [=](Key key) { return (range.greatest - key) >> shift; };

  std::vector<uint32_t> places(bucket_of(range.least) + 1);
  for (size_t i = 0; i < count; ++i) ++places[bucket_of(keys[i])];
  uint32_t total = 0;
  for (uint32_t& place : places) place = std::exchange(total, total + place);
  for (size_t i = 0; i < count; ++i) spare[places[bucket_of(keys[i])]++] = keys[i];
  std::copy_n(spare, count, keys);

  // Each place is now the end of its bucket.
  size_t start = 0;
  for (const size_t end : places) {
    if (end - start > kMostForInsertion) SortIntoBuckets(keys + start, end - start, spare);
    start = end;
  }
}

size_t CountReaching(const std::vector<Key>& keys, Key cut) {
  return Vectorized([&keys, cut](auto) {
    size_t count = 0;
    for (const Key key : keys) count += key >= cut;
    return count;
  });
}

}  // namespace

void SortDescending(std::vector<Key>& keys) {
  if (keys.size() > kMostForInsertion) {
    std::vector<Key> spare(keys.size());
    SortIntoBuckets(keys.data(), keys.size(), spare.data());
  }
  InsertionSort(keys.data(), keys.size());
}

// A bisection, in which enough keys always reach the lower end.
Key CutForGreatest(const std::vector<Key>& keys, size_t wanted) {
  auto [low, high] = RangeOf(keys.data(), keys.size());
  size_t reaching_low = keys.size();
  while (reaching_low > wanted + wanted / 16) {
    const Key middle = high - (high - low) / 2;
    const size_t reaching = CountReaching(keys, middle);
    if (reaching < wanted) {
      high = middle - 1;
    } else {
      low = middle;
      reaching_low = reaching;
    }
  }
  return low;
}

void DropBelow(std::vector<Key>& keys, Key cut) {
  size_t count = 0;
  for (const Key key : keys) {
    keys[count] = key;
    count += key >= cut;
  }
  keys.resize(count);
}

}  // namespace caffe2onnx::cpu
