#include "cli/inputs.h"

#include <iostream>

#include "base/error.h"
#include "base/log.h"
#include "base/parallel.h"

namespace vit::cli {

void for_each_portion(const Classifier& classifier, const std::vector<std::string>& inputs,
                      const std::function<void(const std::vector<Picture>&)>& use) {
  constexpr size_t kImagesPerThread = 128;
  std::vector<Picture> waiting;
  bool any = false;
  const auto hand_over = [&] {
    if (!waiting.empty()) use(waiting);
    waiting.clear();
  };
  const auto add = [&](const std::string& input) {
    std::vector<std::string> images = classifier.find_images(input);
    if (images.empty() && inputs.size() == 1 && inputs[0] != "-") fail("{}: there are no images in it", input);
    if (images.empty()) log::warn("{}: there are no images in it", input);
    for (std::string& image : images) {
      any = true;
      waiting.emplace_back(std::move(image));
      if (waiting.size() >= kImagesPerThread * thread_count()) hand_over();
    }
  };
  for (const std::string& input : inputs) {
    if (input != "-") {
      add(input);
      continue;
    }
    any = true;  // An empty pipe is an empty job, not a mistake.
    for (std::string line; std::getline(std::cin, line);) {
      if (line.ends_with('\r')) line.pop_back();
      if (!line.empty()) add(line);
      if (std::cin.rdbuf()->in_avail() <= 0) hand_over();
    }
  }
  hand_over();
  if (!any) fail("there are no images in any of the inputs");
}

}  // namespace vit::cli
