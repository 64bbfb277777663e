#include "cli/commands.h"

#include <atomic>
#include <csignal>
#include <iostream>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/inputs.h"
#include "cli/npy.h"
#include "cli/progress_bar.h"

namespace vit::cli {
namespace {

constexpr int kJsonTopK = 5;

std::atomic<int> received_signal = 0;  // NOLINT(cppcoreguidelines-avoid-non-const-global-variables)

/// A signal asks the run to save and stop. Schedulers and `timeout` send theirs more than once, so a second one does no
/// more than the first.
void catch_stop_signals() {
  struct sigaction action{};
  action.sa_handler = [](int signal) { received_signal = signal; };
  action.sa_flags = SA_RESTART;
  sigaction(SIGTERM, &action, nullptr);
  sigaction(SIGINT, &action, nullptr);
}

}  // namespace

void print_error(std::string_view message) {
  clear_progress_bar();
  std::cerr << "vit: " + printable(message) + "\n";
}

int run_train(const Request& request) {
  catch_stop_signals();
  try {
    print_training(train({.config = request.load.config,
                          .runtime = request.load.runtime,
                          .out = request.out,
                          .resume = request.resume,
                          .command = request.command_line,
                          .on_progress = request.load.on_progress,
                          .should_stop = [] { return received_signal != 0; }}),
                   request.format);
    return kDone;
  } catch (const Stopped& stop) {
    print_error(stop.what());
    return kSignalBase + received_signal;
  }
}

int run_eval(const Request& request) {
  print_evaluation(Classifier(request.load).evaluate(request.data, request.split), request.format);
  return kDone;
}

int run_predict(const Request& request) {
  const Classifier classifier(request.load);
  const int usual_top_k = request.format == Format::json ? kJsonTopK : 1;
  int status = kDone;
  print_prediction_header(request.format);
  for_each_portion(request.inputs, [&](std::span<const std::string> paths) {
    const auto predictions = classifier.predict(paths, request.top_k > 0 ? request.top_k : usual_top_k);
    for (size_t i = 0; i < paths.size(); ++i) {
      print_prediction(paths[i], predictions[i], request.min_confidence, request.format);
      if (predictions[i].error.empty()) continue;
      log::warn("cannot read {}: {}", paths[i], predictions[i].error);
      status = kSomeUnreadable;
    }
    flush_output();
  });
  return status;
}

int run_embed(const Request& request) {
  if (fs::path(request.out).extension() != ".npy") fail<UsageError>("--out {}: the name must end in .npy", request.out);
  const Classifier classifier(request.load);
  // Not plain .txt: `--out train.npy` must not replace a list called train.txt.
  const fs::path list_path = fs::path(request.out).replace_extension(".paths.txt");
  NpyWriter features(request.out, classifier.feature_count());
  AtomicFile list(list_path);
  int64_t skipped = 0;
  for_each_portion(request.inputs, [&](std::span<const std::string> paths) {
    const auto embeddings = classifier.embed(paths);
    for (size_t i = 0; i < paths.size(); ++i) {
      if (embeddings[i].error.empty()) {
        features.add(embeddings[i].features);
        list.append((paths[i].find('\n') == std::string::npos ? paths[i] : printable(paths[i])) + "\n");
      } else {
        log::warn("cannot read {}: {}", paths[i], embeddings[i].error);
        ++skipped;
      }
    }
  });
  if (features.rows() == 0) fail("none of the images can be read, so nothing was written");
  list.commit();
  features.commit();
  print_embedding(request.out, list_path, features.rows(), classifier.feature_count(), skipped, request.format);
  return skipped > 0 ? kSomeUnreadable : kDone;
}

int run_info(const Request& request) {
  Description description = describe_machine(request.load.runtime);
  if (!request.load.model.empty() || has_latest_run()) {
    std::ranges::copy(Classifier(request.load).describe(), std::back_inserter(description));
  }
  print_description(description, request.format);
  return kDone;
}

}  // namespace vit::cli
