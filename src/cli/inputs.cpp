#include "cli/inputs.h"

#include <iostream>

#include "cli/terminal.h"
#include "vit/text.h"

namespace vit::cli {

void for_each_portion(const Classifier& classifier, const std::vector<std::string>& inputs,
                      const std::function<void(const Portion&)>& use,
                      const std::function<void(const std::string&, const std::string&)>& unreadable) {
  const bool alone = inputs.size() == 1 && inputs[0] != "-";
  Portion waiting;
  bool any = false;
  const auto hand_over = [&] {
    if (!waiting.paths.empty()) use(waiting);
    waiting = {};
  };
  const auto add = [&](const std::string& input) {
    std::vector<Input> images;
    try {
      images = classifier.find_inputs(input);
    } catch (const Error& error) {
      if (alone) throw;
      hand_over();
      any = true;
      const std::string cause = error.what();
      unreadable(input, cause.starts_with(input + ": ") ? cause.substr(input.size() + 2) : cause);
      return;
    }
    if (images.empty() && alone) throw Error(input + ": there are no images in it");
    if (images.empty()) log_line(LogLevel::warning, printable(input) + ": there are no images in it");
    for (auto& [path, name] : images) {
      any = true;
      waiting.paths.push_back(std::move(path));
      waiting.names.push_back(std::move(name));
      if (std::ssize(waiting.paths) >= classifier.ample_batch_size()) hand_over();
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
