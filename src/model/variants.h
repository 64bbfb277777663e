#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace vit {

/// A named size of ViT. Tensors show a model's width and depth, but not how many heads it has.
struct Variant {
  std::string_view name;
  int64_t width;
  int64_t depth;
  int64_t heads;
  bool standard;  ///< Of the ViT and DeiT papers, so that a file of this width and depth can be taken for it.
};

constexpr std::array<Variant, 11> kVariants{{
    {"tiny", 192, 12, 3, true},
    {"small", 384, 12, 6, true},
    {"base", 768, 12, 12, true},
    {"large", 1024, 24, 16, true},
    {"huge", 1280, 32, 16, true},
    {"xsmall", 256, 10, 4, false},
    {"wee", 256, 14, 4, false},
    {"little", 320, 14, 5, false},
    {"medium", 512, 12, 8, false},
    {"mediumd", 512, 20, 8, false},
    {"betwixt", 640, 12, 10, false},
}};

}  // namespace vit
