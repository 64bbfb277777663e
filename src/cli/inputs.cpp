#include "cli/inputs.h"

#include <iostream>

#include "cli/terminal.h"
#include "vit/text.h"

namespace vit::cli {

namespace {

/// Collects images until a portion is full.
class Queue {
 public:
  Queue(const Classifier& classifier, const std::function<void(const Portion&)>& use)
      : size_(classifier.ample_batch_size()), use_(&use) {}

  void add(std::vector<Input> images) {
    for (auto& [path, name] : images) {
      waiting_.paths.push_back(std::move(path));
      waiting_.names.push_back(std::move(name));
      if (std::ssize(waiting_.paths) >= size_) hand_over();
    }
  }

  void hand_over() {
    if (!waiting_.paths.empty()) (*use_)(waiting_);
    waiting_ = {};
  }

 private:
  int64_t size_;
  const std::function<void(const Portion&)>* use_;
  Portion waiting_;
};

void for_each_piped_line(Queue& queue, const std::function<void(const std::string&)>& use) {
  for (std::string line; std::getline(std::cin, line);) {
    if (line.ends_with('\r')) line.pop_back();
    if (!line.empty()) use(line);
    if (std::cin.rdbuf()->in_avail() <= 0) queue.hand_over();
  }
}

}  // namespace

void for_each_portion(const Classifier& classifier, const std::vector<std::string>& inputs,
                      const std::function<void(const Portion&)>& use,
                      const std::function<void(const std::string&, const std::string&)>& unreadable) {
  const bool alone = inputs.size() == 1 && inputs[0] != "-";
  Queue queue(classifier, use);
  bool any = false;
  const auto add = [&](const std::string& input) {
    std::vector<Input> images;
    try {
      images = classifier.find_inputs(input);
    } catch (const Error& error) {
      if (alone) throw;
      queue.hand_over();
      any = true;
      const std::string cause = error.what();
      unreadable(input, cause.starts_with(input + ": ") ? cause.substr(input.size() + 2) : cause);
      return;
    }
    if (images.empty() && alone) throw Error(input + ": there are no images in it");
    if (images.empty()) log_line(LogLevel::warning, printable(input) + ": there are no images in it");
    any |= !images.empty();
    queue.add(std::move(images));
  };
  for (const std::string& input : inputs) {
    if (input == "-") {
      any = true;  // An empty pipe is an empty job, not a mistake.
      for_each_piped_line(queue, add);
    } else {
      add(input);
    }
  }
  queue.hand_over();
  if (!any) throw Error("there are no images in any of the inputs");
}

}  // namespace vit::cli
