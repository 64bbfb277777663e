#pragma once

#include "image/image.h"

// Changes to colour and tone, in place, with torchvision's meanings. A factor of 1 changes nothing.

namespace vit {

void adjust_brightness(const Image& image, float factor);
void adjust_contrast(const Image& image, float factor);
void adjust_saturation(const Image& image, float factor);
void adjust_sharpness(const Image& image, float factor);
void posterize(const Image& image, int bits);
void solarize(const Image& image, int threshold);
void autocontrast(const Image& image);
void equalize(const Image& image);

/// image = share * image + (1 - share) * other, clamped.
void blend(const Image& image, const Image& other, float share);

}  // namespace vit
