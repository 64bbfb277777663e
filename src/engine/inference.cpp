#include "engine/inference.h"

#include <ATen/ATen.h>
#include <ATen/core/grad_mode.h>

namespace vit {
namespace {

/// Enough that a layer's weights, once fetched, serve several tiles.
constexpr int64_t kCpuGroupTokens = 800;
constexpr int64_t kGpuGroupTokens = 32768;

}  // namespace

Tensor stack_images(std::span<const Image> images) {
  const Image& first = images.front();
  Tensor stack = at::empty({std::ssize(images), first.height, first.width, first.channels}, at::kByte);
  auto* to = stack.data_ptr<uint8_t>();
  parallel_for(std::ssize(images), [&](int64_t i) { std::ranges::copy(images[i].bytes(), to + i * first.size()); });
  return stack;
}

Image image_in(const Tensor& stack, int64_t index) {
  uint8_t* pixels = stack.data_ptr<uint8_t>() + index * stack.stride(0);
  return {stack.size(2), stack.size(1), stack.size(3), {std::shared_ptr<void>(), pixels}};
}

void for_each_group(const Vit& model, int64_t count, const std::function<void(Range)>& work) {
  const auto run = [&](Range group) {
    const at::NoGradGuard no_grad;
    work(group);
  };
  const int64_t tokens = model.settings().tokens();
  if (!model.device().is_cpu()) {
    const int64_t groups = ceil_div(count, std::max<int64_t>(1, kGpuGroupTokens / tokens));
    for (int64_t i = 0; i < groups; ++i) run(part_of(count, groups, i));
    return;
  }
  // The first group has every thread. It packs the weights, and leaves a number of images that shares out evenly.
  const int64_t threads = available_threads();
  const int64_t first = std::min(count, (count + threads - 1) % threads + 1);
  if (first > 0) run({0, first});
  const int64_t rest = count - first;
  const int64_t size = std::max<int64_t>(1, std::min(kCpuGroupTokens / tokens, rest / (4 * threads)));
  parallel_ranges(rest, size, [&](Range group) { run({first + group.first, group.count}); });
}

Tensor map_images(const Vit& model, int64_t count, int64_t width,
                  const std::function<std::optional<Image>(int64_t)>& load,
                  const std::function<Tensor(const Tensor&)>& compute) {
  Tensor rows = at::zeros({count, width});
  for_each_group(model, count, [&](Range group) {
    std::vector<std::optional<Image>> loaded(group.count);
    parallel_for(group.count, [&](int64_t i) { loaded[i] = load(group.first + i); });
    std::vector<Image> images;
    std::vector<int64_t> indices;
    for (int64_t i = 0; i < group.count; ++i) {
      if (const auto& image = loaded[i]) {
        images.push_back(*image);
        indices.push_back(group.first + i);
      }
    }
    if (!images.empty())
      rows.index_copy_(0, at::tensor(indices), compute(stack_images(images).to(model.device())).cpu());
  });
  return rows;
}

}  // namespace vit
