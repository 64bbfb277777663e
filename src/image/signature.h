#pragma once

#include <cstdint>
#include <string_view>

namespace vit {

constexpr size_t kSignatureBytes = 32;

enum class ImageFormat : uint8_t { unknown, jpeg, png, bmp_or_gif, pnm, webp, tiff, heif };

/// From a file's first bytes.
ImageFormat format_of(std::string_view bytes);
bool has_image_signature(std::string_view start);

/// `extensions` are in lower case, without their dots.
bool has_extension(std::string_view path, std::initializer_list<std::string_view> extensions);

/// Of any picture, also in a format that cannot be read.
bool has_image_extension(std::string_view path);
bool has_raw_extension(std::string_view path);

/// The name of a picture format that cannot be read, from a file's first bytes; empty for any other.
std::string_view unread_format_of(std::string_view bytes);

}  // namespace vit
