// Writes a picture to standard output as every command sees it, in PPM or PGM:
//   decode_image FILE [WIDTH HEIGHT bilinear|bicubic [grey]]

#include <iostream>

#include "base/error.h"
#include "base/files.h"
#include "image/decode.h"
#include "image/resize.h"

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() != 1 && words.size() < 4) vit::fail("usage: decode_image FILE [WIDTH HEIGHT FILTER [grey]]");
  vit::Image image = vit::decode_image(vit::read_file(words[0]));
  if (words.back() == "grey") image = vit::to_grey(image);
  if (words.size() > 1) {
    image = vit::resize(image, {0, 0, image.width, image.height}, std::stoi(words[1]), std::stoi(words[2]),
                        words[3] == "bicubic" ? vit::Interpolation::bicubic : vit::Interpolation::bilinear);
  }
  std::cout << (image.channels == 3 ? "P6 " : "P5 ") << image.width << ' ' << image.height << " 255\n";
  std::cout.write(reinterpret_cast<const char*>(image.pixels.get()), image.size());
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
