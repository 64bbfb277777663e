// Draws a small set of cars, motorcycles and trucks, so that the quickstart needs no download.

#include <fmt/format.h>

#define STB_IMAGE_WRITE_IMPLEMENTATION
#include <stb_image_write.h>

#include <array>
#include <cmath>
#include <iostream>

#include "base/error.h"
#include "base/files.h"
#include "base/random.h"

namespace {

constexpr int kSide = 120;
constexpr int kPerClass = 120;
using Colour = std::array<uint8_t, 3>;

/// Shapes are given in a vehicle's own units: x from -1 to 1, y upwards from the road.
class Canvas {
 public:
  explicit Canvas(uint64_t seed)
      : random_(seed),
        scale_(random_.uniform(32, 50)),
        facing_(random_.chance(0.5) ? 1 : -1),
        centre_(random_.uniform(52, 68)),
        road_(random_.uniform(78, 104)) {
    paint(colour(150, 255), [](double, double) { return true; });
    paint(colour(90, 150), [](double, double y) { return y < 0.08; });
  }

  Colour colour(double low, double high) {
    const auto channel = [&] { return static_cast<uint8_t>(random_.uniform(low, high)); };
    return {channel(), channel(), channel()};
  }

  void box(Colour fill, double left, double right, double bottom, double top, double slope = 0) {
    paint(fill, [=](double x, double y) {
      const double inset = slope * (y - bottom);
      return y > bottom && y < top && x > left + inset && x < right - inset;
    });
  }

  void disc(Colour fill, double at_x, double at_y, double radius) {
    paint(fill, [=](double x, double y) { return std::hypot(x - at_x, y - at_y) < radius; });
  }

  void wheel(double x, double radius) {
    disc({25, 25, 28}, x, radius, radius);
    disc({190, 190, 195}, x, radius, radius / 2);
  }

  void save(const std::string& path) const {
    if (stbi_write_png(path.c_str(), kSide, kSide, 3, pixels_.data(), kSide * 3) == 0)
      vit::fail("cannot write {}", path);
  }

 private:
  template <class Inside>
  void paint(Colour fill, const Inside& inside) {
    for (int row = 0; row < kSide; ++row) {
      for (int column = 0; column < kSide; ++column) {
        if (inside(facing_ * (column - centre_) / scale_, (road_ - row) / scale_)) pixels_[row * kSide + column] = fill;
      }
    }
  }

  vit::Random random_;
  double scale_;
  double facing_;
  double centre_;
  double road_;
  std::vector<Colour> pixels_ = std::vector<Colour>(kSide * kSide);
};

constexpr Colour kGlass{200, 228, 245};

void draw_car(Canvas& canvas) {
  const Colour body = canvas.colour(10, 220);
  canvas.box(body, -1, 1, 0.16, 0.48, 0.1);
  canvas.box(body, -0.7, 0.55, 0.47, 0.78, 0.7);
  canvas.box(kGlass, -0.58, 0.43, 0.5, 0.72, 0.7);
  for (const double x : {-0.58, 0.6}) canvas.wheel(x, 0.19);
}

void draw_motorcycle(Canvas& canvas) {
  for (const double x : {-0.52, 0.52}) canvas.wheel(x, 0.28);
  canvas.box(canvas.colour(10, 220), -0.5, 0.42, 0.62, 0.72);
  canvas.box(canvas.colour(10, 220), -0.22, 0.22, 0.28, 0.63, -0.4);
  canvas.box({60, 60, 65}, 0.42, 0.49, 0.3, 0.92);
  canvas.box(canvas.colour(10, 160), -0.24, 0.04, 0.7, 1.14);
  canvas.disc(canvas.colour(10, 250), -0.05, 1.25, 0.13);
}

void draw_truck(Canvas& canvas) {
  canvas.box(canvas.colour(40, 240), -1.1, 0.45, 0.3, 1.25);
  canvas.box(canvas.colour(10, 220), 0.5, 1.08, 0.2, 0.92);
  canvas.box(kGlass, 0.72, 1.02, 0.58, 0.84);
  for (const double x : {-0.8, -0.38, 0.76}) canvas.wheel(x, 0.19);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) vit::fail("usage: draw_vehicles FOLDER");
  const std::filesystem::path root = argv[1];
  uint64_t seed = 0;
  for (const auto& [name, draw] :
       {std::pair{"car", &draw_car}, {"motorcycle", &draw_motorcycle}, {"truck", &draw_truck}}) {
    vit::make_folder(root / name);
    for (int i = 0; i < kPerClass; ++i) {
      Canvas canvas(vit::mix(0, seed++));
      draw(canvas);
      canvas.save(root / name / fmt::format("{:03}.png", i));
    }
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
