// Writes a picture to standard output as every command sees it, in PPM: decode_image FILE

#include <iostream>

#include "base/error.h"
#include "base/files.h"
#include "data/decode.h"

int main(int argc, char** argv) try {
  if (argc != 2) vit::fail("usage: decode_image FILE");
  const vit::Image image = vit::decode_image(vit::read_file(argv[1]));
  std::cout << "P6 " << image.width << ' ' << image.height << " 255\n";
  std::cout.write(reinterpret_cast<const char*>(image.pixels.get()), image.size());
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
