#include "cli/commands.h"

#include <atomic>
#include <csignal>
#include <iostream>
#include <thread>

#include "base/error.h"
#include "base/log.h"
#include "base/random.h"
#include "base/ranks.h"
#include "base/text.h"
#include "cli/inputs.h"
#include "cli/npy.h"
#include "cli/progress_bar.h"

namespace vit::cli {
namespace {

constexpr int kJsonTopK = 5;
constexpr std::chrono::seconds kTimeToFailAlike{3};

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

const std::string& path_of(const Picture& picture) { return std::get<std::string>(picture); }

/// Otherwise the latest run would answer, and look like the model that was meant.
void refuse_a_model_as_input(const fs::path& input) {
  std::error_code error;
  const bool is_model = input.extension() == ".pt" || input.extension() == ".safetensors" ||
                        fs::exists(input / ".run", error) || fs::exists(input / "model.safetensors", error);
  if (is_model && input != ".") fail<UsageError>("{0} is a model, not images; give it as --ckpt {0}", input.string());
}

void prepare_heat_map_folder(const Request& request) {
  for (const std::string& input : request.inputs) {
    if (fs::is_directory(input) && is_inside(request.explain, input))
      fail<UsageError>("--explain {}: the heat maps would be among the inputs; choose another folder", request.explain);
  }
  make_folder(request.explain);
}

HeatMap write_heat_map(const Classifier& classifier, const std::string& path, const Prediction& prediction,
                       const fs::path& folder) {
  constexpr size_t kLongestStem = 200;
  Explanation explanation = classifier.explain(path, prediction.top[0].index);
  // The hash keeps files of one name from different folders apart.
  const fs::path file = folder / fmt::format("{}-{:010x}.jpg", fs::path(path).stem().string().substr(0, kLongestStem),
                                             hash_bytes(absolute_path(path).native()) >> 24);
  write_file(file, explanation.jpeg, false);
  return {file, explanation.grid, std::move(explanation.heat)};
}

}  // namespace

int give_up(std::string_view message, int status) {
  // The first process usually meets the same error, and then ends the others.
  if (!ranks::is_first()) std::this_thread::sleep_for(kTimeToFailAlike);
  clear_progress_bar();
  std::cerr << fmt::format("vit: {}{}\n", ranks::is_first() ? "" : fmt::format("rank {}: ", ranks::place().rank),
                           printable(message));
  ranks::abort(status);
  return status;
}

int run_train(const Request& request) {
  catch_stop_signals();
  try {
    const TrainResult result = train({.config = request.load.config,
                                      .runtime = request.load.runtime,
                                      .out = request.out,
                                      .resume = request.resume,
                                      .alone = request.alone,
                                      .command = request.command_line,
                                      .on_progress = request.load.on_progress,
                                      .should_stop = [] { return received_signal != 0; }});
    if (ranks::is_first()) print_training(result, request.format);
    return kDone;
  } catch (const Stopped& stop) {
    // Another process may have had the signal.
    return give_up(stop.what(), kSignalBase + (received_signal != 0 ? received_signal.load() : SIGTERM));
  }
}

int run_eval(const Request& request) {
  if (request.load.model.empty() && !request.data.empty()) refuse_a_model_as_input(request.data);
  print_evaluation(
      Classifier(request.load).evaluate({request.data, request.split, request.report, request.command_line}),
      request.format);
  return kDone;
}

int run_predict(const Request& request) {
  if (request.load.model.empty()) refuse_a_model_as_input(request.inputs[0]);
  const Classifier classifier(request.load);
  const int usual_top_k = request.format == Format::json ? kJsonTopK : 1;
  int status = kDone;
  if (!request.explain.empty()) prepare_heat_map_folder(request);
  print_prediction_header(request.format);
  for_each_portion(classifier, request.inputs, [&](const std::vector<Picture>& pictures) {
    const auto predictions = classifier.predict_batch(pictures, request.top_k > 0 ? request.top_k : usual_top_k);
    std::vector<HeatMap> heat_maps(pictures.size());
    parallel_for(request.explain.empty() ? 0 : std::ssize(pictures), [&](int64_t i) {
      if (predictions[i].error.empty())
        heat_maps[i] = write_heat_map(classifier, path_of(pictures[i]), predictions[i], request.explain);
    });
    for (size_t i = 0; i < pictures.size(); ++i) {
      print_prediction(path_of(pictures[i]), predictions[i], heat_maps[i], request.min_confidence, request.format);
      if (predictions[i].error.empty()) continue;
      log::warn("cannot read {}: {}", path_of(pictures[i]), predictions[i].error);
      status = kSomeUnreadable;
    }
    flush_output();
  });
  return status;
}

int run_audit(const Request& request) {
  print_audit(audit({request.load.config, request.load.runtime, request.report, request.load.on_progress}),
              request.report, request.format);
  return kDone;
}

int run_export(const Request& request) {
  Classifier(request.load).export_to(request.out, request.export_format);
  print_export(request.out, request.format);
  return kDone;
}

int run_embed(const Request& request) {
  if (fs::path(request.out).extension() != ".npy") fail<UsageError>("--out {}: the name must end in .npy", request.out);
  const Classifier classifier(request.load);
  // Not plain .txt: `--out train.npy` must not replace a list called train.txt.
  const fs::path list_path = fs::path(request.out).replace_extension(".paths.txt");
  NpyWriter features(request.out, classifier.feature_count());
  AtomicFile list(list_path);
  int64_t skipped = 0;
  for_each_portion(classifier, request.inputs, [&](const std::vector<Picture>& pictures) {
    const auto embeddings = classifier.embed_batch(pictures);
    for (size_t i = 0; i < pictures.size(); ++i) {
      const std::string& path = path_of(pictures[i]);
      if (embeddings[i].error.empty()) {
        features.add(embeddings[i].features);
        list.append((path.find('\n') == std::string::npos ? path : printable(path)) + "\n");
      } else {
        log::warn("cannot read {}: {}", path, embeddings[i].error);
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
