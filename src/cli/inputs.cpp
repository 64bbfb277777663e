#include "cli/inputs.h"

#include <iostream>

#include "cli/terminal.h"
#include "vit/text.h"

namespace vit::cli {

void for_each_portion(const Classifier& classifier, const std::vector<std::string>& inputs,
                      const std::function<void(const std::vector<std::string>&)>& use) {
  std::vector<std::string> waiting;
  bool any = false;
  const auto hand_over = [&] {
    if (!waiting.empty()) use(waiting);
    waiting.clear();
  };
  const auto add = [&](const std::string& input) {
    std::vector<std::string> images = classifier.find_images(input);
    if (images.empty() && inputs.size() == 1 && inputs[0] != "-") throw Error(input + ": there are no images in it");
    if (images.empty()) log_line(LogLevel::warning, printable(input) + ": there are no images in it");
    for (std::string& image : images) {
      any = true;
      waiting.emplace_back(std::move(image));
      if (std::ssize(waiting) >= classifier.ample_batch_size()) hand_over();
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
  if (!any) throw Error("there are no images in any of the inputs");
}

}  // namespace vit::cli
