#include "cpu/overlap_index.h"

#include <algorithm>

#include "cpu/sorting.h"
#include "cpu/vectorized.h"

namespace caffe2onnx::cpu {
namespace {

// Answers are forgotten when they pass this many entries for each box, which keeps memory linear in the boxes.
constexpr size_t kMostRememberedPerBox = 256;

constexpr int kPlaceBits = 8;  // For each axis.

uint32_t Cell(float coordinate) {
  return static_cast<uint32_t>(((1 << kPlaceBits) - 1) * Min(1.f, Max(0.f, coordinate)));
}

// How far along Hilbert's curve a cell is. The curve never jumps, so any stretch of it is compact.
uint32_t PlaceOnCurve(uint32_t x, uint32_t y) {
  uint32_t place = 0;
  for (int bit = kPlaceBits - 1; bit >= 0; --bit) {
    const uint32_t right = x >> bit & 1, up = y >> bit & 1;
    place = place << 2 | ((3 * right) ^ up);
    // The curve is transposed in the lower quadrants, and in the right one of those also mirrored.
    const uint32_t if_lower = up - 1, mirror = if_lower & (0 - right), swap = if_lower & (x ^ y);
    x ^= mirror ^ swap;
    y ^= mirror ^ swap;
  }
  return place;
}

// By area in steps of four times, then wide before tall, then by place. The order affects only the speed.
std::vector<int> BySizeAndPlace(const std::vector<Box>& boxes) {
  std::vector<Key> keys(boxes.size());
  for (size_t i = 0; i < boxes.size(); ++i) {
    const Box& box = boxes[i];
    const Key size = BitCast<uint32_t>(Area(box)) >> 24;
    const Key is_wide = box.xmax - box.xmin > box.ymax - box.ymin;
    const Key place = PlaceOnCurve(Cell((box.xmin + box.xmax) / 2), Cell((box.ymin + box.ymax) / 2));
    keys[i] = ((size << 1 | is_wide) << 2 * kPlaceBits | place) << 32 | i;
  }
  SortDescending(keys);
  std::vector<int> order(keys.size());
  for (size_t i = 0; i < keys.size(); ++i) order[i] = static_cast<int>(keys[i] & 0xffffffff);
  return order;
}

}  // namespace

void OverlapIndex::Node::Set(int lane, const Bounds& bounds) {
  xmin[lane] = bounds.hull.xmin;
  ymin[lane] = bounds.hull.ymin;
  xmax[lane] = bounds.hull.xmax;
  ymax[lane] = bounds.hull.ymax;
  most_width[lane] = bounds.most_width;
  most_height[lane] = bounds.most_height;
  least_area[lane] = bounds.least_area;
}

OverlapIndex::Bounds OverlapIndex::Node::OfAll() const {
  Bounds all{{INFINITY, INFINITY, -INFINITY, -INFINITY}, 0, 0, INFINITY};
  for (int i = 0; i < kFanOut; ++i) {
    // Nothing suppresses a box that is empty, is inverted or has a NaN.
    if (!(most_width[i] > 0 && most_height[i] > 0)) continue;
    all.hull = {Min(all.hull.xmin, xmin[i]), Min(all.hull.ymin, ymin[i]), Max(all.hull.xmax, xmax[i]),
                Max(all.hull.ymax, ymax[i])};
    all.most_width = Max(all.most_width, most_width[i]);
    all.most_height = Max(all.most_height, most_height[i]);
    all.least_area = Min(all.least_area, least_area[i]);
  }
  return all;
}

// The steps of Overlap(), each on its most favourable operands. Rounding never reverses an order, so this needs no
// margin; and it is NaN, which no limit allows, wherever Overlap() can be.
inline float OverlapIndex::Node::MostOverlap(int lane, const Box& kept) const {
  const float width = Min(most_width[lane], Min(xmax[lane], kept.xmax) - Max(xmin[lane], kept.xmin));
  const float height = Min(most_height[lane], Min(ymax[lane], kept.ymax) - Max(ymin[lane], kept.ymin));
  const float shared = width * height;
  const float ratio = shared / (least_area[lane] + Area(kept) - shared);
  return ((width > 0) & (height > 0)) ? ratio : 0;
}

OverlapIndex::OverlapIndex(const std::vector<Box>& boxes, OverlapLimit limit)
    : boxes_(boxes), limit_(limit), leaf_boxes_(BySizeAndPlace(boxes)), answers_(boxes.size()) {
  const auto add_level = [&](size_t children, auto bounds_of) {
    std::vector<Node> level((children + kFanOut - 1) / kFanOut);
    for (size_t i = 0; i < children; ++i) level[i / kFanOut].Set(i % kFanOut, bounds_of(i));
    levels_.push_back(std::move(level));
  };
  add_level(boxes.size(), [&](size_t i) {
    const Box& box = boxes[leaf_boxes_[i]];
    return Bounds{box, box.xmax - box.xmin, box.ymax - box.ymin, Area(box)};
  });
  while (levels_.back().size() > 1) {
    add_level(levels_.back().size(), [&](size_t i) { return levels_.back()[i].OfAll(); });
  }
  open_.resize(levels_.front().size() * kFanOut);
  next_.resize(levels_.front().size() * kFanOut);
  masks_.resize(levels_.front().size());
}

void OverlapIndex::Search(int kept) {
  if (found_.size() / kMostRememberedPerBox > boxes_.size()) {
    found_.clear();
    std::fill(answers_.begin(), answers_.end(), Answer());
  }
  const size_t count = Vectorized([this, box = boxes_[kept], limit = limit_](auto) {
    size_t count = 1;
    open_[0] = 0;
    for (size_t level = levels_.size(); level-- > 0;) {
      for (size_t i = 0; i < count; ++i) {
        const Node& node = levels_[level][open_[i]];
        masks_[i] = level > 0 ? MaskOf([&](int lane) { return !limit.Allows(node.MostOverlap(lane, box)); })
                              : MaskOf([&](int lane) { return !limit.Allows(Overlap(node.Hull(lane), box)); });
      }
      int* next = next_.data();
      for (size_t i = 0; i < count; ++i) next = AppendLanes(masks_[i], open_[i] * kFanOut, next);
      count = next - next_.data();
      open_.swap(next_);
    }
    return count;
  });
  answers_[kept] = {found_.size(), count};
  for (size_t i = 0; i < count; ++i) found_.push_back(leaf_boxes_[open_[i]]);
}

}  // namespace caffe2onnx::cpu
