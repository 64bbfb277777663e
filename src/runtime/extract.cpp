#include "runtime/extract.h"

#include <algorithm>
#include <future>

#include "vit/error.h"

namespace vit {
namespace {

/// Enough that a layer's weights, once fetched, serve several tiles.
constexpr int64_t kCpuGroupTokens = 800;
constexpr int64_t kGpuGroupTokens = 32768;

void load_ahead(int64_t count, int64_t groups, const LoadGroup& load) {
  if (groups == 0) return;
  auto work = load(part_of(count, groups, 0));
  for (int64_t i = 1; i < groups; ++i) {
    auto next = std::async(std::launch::async, [&, threads = thread_count()] {
      const ThreadLimit limit(threads);
      return load(part_of(count, groups, i));
    });
    work();
    work = next.get();
  }
  work();
}

}  // namespace

Extracted extract(const Encoder& encoder, const Pictures& pictures) {
  std::vector<float> rows(pictures.count * encoder.width);
  std::vector<std::string> errors(pictures.count);
  for_each_group(encoder.workload, pictures.count, [&](Range group) {
    std::vector<Image> images(group.count);
    parallel_for(group.count, [&](int64_t i) {
      try {
        images[i] = pictures.load(group.first + i);
      } catch (const Error& error) {
        errors[group.first + i] = error.what();
      }
    });
    std::vector<int64_t> indices;
    for (int64_t i = 0; i < group.count; ++i) {
      if (images[i].pixels) indices.push_back(group.first + i);
    }
    std::erase_if(images, [](const Image& image) { return !image.pixels; });
    return [&, images = std::move(images), indices = std::move(indices)] {
      const Array encoded = images.empty() ? Array() : encoder.encode(images, indices);
      for (int64_t i = 0; i < std::ssize(indices); ++i)
        std::ranges::copy(encoded.row(i), &rows[indices[i] * encoder.width]);
    };
  });
  return {{{pictures.count, encoder.width}, std::move(rows)}, std::move(errors)};
}

void for_each_group(const Workload& workload, int64_t count, const LoadGroup& load) {
  if (workload.on_gpu) {
    load_ahead(count, ceil_div(count, std::max<int64_t>(1, kGpuGroupTokens / workload.tokens)), load);
    return;
  }
  const int64_t threads = available_threads();
  const int64_t ample = std::max<int64_t>(1, kCpuGroupTokens / workload.tokens);
  if (threads == 1) {
    parallel_ranges(count, ample, [&](Range group) { load(group)(); });
    return;
  }
  // The first group has every thread, and leaves a number of images that shares out evenly.
  const int64_t first = std::min(count, (count + threads - 1) % threads + 1);
  if (first > 0) load({0, first})();
  const int64_t rest = count - first;
  const int64_t size = std::clamp<int64_t>(rest / (4 * threads), 1, ample);
  parallel_ranges(rest, size, [&](Range group) { load({first + group.first, group.count})(); });
}

}  // namespace vit
